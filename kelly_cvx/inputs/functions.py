"""Users' functions, whose parameter names say what they depend on."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.axes import HISTORIES, VOCABULARY, Quantity
from kelly_cvx.inputs.values import at


def parameters(function: Callable[..., Any], argument: str, names: Iterable[Any]) -> list[str]:
    """List the parameters that a function must be given. One of ``names`` may have no default."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        raise ModelError(f"{argument}: {function!r} has no named parameters to read") from None
    required = []
    for name, parameter in signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise ModelError(f"{argument} takes {parameter}: name what it depends on instead")
        if parameter.default is parameter.empty:
            required.append(name)
        elif name in names:
            raise ModelError(
                f"{argument} gives its parameter {name!r} the default {parameter.default!r}. Drop "
                f"the default to be given {name}, or rename the parameter to keep it"
            )
    return required


def call_on(
    function: Callable[..., Any], argument: str, names: Sequence[str], points: Iterable[Any]
) -> list[Any]:
    """Call a function at each point. Its own errors pass through, with the point noted."""
    declared = inspect.signature(function).parameters.values()
    by_name = any(parameter.kind is parameter.KEYWORD_ONLY for parameter in declared)
    results: list[Any] = []
    point = ()
    try:
        for point in points:
            results.append(
                function(**dict(zip(names, point, strict=True))) if by_name else function(*point)
            )
    except Exception as error:
        error.add_note(f"raised by {argument}{at(dict(zip(names, point, strict=True)))}")
        raise
    return results


def reads_history(quantity: Quantity, argument: str) -> bool:
    """Tell whether a quantity is a function of ``ys``, ``xs`` or ``xs_prev``."""
    names = parameters(quantity, argument, VOCABULARY) if callable(quantity) else []
    return any(name in HISTORIES for name in names)
