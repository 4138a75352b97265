"""Quantities in every form, and the errors for bad ones."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kelly_cvx as kc
from tests.support import close, forecast, process, weather

MOVES = np.array([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4]])
SIGNALS = ["clear", "cloudy", "stormy"]


@pytest.mark.parametrize(
    "changes",
    [
        {"dynamics": kc.table(MOVES.T, "y_next x")},
        {"dynamics": kc.table(sparse.csr_array(np.tile(MOVES, (3, 1))), "y x y_next")},
        {"dynamics": kc.table(sparse.csr_matrix(MOVES.T), "y_next x")},
        {"dynamics": kc.table([MOVES, MOVES], "t x y_next")},
        {
            "dynamics": kc.table(
                pd.DataFrame(MOVES, ["dry", "wet"], SIGNALS).iloc[::-1, [1, 2, 0]], "x y_next"
            )
        },
        {"dynamics": lambda x: MOVES[int(x == "wet")]},
        {"dynamics": lambda *, x, unused=3: dict(zip(SIGNALS, MOVES[int(x == "wet")]))},
        {"dynamics": lambda xs, y_next: MOVES[int(xs[-1] == "wet"), SIGNALS.index(y_next)]},
        {"initial": {"stormy": 0.2, "clear": 0.5, "cloudy": 0.3}},
        {"initial": pd.Series({"stormy": 0.2, "clear": 0.5, "cloudy": 0.3})},
        {"odds": lambda x_prev: [4 / 3, 4] if x_prev == "dry" else [10 / 3, 10 / 7]},
        {"odds": lambda xs_prev: [10 / 3, 10 / 7] if xs_prev[-1:] == ("wet",) else [4 / 3, 4]},
        {"outcomes": np.array(["dry", "wet"]), "horizon": 3.0},
    ],
)
def test_every_way_of_writing_a_market_gives_one_answer(changes):
    close(kc.solve(forecast(**changes)).growth, kc.solve(forecast()).growth, 1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"odds": [2, np.nan]}, "odds at x='wet' is nan"),
        (
            {"odds": kc.table([[2, 2], [0.5, 2]], "x_prev x")},
            "odds at x_prev='wet', x='dry' is 0.5",
        ),
        (
            {"odds": lambda ys, x: 0.5 if ys == ("clear", "stormy") else 2},
            r"ys=\('clear', 'stormy'\).* is 0.5",
        ),
        ({"odds": [2, 2, 2]}, "odds has 3 entries along x, where 2"),
        ({"odds": [[2, 2], [2, 2]]}, r"kc.table\(odds"),
        ({"odds": {"dry": 2}}, "no value for the label 'wet'"),
        ({"odds": {"dry": 2, "damp": 2}}, "unknown label 'damp'"),
        ({"odds": lambda z: 2}, "unknown parameter 'z'"),
        ({"odds": lambda y_next: 2}, "unknown parameter 'y_next'"),
        ({"odds": lambda x, t=1: 2}, "parameter 't' the default"),
        ({"odds": ["2", "evens"]}, "odds must be real numbers"),
        ({"odds": lambda y: math.inf if y == "stormy" else 2}, "y='stormy' are all inf"),
        ({"odds": None}, "either odds= or payoffs="),
        ({"odds": None, "payoffs": kc.table([[1], [-1]], "x asset")}, "x='wet', asset=0 is -1"),
        ({"odds": None, "payoffs": kc.table([[2], [0]], "x asset"), "cash": False}, "certain ruin"),
        (
            {"dynamics": kc.table([[0.6, 0.3, 0.2], [0.1, 0.5, 0.4]], "x y_next")},
            "x='dry' sums to 1.1",
        ),
        ({"dynamics": [1.2, -0.2, 0]}, "y_next='cloudy' is -0.2"),
        ({"dynamics": kc.table([MOVES] * 3, "t x y_next")}, "3 entries along t, where 2"),
        ({"dynamics": None}, "needs dynamics="),
        ({"initial": [0.5, 0.5, 0.5]}, "initial sums to 1.5"),
        ({"outcomes": ["dry", "wet", "dry"]}, r"outcomes\[2\] repeats the label 'dry'"),
        ({"previous": "snow"}, "previous has the unknown label 'snow'"),
        ({"previous": None}, "needs previous="),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"discount": 0}, "discount must be"),
        ({"cash": "no"}, "cash must be True or False"),
    ],
)
def test_a_bad_market_names_the_argument_the_position_and_the_value(changes, message):
    with pytest.raises(kc.ModelError, match=message):
        weather(**changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.total([1, np.inf]), "feature at x='wet' is inf"),
        (lambda m: m.total(lambda x: None), "is nan"),
        (lambda m: m.total(kc.table([1, 2], "z")), "axis 0 is 'z'"),
        (lambda m: m.prob("wet"), "lambda x: x == 'wet'"),
        (lambda m: m.prob([0, 1], given=lambda y: y == "Cloudy"), "false in every case"),
        (lambda m: m.prob([0.5, 1]), "true or false"),
        (lambda m: m.expect([0, 1], at=3), "at must be"),
        (lambda m: 0 <= m.mean([0, 1]) <= 1, "between"),
        (lambda m: m.mean([0, 1]) < 1, "make no constraint"),
        (lambda m: m.mean([0, 1]) == np.nan, "is nan"),
        (lambda m: m.mean([0, 1]) == [1, 2], "has shape"),
        (lambda m: m.mean([0, 1]).between(1, 0), "exceeds the upper"),
        (lambda m: m.mean([0, 1]).within(0, -1), "radius"),
        (lambda m: m.mean([0, 1]) * m.mean([0, 1]), "not linear"),
        (lambda m: m.mean([0, 1]) + m.prob([0, 1], given=[1, 1]), "conditional"),
        (lambda m: m.prob([0, 1], given=[1, 1]).within(0, 1), "conditional"),
        (lambda m: m.linear(np.ones(3)), "y0 x0"),
        (lambda m: weather(initial=[1, 0, 0]).linear(np.ones((3, 2) * 3)), "cannot occur"),
        (lambda m: kc.Problem(m, [m.mean([0, 1])]), "not a constraint"),
        (lambda m: kc.Problem(weather(), m.mean([0, 1]) >= 0), "another market"),
        (lambda m: kc.growth(m, [0.5, 0.6], 0.5), "law sums to 1.1"),
        (lambda m: kc.growth(m, 0.5, [0.5, 0.6]), "strategy sums to 1.1"),
        (lambda m: kc.growth(weather(odds=[2, math.inf]), 0.5, 0.5), "cannot happen"),
        (lambda m: kc.growth(weather(4), 0.5, kc.best_response(m, 0.5)), "horizon 3, not 4"),
        (lambda m: kc.best_response(m, 0.5).bet(t=1, y="clear"), "x_prev is needed"),
        (lambda m: kc.best_response(m, 0.5).bet(y="clear", x_prev="dry"), "t is needed"),
        (lambda m: kc.best_response(m, 0.5).bet(ys=["clear"], xs_prev=["dry"]), "one more"),
        (lambda m: kc.best_response(m, 0.5).scaled(2), "factor"),
    ],
)
def test_bad_statistics_laws_and_lookups(call, message):
    with pytest.raises(kc.ModelError, match=message):
        call(weather())


def test_unreachable_rows_need_not_be_sound():
    moves = kc.table([[0.5, 0.5, 0], [0.2, 0.8, 0], [0, 0, 0]], "y y_next")
    for horizon in (3, 10**9, math.inf):
        assert kc.solve(forecast(horizon, dynamics=moves, initial=[1, 0, 0])).growth > 0
    with pytest.raises(kc.ModelError, match="y='stormy' sums to 0"):
        weather(dynamics=moves)


def test_statistics_add_and_scale():
    market = weather(discount=0.5)
    wet, law = market.total([0, 1]), [0.2, 0.8]
    combined = 1 - (2 * wet - market.expect([0, 1], at=2)) / 4 + market.mean(lambda t: t)
    close(kc.expected(combined, law), 1 - (2 * 0.8 * 1.75 - 0.8) / 4 + 1 / 1.75)
    close((np.float64(0.3) <= wet).lower, [0.3])
    solution = kc.solve(kc.Problem(market, wet + 1 >= 2 * market.total([1, 0]) + 1.5))
    close(kc.expected(wet, solution.adversary), 4 / 3)


def test_functions_are_evaluated_at_once_and_their_errors_pass_through():
    die = kc.Market(3, odds=3)
    known = [die.prob(lambda x: x == face) == p for face, p in enumerate([0.5, 0.3])]  # noqa: B023
    close(kc.solve(kc.Problem(die, known)).bet().stakes, [0.5, 0.3, 0.2])
    with pytest.raises(ZeroDivisionError, match="raised by feature at x=1"):
        die.mean(lambda x: 1 / (x - 1))


def test_objects_hold_their_own_copies_and_pickle():
    odds, bound = np.array([2.0, 2.0]), np.array([0.6])
    market = kc.Market(2, odds=odds)
    problem = kc.Problem(market, market.mean(lambda x: [x]) >= bound)
    odds[:], bound[:] = 9, 0.9
    close(kc.solve(problem).bet().stakes, [0.4, 0.6])
    for thing in (market, problem, kc.solve(problem), kc.solve(problem).strategy):
        with pytest.raises(AttributeError):
            thing.market = None
    for method in ("dual", "primal"):
        solution = pickle.loads(pickle.dumps(kc.solve(forecast(), method)))
        close(kc.worst_case(solution.problem, solution.strategy).growth, solution.growth)


def test_from_mdp():
    transitions, initial, _ = process(0)
    original, allowed = transitions.copy(), np.ones((5, 3), dtype=bool)
    allowed[1, 2] = allowed[4, 0] = False
    flat = sparse.csr_array(transitions.reshape(15, 5))
    for form in (
        transitions,
        transitions.astype("f4"),
        flat,
        kc.table(transitions.transpose(1, 0, 2), "x y y_next"),
    ):
        market = kc.Market.from_mdp(form, initial, 4, allowed=allowed, terminal=[4])
        solution = kc.solve(kc.Problem(market))
        close(solution.growth, 4 * math.log(3) - kc.causal_entropy(market, solution.adversary))
        assert solution.bet(t=0, y=1)[2] == 0
        assert solution.bet(t=0, y=4).stakes.tolist() == [0, 1, 0]
        assert kc.expected(market.prob(lambda y: y == 4, at=1), solution.adversary) > initial[4]
    assert (transitions == original).all()
    prior = kc.Market.from_mdp(transitions, initial, 4, prior=[0.5, 0.3, 0.2])
    close(kc.solve(kc.Problem(prior)).bet(t=1, y=2).stakes, [0.5, 0.3, 0.2])
    for wrong, message in (
        ({"prior": [1, 1, 1]}, "sum of prior"),
        ({"terminal": [5]}, "0 to 4"),
        ({"allowed": [1, 0]}, "shape"),
    ):
        with pytest.raises(kc.ModelError, match=message):
            kc.Market.from_mdp(transitions, initial, 4, **wrong)
    with pytest.raises(kc.ModelError, match="name the axes"):
        kc.Market.from_mdp(transitions.transpose(1, 0, 2), initial, 4)
