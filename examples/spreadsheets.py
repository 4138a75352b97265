"""Read the examples' files as spreadsheets save them. What is in doubt raises ValueError."""

import csv

import numpy as np
import pandas as pd

DAY_FIRST = ["%d/%m/%y", "%d/%m/%Y"]
MONTH_FIRST = ["%m/%d/%y", "%m/%d/%Y"]
BEYOND_DOUBT = ["%Y/%m/%d", "%Y%m%d", "%d/%b/%y", "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y"]


def read_cells(path):
    """Give the cells as text, without empty rows and columns. The index names the file and row."""
    try:
        cells = pd.read_csv(
            path,
            sep=None,
            engine="python",
            usecols=lambda _: True,  # which lets a row run on past the last name
            index_col=False,
            dtype=str,
            encoding="utf-8-sig",
            encoding_errors="replace",
        )
    except (csv.Error, ValueError) as error:
        raise ValueError(f"{path} is no table of comma-separated values: {error}") from None
    cells = cells.rename(columns=str.strip).apply(lambda column: column.str.strip())
    cells.index = f"{path}:" + (cells.index + 2).astype(str)
    return cells.mask(cells == "").dropna(how="all").dropna(how="all", axis="columns")


def as_numbers(cells):
    """Convert every cell. A blank is NaN."""
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    for name, unread in (~np.isfinite(numbers) & cells.notna()).items():
        for row, text in cells[name][unread].items():
            raise ValueError(f"{row}: {name} is {text!r}, which is no plain number such as 1234.5")
    return numbers


def as_dates(cells, orders=(DAY_FIRST, MONTH_FIRST)):
    """Convert a column in the one order of day and month that fits all of it. Times are dropped."""
    text = cells.fillna("").str.replace(r"[ T]\d\d?:\d\d.*", "", regex=True)
    text, readings = text.str.replace(r"[-.,/ ]+", "/", regex=True), []
    for order in orders:
        tries = [pd.to_datetime(text, format=f, errors="coerce") for f in order + BEYOND_DOUBT]
        readings.append(pd.concat(tries, axis="columns").min(axis="columns"))
    best = max(readings, key=pd.Series.count)
    for row, unread in cells.fillna("")[best.isna()].items():
        raise ValueError(f"{row}: {unread!r} is not a date like the others, such as 2024-01-31")
    if any(other.notna().all() and (other != best).any() for other in readings):
        raise ValueError("the dates could have the day or the month first: write 2024-01-31")
    return best
