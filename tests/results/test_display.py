"""Objects print as short tables, with the user's labels as text."""

import kelly_cvx as kc
from tests.support import forecast


def everything(market, feature):
    problem = kc.Problem(
        market, [market.mean(feature, name="<b>name</b>") >= -i for i in range(40)]
    )
    solution = kc.solve(problem)
    bet = solution.bet(t=0, y=market.signals[0])
    return [market, problem, solution, solution.strategy, solution.adversary, bet]


def test_large_objects_print_briefly():
    for thing in everything(kc.Market(300, 500, 10**9, 300, 1 / 500, 1 / 500), lambda x: x):
        lines = repr(thing).splitlines()
        assert len(lines) <= 22
        assert max(map(len, lines)) <= 130


def test_labels_are_escaped_in_html():
    for thing in everything(kc.Market(["<b>x</b>", "$y$"], odds=2), [0, 1]):
        assert "<b>" not in thing._repr_html_()
        assert "&lt;b&gt;" in thing._repr_html_()


def test_a_solution_shows_what_binds_and_what_it_is_worth():
    problem = forecast()
    slack = problem.market.prob(lambda x: x == "dry", name="dry") >= 0.01
    solution = kc.solve(kc.Problem(problem.market, [*problem.constraints, slack]))
    rows = [line.split() for line in str(solution).splitlines()[-3:]]
    assert [row[-2] for row in rows] == ["yes", "yes", "no"]
    assert rows[0][-3:] == ["0.7", "yes", f"{solution.multipliers[0]:.6g}"]


def test_a_frame_has_a_row_for_each_state_that_can_occur():
    solution = kc.solve(forecast())
    frame = solution.strategy.to_frame()
    assert frame.index.names == ["t", "x_prev", "y"]
    assert list(frame.columns) == ["dry", "wet", "cash"]
    assert len(frame) == 3 + 6 + 6
    assert frame.loc[(2, "wet", "cloudy"), "wet"] == solution.bet(2, "cloudy", "wet")["wet"]
