"""A progress bar that appears only on long work, and only where somebody can see it."""

import sys
import time
from typing import Any, Self

DELAY = 2.0  # seconds of silence before a bar appears


class Progress:
    """Count steps inside a ``with`` block. Short work never even imports tqdm."""

    def __init__(self, title: str, unit: str, total: int | None = None) -> None:
        self._options: dict[str, Any] = {"desc": title, "unit": unit, "total": total}
        self._started = time.monotonic()
        self._count = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, steps: int = 1, remark: str = "") -> None:
        """Record finished steps, with a remark to show beside the bar."""
        self._count += steps
        if self._bar is not None:
            self._bar.set_postfix_str(remark, refresh=False)
            self._bar.update(steps)
        elif time.monotonic() - self._started >= DELAY and _watched():
            from tqdm import tqdm

            self._bar = tqdm(initial=self._count, postfix=remark, leave=False, **self._options)


def _watched() -> bool:
    """Tell whether this is a notebook or a terminal. A stream need have nothing but ``write``."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
