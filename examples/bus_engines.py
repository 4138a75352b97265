"""Estimate Rust's model of when a bus engine is replaced.

    python examples/bus_engines.py FILE [--groups 1 2 3 4]

FILE has a row for each bus and month, with the columns group, bus_id, period, mileage_bin and
replaced. The econirl package ships Rust's records in that form, as
datasets/rust_bus_original.csv.
"""

import argparse
import math

import numpy as np
from spreadsheets import as_numbers, read_cells

import kelly_cvx as kc

STATES, DISCOUNT = 90, 0.9999
COLUMNS = ["group", "bus_id", "period", "mileage_bin", "replaced"]


def read_records(path):
    """Give each bus's months in order."""
    cells = read_cells(path).rename(columns=str.lower)
    if missing := [name for name in COLUMNS if name not in cells]:
        raise ValueError(f"{path}: the first line names no filled column {', '.join(missing)}")
    records = as_numbers(cells[COLUMNS])
    for name, column in records.items():
        for row in records.index[column % 1 != 0]:
            raise ValueError(f"{row}: {name} is blank, or is not a whole number")
    for row in records.index[records.duplicated(["bus_id", "period"])]:
        raise ValueError(f"{row}: this bus has an earlier row for the same period")
    return records.astype(int).sort_values(COLUMNS[:3])


def mileage_dynamics(records):
    """Count the monthly increments. A new engine starts again from zero."""
    following = records.groupby("bus_id").mileage_bin.shift(-1)
    increments = (following - records.mileage_bin * (1 - records.replaced)).dropna().astype(int)
    if (increments < 0).any():
        raise ValueError("the mileage falls without a replacement")
    moves, states = np.zeros((STATES, 2, STATES)), np.arange(STATES)
    for increment, chance in increments.value_counts(normalize=True).items():
        moves[states, 0, np.minimum(states + increment, STATES - 1)] += chance
        moves[:, 1, min(increment, STATES - 1)] += chance
    return moves


def estimate(records):
    market = kc.Market.from_mdp(mileage_dynamics(records), {0: 1}, math.inf, discount=DISCOUNT)
    costs = {"replacement": lambda x: -x, "upkeep": lambda x, y: -0.001 * y * (1 - x)}
    buses = [bus for _, bus in records.groupby("bus_id")]
    return kc.learn(
        market, costs, xs=[bus.replaced for bus in buses], ys=[bus.mileage_bin for bus in buses]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--groups", type=int, nargs="+", default=[4], help="of buses; 4 by default")
    options = parser.parse_args()
    try:
        records = read_records(options.file)
        print(estimate(records[records.group.isin(options.groups)]))
    except (OSError, ValueError) as error:
        parser.error(str(error))
