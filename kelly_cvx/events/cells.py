"""Turn cells, as people type and store them, into plain values."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError
from kelly_cvx.numerics.arrays import Array

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_WITH_SEPARATORS = re.compile(r"[+-]?\d[\d.]*([,' ][\d.]+)+")
_BLANK = re.compile(r"[-–—]*|#?n/?a|nan|nat|null|<na>")
_VULGAR_FRACTION = re.compile(r"(\d*) ?([¼-¾⅐-⅞])")


def distinct(column: Any) -> tuple[Array, list[Any]]:
    """Give the plain values of a pandas column, and which of them each row holds."""
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if hasattr(column, "cat"):
        values = [None] * (1 + len(column.cat.categories))
        order, found = distinct(column.cat.categories.to_series())
        values[1:] = [found[i] for i in order]
        return column.cat.codes.to_numpy().astype(int) + 1, values
    try:
        codes, cells = column.factorize(use_na_sentinel=False)
    except (TypeError, NotImplementedError):  # lists and the like, which cannot be hashed
        codes, cells = np.arange(len(column)), column
    if column.dtype.kind == "f":
        stored = getattr(column.dtype, "numpy_dtype", column.dtype)
        cells = cells.to_numpy(stored, na_value=np.nan)
        return codes, list(map(plain, cells.tolist() if stored.itemsize == 8 else cells))
    return codes, list(map(plain, cells.tolist()))


def plain(cell: Any) -> Any:
    """Give None for a blank, a number for one written as text, and text with single spaces."""
    if isinstance(cell, np.floating | Decimal):
        cell = float(str(cell))  # the decimal that was typed, even in single precision
    if isinstance(cell, float):
        return None if math.isnan(cell) else cell
    if not isinstance(cell, str):
        cell = cell.item() if isinstance(cell, np.integer | np.bool_) else cell
        return None if str(cell) in ("NaT", "<NA>") else cell
    text = " ".join(cell.replace("\ufeff", "").replace("\u200b", "").split())
    folded = key(text)
    if folded in ("true", "false"):
        return folded == "true"
    if _NUMBER.fullmatch(folded):
        return int(folded) if folded.lstrip("+-").isdigit() else float(folded)
    return None if _BLANK.fullmatch(folded) else text


def key(value: Any) -> Any:
    """Give what all spellings of a plain value share."""
    if not isinstance(value, str):
        return value
    # Before the normal form, in which 1½ is 11/2.
    value = _VULGAR_FRACTION.sub(lambda m: str(int(m[1] or 0) + unicodedata.numeric(m[2])), value)
    return unicodedata.normalize("NFKC", value).replace("−", "-").casefold()


def unambiguous(value: Any) -> Any:
    """Pass a plain value through, unless it is a number with a doubtful separator."""
    if isinstance(value, str) and _WITH_SEPARATORS.fullmatch(value):
        raise ValueError(
            "its separator could mark decimals or thousands. Write it with a point alone, or read "
            "the file with decimal=','"
        )
    return value


def number(value: Any) -> float:
    """Require a plain value to be a finite number."""
    if type(unambiguous(value)) not in (int, float) or math.isinf(value):
        raise ValueError("it is not a finite number")
    return float(value)


def by_key(labels: Iterable[Any], argument: str) -> dict[Any, Any]:
    """Index labels by their keys, which must tell them apart."""
    found: dict[Any, Any] = {}
    for label in labels:
        if (own := key(plain(label))) in found:
            raise ModelError(f"{argument} has both {found[own]!r} and {label!r}, which read alike")
        found[own] = label
    return found


def find_column(columns: Sequence[Any], name: Any, argument: str) -> int:
    """Find a column by its name as written, or else by any spelling of it."""
    for spelled, wanted in ((columns, name), (map(key, map(plain, columns)), key(plain(name)))):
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
