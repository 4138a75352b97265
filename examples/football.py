"""Look for an edge in football prices, and walk forward to see what betting on it would have done.

    python examples/football.py FILE...

Each FILE is a CSV in the layout of football-data.co.uk. Expect no edge: the robust rule is
protection from error in estimation, and mostly that means declining to bet.
"""

import argparse
import sys
import warnings

import pandas as pd

import kelly_cvx as kc

# The site's names for the result and the prices, in its league files and in its country files.
LAYOUTS = [["Date", "FTR", "B365H", "B365D", "B365A"], ["Date", "Res", "PSCH", "PSCD", "PSCA"]]
COLUMNS = ["date", "result", "home", "draw", "away"]

FEATURES = {
    "home": lambda x: x == "H",
    "draw": lambda x: x == "D",
    "favourite": lambda implied: implied > 0.6,
    "longshot": lambda implied: implied < 0.15,
}


def read(path):
    """Give a file's matches, indexed by the file and the line."""
    wanted = {name.casefold(): name for layout in LAYOUTS for name in layout}
    frame = pd.read_csv(
        path,
        usecols=lambda name: name.strip().casefold() in wanted,
        dtype=str,
        index_col=False,
        encoding_errors="replace",
    ).rename(columns=lambda name: wanted[name.strip().casefold()])
    layout = next((layout for layout in LAYOUTS if set(layout) <= set(frame)), None)
    if layout is None:
        sys.exit(f"{path}: the first line must be comma-separated names, among them {LAYOUTS[0]}")
    frame = (
        frame[layout].set_axis(COLUMNS, axis=1).set_axis(f"{path}:" + (frame.index + 2).astype(str))
    )
    # The site writes the day first, with years of two or four digits.
    text = frame.date.fillna("").str.strip()
    dates = [
        pd.to_datetime(text, format=f, errors="coerce") for f in ("%d/%m/%y", "%d/%m/%Y", "ISO8601")
    ]
    frame["date"] = dates[0].fillna(dates[1]).fillna(dates[2])
    for line in frame.index[frame.date.isna() & (text != "")]:
        sys.exit(f"{line}: the date {text[line]!r} is neither day/month/year nor year-month-day")
    return frame


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", metavar="FILE")
    try:
        frame = pd.concat(map(read, parser.parse_args().files))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # printed below
            odds = {"H": "home", "D": "draw", "A": "away"}
            events = kc.Events.from_frame(frame, odds=odds, result="result", group="date")
        print(events, kc.fit(events, FEATURES), kc.backtest(events, FEATURES), sep="\n\n")
    except (kc.KellyError, OSError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
