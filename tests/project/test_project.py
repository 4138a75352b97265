"""The README, the examples and the import all do what they say."""

import doctest
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kelly_cvx as kc
from examples.spreadsheets import as_dates
from tests.events.books import season

ROOT = Path(__file__).parents[2]


def run(*arguments):
    command = [sys.executable, "-W", "error", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, encoding="utf-8", cwd=ROOT, check=False
    )


def test_the_readme_shows_its_real_output():
    blocks = re.findall(
        r"```pycon\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL
    )
    test = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "README", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > 5
    assert not failed


def test_importing_and_a_dual_solve_load_nothing_heavy():
    code = (
        "import sys, kelly_cvx as kc; kc.solve(kc.catalog.get('die').problem); print(*sys.modules)"
    )
    loaded = set(run("-c", code).stdout.split())
    assert "kelly_cvx" in loaded
    assert not loaded & {"cvxpy", "pandas", "matplotlib", "pytest"}


def test_the_seattle_example():
    printed = run("examples/seattle_rain.py")
    assert printed.returncode == 0, printed.stderr
    assert "made up" in printed.stdout
    conic, dual, proved = map(float, re.findall(r"  (0\.\d{12,})\n", printed.stdout))
    assert abs(proved - dual) < 1e-11 < dual
    assert abs(conic - dual) < 1e-6
    assert "yes" in printed.stdout
    assert "30.4% on rain" in printed.stdout
    table = [line.split()[-2:] for line in printed.stdout.splitlines()[-3:]]
    assert table == [["+11.4", "+26.7"], ["+3.2", "+28.6"], ["+9.0", "+22.3"]]


def test_the_football_example(tmp_path):
    frame = season(150)[0].rename(
        columns={"home": "B365H", "draw": "B365D", "away": "B365A", "result": "FTR"}
    )
    frame["Date"] = (pd.Timestamp("2020-08-01") + pd.to_timedelta(frame.day, unit="D")).dt.strftime(
        "%d/%m/%y"
    )
    frame.to_csv(tmp_path / "league.csv", index=False, encoding="utf-8-sig")
    printed = run("examples/football.py", tmp_path / "league.csv").stdout
    assert "No bet" in printed
    other = frame.rename(columns=lambda name: name.replace("B365", "WH"))
    other.to_csv(tmp_path / "league.csv", index=False, sep=";")
    assert run("examples/football.py", tmp_path / "league.csv").stdout == printed.replace(
        "B365", "WH"
    )
    other.assign(FTR="?").to_csv(tmp_path / "league.csv", index=False)
    refusal = run("examples/football.py", tmp_path / "league.csv").stderr
    assert "no outcome's label" in refusal
    assert "void=" not in refusal
    assert (
        "It has: WH"
        in run("examples/football.py", "--bookmaker=PS", tmp_path / "league.csv").stderr
    )


def test_the_bus_example_recovers_the_costs_of_simulated_buses(tmp_path):
    states, moves = np.arange(90), np.zeros((90, 2, 90))
    for increment in (0, 1):
        moves[states, 0, np.minimum(states + increment, 89)] += 0.5
        moves[:, 1, increment] = 0.5
    market = kc.Market.from_mdp(moves, {0: 1}, math.inf, discount=0.9999)
    plan = kc.plan(market, lambda x, y: -6 if x else -0.004 * y)
    played = kc.simulate(market, plan.law, plan, paths=100, rounds=200, rng=0)
    bus, month = np.indices((100, 200)).reshape(2, -1)
    records = pd.DataFrame({"group": 4, "bus_id": bus, "period": month}).assign(
        mileage_bin=played.signals.ravel(), replaced=played.outcomes.ravel()
    )
    records.sample(frac=1, random_state=0).to_csv(tmp_path / "buses.csv", index=False)
    printed = run("examples/bus_engines.py", tmp_path / "buses.csv").stdout
    for name, cost in (("replacement", 6), ("upkeep", 4)):
        weight, error = map(float, re.search(rf"{name} (.*)", printed)[1].split())
        assert abs(weight - cost) < 3 * error < cost / 2
    records.loc[5, "group"] = None
    records.to_csv(tmp_path / "buses.csv", index=False)
    assert ":7: group is blank" in run("examples/bus_engines.py", tmp_path / "buses.csv").stderr


def test_the_portfolio_example(tmp_path):
    returns = np.random.default_rng(0).normal(8e-4, 0.02, (5100, 8))
    days = pd.bdate_range("2000-01-03", periods=len(returns))
    prices = pd.DataFrame(np.exp(returns.cumsum(axis=0)), days, list("ABCDEFGH"))
    prices.to_csv(tmp_path / "p.csv")
    printed = run("examples/portfolio.py", tmp_path / "p.csv").stdout
    guaranteed = [float(line.split()[1]) for line in printed.splitlines()[3:8]]
    assert guaranteed == sorted(guaranteed, reverse=True)
    assert guaranteed[0] > 0.1
    prices[::-1].to_csv(tmp_path / "p.csv", date_format="%m/%d/%Y")
    assert run("examples/portfolio.py", tmp_path / "p.csv").stdout == printed
    pd.concat([prices, prices[:1]]).to_csv(tmp_path / "p.csv")
    assert (
        "2000-01-03 has an earlier row" in run("examples/portfolio.py", tmp_path / "p.csv").stderr
    )


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y", "%d-%b-%y", "%d/%m/%Y %H:%M", "%m/%d/%y", "%Y-%m-%dT%H:%M:%S", "%b %d, %Y"]
)
def test_the_examples_read_dates_as_people_save_them(form):
    days = pd.Series(pd.date_range("2023-08-11", periods=30))
    assert (as_dates(days.dt.strftime(form)) == days).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2023-08-11", "Total"], "'Total' is not a date"),
        (["13/08/2023", "08/14/2023"], "'08/14/2023' is not a date"),
        (["10/12/2001", "11/12/2001"], "the day or the month first"),
    ],
)
def test_and_guess_at_none(cells, message):
    with pytest.raises(ValueError, match=message):
        as_dates(pd.Series(cells))
