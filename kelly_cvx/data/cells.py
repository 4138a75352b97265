"""Read cells as people type them. What is ambiguous raises ValueError, for the caller to place."""

import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from kelly_cvx.errors import ModelError
from kelly_cvx.model.display import listing

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_WITH_SEPARATORS = re.compile(r"[+-]?\d[\d.]*([,' ][\d.]+)+")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BLANK = re.compile(r"[-–—]*|#?n/?a|nan|nat|null|<na>", re.IGNORECASE)


def tidy(cell: Any) -> str:
    """Give a cell as text with single plain spaces, and none at the ends."""
    text = unicodedata.normalize("NFKC", str(cell)).replace("−", "-")
    return " ".join(text.replace("\ufeff", "").replace("\u200b", "").split())


def is_blank(cell: Any) -> bool:
    """Tell whether a cell is empty, or holds a mark that means so."""
    return cell is None or bool(_BLANK.fullmatch(tidy(cell)))


def number(cell: Any) -> float:
    """Read a finite number."""
    if isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool):
        value = float(cell)
    elif _NUMBER.fullmatch(text := tidy(cell)):
        value = float(text)
    elif _WITH_SEPARATORS.fullmatch(text):
        raise ValueError(
            "its separator could mark decimals or thousands. Write it with a point alone, or read "
            "the file with decimal=','"
        )
    else:
        raise ValueError("it is not a number")
    if not math.isfinite(value):
        raise ValueError("it is not a finite number")
    return value


def key(cell: Any) -> Any:
    """Give what all spellings of one label share: ``" h"`` is ``"H"``, and ``"1.0"`` is ``1``."""
    text = tidy(cell).casefold()
    if text in ("true", "false"):
        return float(text == "true")
    return float(text) if _NUMBER.fullmatch(text) else text


def by_key(labels: Iterable[Any], argument: str) -> dict[Any, Any]:
    """Index labels by their keys, which must tell them apart."""
    found: dict[Any, Any] = {}
    for label in labels:
        if key(label) in found:
            raise ModelError(
                f"{argument} has both {found[key(label)]!r} and {label!r}, which read alike"
            )
        found[key(label)] = label
    return found


def find_column(columns: Sequence[Any], name: Any, argument: str) -> int:
    """Find a column by its name as written, or else by any spelling of it."""
    for spelled, wanted in ((columns, name), (map(key, columns), key(name))):
        found = [i for i, column in enumerate(spelled) if column == wanted]
        if len(found) > 1:
            raise ModelError(
                f"{argument} names the column {name!r}, and there are {len(found)} of them"
            )
        if found:
            return found[0]
    raise ModelError(
        f"{argument} names {name!r}, which is no column. The columns are {listing(columns, 12)}"
    )


class Spelling:
    """How one column is read for features: as numbers if all its cells are, and else as text.

    Text that differs only in case or spaces becomes one spelling: an outcome's label if it is one,
    and otherwise the commonest.
    """

    def __init__(self, counts: Mapping[Any, int], labels: Mapping[Any, Any]) -> None:
        typed = Counter({cell: n for cell, n in counts.items() if not is_blank(cell)})
        texts = [cell for cell in typed if isinstance(cell, str)]
        self.labelled = all(key(cell) in labels for cell in typed)
        self.numeric = not self.labelled and all(
            isinstance(key(cell), float) or _WITH_SEPARATORS.fullmatch(tidy(cell)) for cell in typed
        )
        votes: Counter[str] = Counter()
        for cell in texts:
            votes[tidy(cell)] += typed[cell]
        self.spellings = {key(text): text for text, _ in reversed(votes.most_common())} | dict(
            labels
        )

    def __call__(self, cell: Any) -> Any:
        """Clean one cell. A blank becomes NaN among numbers, and None among text."""
        if key(cell) in self.spellings and not self.numeric:
            return self.spellings[key(cell)]
        if is_blank(cell):
            return math.nan if self.numeric else None
        if not isinstance(cell, str):
            return cell
        if not self.numeric:
            return tidy(cell)
        value = key(cell) if isinstance(key(cell), float) else number(cell)
        return int(value) if value.is_integer() else value
