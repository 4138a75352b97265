"""Read cells as people type them. What is ambiguous raises ValueError, for the caller to place."""

import datetime
import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_WITH_SEPARATORS = re.compile(r"[+-]?\d[\d.]*([,' ][\d.]+)+")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d( |t|$)")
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
        value = float(str(cell) if isinstance(cell, np.floating) else cell)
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


def moment(cell: Any) -> datetime.datetime:
    """Read a date or a time: an object, or ISO text. One with a time zone is restated in UTC."""
    try:
        time = datetime.datetime.fromisoformat(tidy(cell))
    except ValueError:
        raise ValueError("among dates it must be one too, written as 2024-01-31") from None
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if time.tzinfo else time


class Text(str):
    """Text that equals any spelling of itself, so a feature's ``==`` ignores case and spaces."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and self.casefold().split() == other.casefold().split()

    def __ne__(self, other: object) -> bool:
        return not self == other


class Spelling:
    """How one column's cells are given to features.

    A blank is None, and a number written as text is a number. Other text is :class:`Text`, in its
    commonest spelling. A column that holds nothing but outcomes' labels gives those labels.
    """

    def __init__(self, counts: Mapping[Any, int], labels: Mapping[Any, Any]) -> None:
        typed = [cell for cell in counts if not is_blank(cell)]
        self.labels = labels if all(key(cell) in labels for cell in typed) else {}
        self.kinds = {_kind(cell) for cell in typed}
        votes: Counter[str] = Counter()
        for cell in typed:
            if isinstance(cell, str):
                votes[tidy(cell)] += counts[cell]
        self.spellings = {key(text): text for text, _ in reversed(votes.most_common())}

    def __call__(self, cell: Any) -> Any:
        """Clean one cell."""
        if key(cell) in self.labels:
            label = self.labels[key(cell)]
            return Text(label) if isinstance(label, str) else label
        if is_blank(cell):
            return None
        if isinstance(cell, np.floating):
            return float(str(cell))  # the decimal that was typed, even in single precision
        if not isinstance(cell, str):
            return cell
        if _kind(cell) == "text":
            return Text(self.spellings.get(key(cell), tidy(cell)))
        value = key(cell) if isinstance(key(cell), float) else number(cell)
        return int(value) if value.is_integer() else value

    def like_the_past(self, cell: Any) -> Any:
        """Clean a new cell, which must be the kind of thing that the column held."""
        if self.kinds and not is_blank(cell):
            if "text" in self.kinds and self.labels and key(cell) not in self.labels:
                raise ValueError(
                    f"the column held only the labels {listing(list(self.labels.values()))}"
                )
            if not self.labels and _kind(cell) not in self.kinds:
                raise ValueError(f"the column held {' and '.join(sorted(self.kinds))}")
        return self(cell)


def _kind(cell: Any) -> str:
    if isinstance(key(cell), float) or _WITH_SEPARATORS.fullmatch(tidy(cell)):
        return "numbers"
    return "text" if isinstance(cell, str) else "objects, such as dates"
