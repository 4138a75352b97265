"""Figures draw the right numbers on the axes given, and keep labels as text."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import kelly_cvx as kc
from tests.events.books import FEATURES, events_of, season
from tests.support import close, forecast

LABELS = ["$\\nonsense{$", "_hidden", "$5 or $6"]
MARKET = kc.Market(LABELS, odds=[2, 4, 4])
PROBLEM = kc.Problem(MARKET, MARKET.prob([0, 1, 0], name="$\\oops{$") >= 0.5)


def drawn(function, *arguments, **options):
    canvas = FigureCanvasAgg(Figure())
    ax = canvas.figure.add_subplot()
    assert function(*arguments, ax=ax, **options) is ax
    canvas.draw()  # a label that was read as TeX would raise here
    return ax


def test_tree():
    assert "_hidden: 50%" in [
        text.get_text() for text in drawn(kc.plot.tree, kc.solve(PROBLEM)).texts
    ]
    assert len(drawn(kc.plot.tree, kc.solve(forecast(2))).texts) == 3 + 6 + 18 + 36
    with pytest.raises(kc.TooLargeError):
        kc.plot.tree(kc.solve(forecast(3)))


def test_simplex():
    law = MARKET.mean(kc.table(np.eye(3), "x k"))
    close(drawn(kc.plot.simplex, PROBLEM).lines[2].get_xydata(), [[0.5 + 0.5 / 6, 0.75**0.5 / 6]])
    for known in ([], law.within([0.2, 0.2, 0.6], 0.1), MARKET.mean([1, 2, 3]) == 2.5):
        assert drawn(kc.plot.simplex, kc.Problem(MARKET, known)).get_legend()
    with pytest.raises(kc.ModelError, match="three outcomes"):
        kc.plot.simplex(forecast())


@pytest.mark.parametrize("problem", [PROBLEM, forecast()])
def test_the_dual_function_touches_the_primal_value(problem):
    curve, primal, _ = drawn(kc.plot.dual_function, problem).lines
    close([curve.get_ydata().max(), primal.get_ydata()[0]], kc.solve(problem).growth)


def test_the_tangent_stays_under_the_growth():
    curve, tangent, _ = drawn(kc.plot.sensitivity, PROBLEM).lines
    under = np.polyval(np.polyfit(*tangent.get_data(), 1), curve.get_xdata())
    close((curve.get_ydata() - under).min(), 0)


def test_convergence():
    newton, gradient = drawn(kc.plot.convergence, forecast()).lines
    assert len(newton.get_ydata()) < len(gradient.get_ydata())


def test_bets():
    assert [
        text.get_text() for text in drawn(kc.plot.bets, kc.solve(PROBLEM)).get_legend().texts
    ] == LABELS
    solution = kc.solve(forecast(10**9))
    close(
        drawn(kc.plot.bets, solution, "cloudy", "wet").lines[1].get_ydata()[-1],
        solution.bet(-1, "cloudy", "wet")["wet"],
    )


def test_wealth_and_backtest():
    coin = kc.Market(2, horizon=10, odds=2)
    ax = drawn(kc.plot.wealth, coin, [1, 0], {LABELS[0]: [0.75, 0.25]}, paths=5, rng=0)
    close(ax.lines[2].get_ydata(), np.arange(11) * np.log(1.5))
    record = kc.backtest(events_of(season(200)[0], group="day"), FEATURES)
    close(drawn(kc.plot.backtest, record).lines[1].get_ydata(), record.log_wealth["plug-in"])


@pytest.mark.parametrize(
    "settings", [{"xticks": [0, 2]}, {"xscale": "log"}, {"yscale": "log"}, {"xscale": "symlog"}]
)
def test_axes_with_fixed_ticks_or_a_log_scale(settings):
    solution = kc.solve(kc.Problem(kc.Market(2, horizon=4, odds=2)))
    for function, argument in ((kc.plot.bets, solution), (kc.plot.convergence, PROBLEM)):
        ax = FigureCanvasAgg(Figure()).figure.add_subplot(**settings)
        locator = ax.xaxis.get_major_locator()
        function(argument, ax=ax).figure.canvas.draw()
        assert ax.xaxis.get_major_locator() is locator


@pytest.mark.parametrize("kind", ["divergence", "transport"])
def test_the_simplex_shades_only_what_is_near_a_model(kind):
    race = kc.Market(3, odds=[2.4, 3, 3.6])
    axes = kc.plot.simplex(kc.Problem(race, getattr(race, kind)([0.6, 0.2, 0.2]) <= 0.03))
    (shaded,) = (drawn for drawn in axes.collections if getattr(drawn, "filled", False))
    assert 0.03 < np.ptp(shaded.get_paths()[0].vertices, axis=0).max() < 0.3
