"""Look for an edge in football prices, and walk forward to see what betting on it would have done.

    python examples/football.py [--bookmaker B365] FILE...

Each FILE is in the layout of football-data.co.uk, with commas, semicolons or tabs. Expect no edge:
the robust rule is protection from error in estimation, and mostly that means declining to bet.
"""

import argparse
import re
import sys
import warnings

import pandas as pd
from spreadsheets import DAY_FIRST, as_dates, read_cells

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
    frame = read_cells(path).rename(columns=str.upper)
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
    return frame.assign(date=as_dates(frame.date, [DAY_FIRST]))  # as the site writes them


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
    except (kc.KellyError, OSError, ValueError) as error:
        # Advice such as "give void=" is about arguments that this script does not have.
        cause, *advice = re.split(r"(?<=[.?]) (?=[A-Z])", str(error))
        sys.exit(" ".join([cause, *(sentence for sentence in advice if "=" not in sentence)]))


if __name__ == "__main__":
    main()
