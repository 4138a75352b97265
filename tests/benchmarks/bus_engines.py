"""Rust's bus engines, from the records that econirl ships to estimates with standard errors."""

import importlib.util
import sys
from pathlib import Path

import pandas as pd

sys.path.append(str(Path(__file__).parents[2] / "examples"))  # which import their neighbours
from bus_engines import DISCOUNT, STATES, estimate, mileage_dynamics


def _records():
    package = Path(importlib.util.find_spec("econirl").origin).parent
    return pd.read_csv(package / "datasets" / "rust_bus_original.csv").query("group == 4")


def ours():
    records = _records()
    return lambda: estimate(records)


def nested_fixed_point():
    from econirl.datasets import rust_bus_reward_spec
    from econirl.estimators import NFXP

    records = _records()

    def call():
        model = NFXP(n_states=STATES, discount=DISCOUNT, utility=rust_bus_reward_spec(STATES))
        columns = {"state": "mileage_bin", "action": "replaced", "id": "bus_id"}
        return model.fit(records, transitions=mileage_dynamics(records).swapaxes(0, 1), **columns)

    return call
