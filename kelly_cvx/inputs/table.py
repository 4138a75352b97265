"""Arrays with named axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.immutable import Immutable
from kelly_cvx.inputs.axes import LAST_AXES, POINT_AXES
from kelly_cvx.inputs.labelled import Labelled
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import check_entries, read_only


class Table(Immutable):
    """An array with named axes, made by :func:`table`.

    Attributes
    ----------
    array : numpy.ndarray or scipy.sparse.coo_array
        A copy of the numbers.
    axes : tuple of str
        The name of each axis.
    """

    array: Any
    axes: tuple[str, ...]
    numbers: Labelled | None = None
    """A dense array with its labels, for the package's own use."""

    def __init__(self, array: Any, axes: str | Sequence[str]) -> None:
        if not isinstance(axes, Sequence):
            raise ModelError(f'table: axes must be names such as "y x", not {axes!r}')
        names = tuple(axes.replace(",", " ").split() if isinstance(axes, str) else axes)
        for i, name in enumerate(names):
            if name not in POINT_AXES + LAST_AXES:
                known = ", ".join(POINT_AXES + LAST_AXES)
                raise ModelError(f"table: axis {i} is {name!r}; the names are {known}")
            if name in names[:i]:
                raise ModelError(f"table: axis {i} repeats the name {name!r}")
        copy: Any
        if sparse.issparse(array):
            copy = sparse.coo_array(array.reshape(-1, array.shape[-1]), dtype=np.float64, copy=True)
            fits = len(names) >= 2
        else:
            check_entries(array.size if isinstance(array, np.ndarray) else 0, "table")
            given = Labelled.read(array, "table")
            copy = read_only(given.array)
            self._set(numbers=given)
            fits = copy.ndim == len(names)
        if not fits:
            raise ModelError(
                f"table: the array has shape {copy.shape}, but the axes are {' '.join(names)!r}"
            )
        self._set(array=copy, axes=names)

    def labels_along(self, axis: str) -> Any:
        """Give the labels along an axis if the array had any, and else its length."""
        if self.numbers is None:
            return self.array.shape[1] if axis == self.axes[-1] else None
        return (self.numbers.keys or self.array.shape)[self.axes.index(axis)]

    def __repr__(self) -> str:
        return f"table(<{' by '.join(map(str, self.array.shape))}>, {' '.join(self.axes)!r})"


def table(array: Any, axes: str | Sequence[str]) -> Table:
    """Name the axes of an array, so that nothing about it has to be guessed.

    Parameters
    ----------
    array : array_like, DataFrame or SciPy sparse matrix
        The numbers, which are copied. A sparse matrix has its columns along the last axis, and
        its rows over the others in C order. A pandas or Polars frame is matched to the market
        by label, and its labels along ``k`` name a statistic's components.
    axes : str
        Names from ``t x_prev y x y_next k asset``, in the array's order.

    Examples
    --------
    >>> kc.table([[0.7, 0.3], [0.1, 0.9]], "x y_next")
    table(<2 by 2>, 'x y_next')
    """
    return Table(array, axes)
