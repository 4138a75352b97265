"""Look for an edge in football prices, and walk forward to see what betting on it would have done.

    python examples/football.py [--bookmaker B365] FILE...

Each FILE is in the layout of football-data.co.uk, with commas, semicolons or tabs. Expect no edge:
the robust rule is protection from error in estimation, and mostly that means declining to bet.
"""

import argparse
import csv
import sys
import warnings

import pandas as pd

import kelly_cvx as kc

RESULTS = ["FTR", "RES"]  # the site's names, in its league files and in its country files
USUAL = ["B365", "PSC"]  # the bookmakers that are taken first

FEATURES = {
    "home": lambda x: x == "H",
    "draw": lambda x: x == "D",
    "favourite": lambda implied: implied > 0.6,
    "longshot": lambda implied: implied < 0.15,
}


def read(path, bookmaker):
    """Give a file's matches, indexed by the file and the line."""
    frame = pd.read_csv(
        path,
        sep=None,
        engine="python",
        usecols=lambda _: True,  # which lets a row run on past the last name
        index_col=False,
        dtype=str,
        encoding="utf-8-sig",
        encoding_errors="replace",
    ).rename(columns=lambda name: name.strip().upper())
    result = next((name for name in RESULTS if name in frame), None)
    if result is None or "DATE" not in frame:
        sys.exit(f"{path}: the first line must name the columns, among them Date, and FTR or Res")
    offered = [
        n[:-1] for n in frame if n.endswith("H") and {n[:-1] + "D", n[:-1] + "A"} <= {*frame}
    ]
    bookmaker = bookmaker or next((name for name in USUAL + offered if name in offered), "any book")
    if bookmaker not in offered:
        sys.exit(f"{path} has no prices from {bookmaker}. It has: {', '.join(offered) or 'none'}")
    print(f"Prices from {bookmaker}")
    frame = frame[["DATE", result, *(bookmaker + outcome for outcome in "HDA")]]
    frame.columns = ["date", "result", "home", "draw", "away"]
    frame.index = f"{path}:" + (frame.index + 2).astype(str)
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
    parser.add_argument("--bookmaker", type=str.upper, help="the prices' prefix, such as PS or Max")
    given = parser.parse_args()
    try:
        frame = pd.concat(read(path, given.bookmaker) for path in given.files)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # printed below
            odds = {"H": "home", "D": "draw", "A": "away"}
            events = kc.Events.from_frame(frame, odds=odds, result="result", group="date")
        print(events, kc.fit(events, FEATURES), kc.backtest(events, FEATURES), sep="\n\n")
    except (
        kc.KellyError,
        OSError,
        csv.Error,
        pd.errors.ParserError,
        pd.errors.EmptyDataError,
    ) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
