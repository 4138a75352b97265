"""Proofs are found for every covered kind, are tight, and say no more than is true."""

import math
import pickle
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.model.features import Features
from kelly_cvx.proof import masses, multipliers, search, stakes, tabulate, verify
from kelly_cvx.proof.rational import as_typed, simplest_between, to_text
from tests.proof.rational_problems import Generated
from tests.support import forecast, seeds, weather

COIN = kc.Market(["heads", "tails"], odds=2)
HEADS = COIN.prob(lambda x: x == "heads")


def growth(chances, payouts):
    """Give Σ p log w to 130 digits."""
    with localcontext(prec=130):
        logs = ((Decimal(w.numerator) / w.denominator).ln() for w in map(Fraction, payouts))
        return sum(Fraction(p) * Fraction(log) for p, log in zip(chances, logs, strict=True))


@pytest.mark.parametrize("seed", seeds(16, 300))
def test_every_proof_is_found_and_both_certificates_overlap_it(seed):
    generated = Generated(seed)
    proof = kc.prove(generated.problem)
    fair = generated.book in ("fair", "no cash")
    assert 0 <= proof.upper - proof.lower <= Fraction(1, 10 ** (30 if fair else 10))
    for method in ("primal", "dual"):
        certificate = kc.solve(generated.problem, method).certificate
        assert certificate.lower <= proof.upper
        assert proof.lower <= certificate.upper


def closed_forms():
    fair = growth(["3/5", "2/5"], ["6/5", "4/5"])
    yield "a coin", kc.Problem(COIN, HEADS >= 0.6), fair
    yield "an equality", kc.Problem(COIN, 3 * HEADS - 0.7 == 1.1), fair
    many = kc.Market(2, horizon=20, odds=2, discount=0.9)
    rounds = 10 * (1 - Fraction(9, 10) ** 20)
    yield "a discount", kc.Problem(many, many.prob([1, 0]) >= 0.6), rounds * fair
    uneven = kc.Market(2, odds=[4 / 3, 4])
    yield (
        "thirds",
        kc.Problem(uneven, uneven.prob([0, 1]) >= 1 / 3),
        growth(["2/3", "1/3"], ["8/9", "4/3"]),
    )
    tipped = kc.Market(2, 2, odds=2, initial=[0.3, 0.7])
    tip = tipped.prob(lambda x: x == 0, given=lambda y: y == 0) >= 0.6
    yield "a condition", kc.Problem(tipped, tip), Fraction(3, 10) * fair
    ball = COIN.mean(kc.table([[0.6, 0.8], [0, 0]], "x k")).within([0.42, 0.56], 0.1)
    yield "a ball", kc.Problem(COIN, ball), fair
    die = kc.Market(range(1, 7), odds=6)
    yield "an edge", kc.Problem(die, die.mean(lambda x: x) == 6), growth([1], [6])
    twice = kc.Market(2, horizon=2, odds=2)
    same = twice.expect(lambda xs: xs[0] == xs[-1]) >= 0.6
    yield "a history", kc.Problem(twice, same), fair
    three = kc.Market(3, odds=3)
    faces = [three.prob([0, 0, 1]) <= 0, three.mean([0, 1, -5]) <= 0]
    yield "an edge within an edge", kc.Problem(three, faces), growth([1], [3])
    margin = kc.Market(2, odds=1.9, cash=False)
    yield (
        "no cash",
        kc.Problem(margin, margin.prob([1, 0]) >= 0.6),
        growth(["3/5", "2/5"], ["1.14", "0.76"]),
    )


@pytest.mark.parametrize("digits", [60, 100])
@pytest.mark.parametrize(
    ("problem", "truth"), [pytest.param(*form[1:], id=form[0]) for form in closed_forms()]
)
def test_closed_forms_are_enclosed(problem, truth, digits):
    proof = kc.prove(problem, digits)
    assert proof.lower <= truth <= proof.upper <= proof.lower + Fraction(1, 10**digits)


@pytest.mark.parametrize(
    ("book", "payouts", "stake"),
    [
        ({"odds": 1.9}, ["57/50", "38/45"], "7/45"),
        ({"odds": [2, 1], "max_stake": 0.1}, ["1.1", "0.9"], "1/10"),
        ({"odds": [2, 1], "min_stake": -1}, ["1.2", "0.8"], "1/5"),
        (
            {"payoffs": kc.table([[1.1], [0.9]], "x asset"), "leverage": 1.5},
            ["1.15", "0.85"],
            "3/2",
        ),
    ],
)
def test_closed_forms_with_a_margin_or_limits(book, payouts, stake):
    market = kc.Market(2, **book)
    proof = kc.prove(kc.Problem(market, market.prob([1, 0]) >= 0.6))
    assert proof.lower <= growth(["3/5", "2/5"], payouts) <= proof.upper < proof.lower + 1e-12
    assert abs(proof.bet()[0] - Fraction(stake)) < 1e-10


def test_the_exact_stakes_earn_the_lower_bound():
    proof = kc.prove(kc.Problem(COIN, HEADS.between(0.7, 0.9)))
    bet = proof.bet()
    assert (*bet.stakes, bet.cash, *bet.payouts) == tuple(
        map(Fraction, ("0.7", "0.3", 0, "1.4", "0.6"))
    )
    assert growth(["0.7", "0.3"], bet.payouts) >= proof.lower
    assert "heads  0.7" in str(bet)


def test_bets_are_looked_up_as_a_strategys_are():
    problem = forecast(initial=[0.5, 0.5, 0])
    proof, solution = pickle.loads(pickle.dumps(kc.prove(problem))), kc.solve(problem)
    for where in (
        {"t": -1, "y": "cloudy", "x_prev": "wet"},
        {"ys": ["clear"] * 2, "xs_prev": ["dry"]},
    ):
        assert abs(proof.bet(**where)["wet"] - solution.bet(**where)["wet"]) < 1e-12
    with pytest.raises(kc.ModelError, match="cannot occur"):
        proof.bet(0, "stormy")
    twice = kc.Market(2, horizon=2, odds=2)
    proof = kc.prove(kc.Problem(twice, twice.expect(lambda xs: xs[0] == xs[-1]) >= 0.6))
    assert proof.bet(xs_prev=[1])[1] == Fraction(3, 5)
    with pytest.raises(kc.ModelError, match="more of the past"):
        proof.bet(t=1)


@pytest.mark.parametrize("book", [{"odds": 1.9}, {"odds": [3, 1.5], "cash": False}])
def test_without_an_edge_the_lower_bound_is_exactly_zero(book):
    market = kc.Market(2, horizon=3, **book)
    assert kc.prove(kc.Problem(market, market.prob([1, 0]).between(0.3, 0.51))).lower == 0


def test_only_proved_digits_are_printed():
    market = kc.Market(2, odds=1.9)
    proof = kc.prove(kc.Problem(market, market.prob([1, 0]) >= 0.6))
    printed = str(proof).split()[2]
    assert 12 <= len(printed) - 2 == proof.digits < 30
    assert Fraction(printed) == round(growth(["3/5", "2/5"], ["57/50", "38/45"]), proof.digits)
    assert "-0.05129 nats" in str(kc.prove(kc.Problem(kc.Market(2, odds=1.9, cash=False)), 5))


def test_a_fault_in_the_scaled_features_fools_all_but_the_proof(monkeypatch):
    honest = Features._coefficients
    monkeypatch.setattr(Features, "_coefficients", lambda *given: 0.95 * honest(*given))
    problem = forecast(2)
    assert kc.check(problem, kc.solve(problem))
    with pytest.raises(kc.ConvergenceError, match="fault in kelly_cvx"):
        kc.prove(problem)


def test_a_witness_that_the_verifier_refuses_is_never_returned(monkeypatch):
    monkeypatch.setattr(
        search,
        "exact_masses",
        lambda table, floats, law: {"t=0": dict.fromkeys(law["t=0"], Fraction(1, 2))},
    )
    with pytest.raises(kc.ConvergenceError, match="below its bound"):
        kc.prove(kc.Problem(COIN, HEADS >= 0.6))


def test_what_is_returned_is_what_the_file_proves(monkeypatch):
    monkeypatch.setattr("kelly_cvx.proof.prove.to_text", lambda number: f"{float(number):.9f}")
    with pytest.raises(kc.ConvergenceError, match="no proof was found"):
        kc.prove(kc.Problem(COIN, HEADS >= 2 / 3))


def test_bounds_that_are_too_far_apart_are_an_error(monkeypatch):
    monkeypatch.setattr("kelly_cvx.proof.multipliers._MAX_NEWTON_STEPS", 0)
    with pytest.raises(kc.ConvergenceError, match="Ask for fewer digits"):
        kc.prove(kc.Problem(COIN, HEADS >= 0.6), 60)


def test_equalities_that_agree_only_as_floats_are_infeasible():
    market = kc.Market(3, odds=3)
    shares = market.mean(kc.table(np.eye(3), "x k"))
    assert kc.prove(kc.Problem(market, shares == [0.123456789, 0.5, 0.376543211])).digits == 30
    problem = kc.Problem(market, [market.mean(1) >= 0, shares == [0.1 + 0.2, 0.5, 0.2]])
    assert kc.solve(problem).growth > 0
    with pytest.raises(kc.InfeasibleError, match="as the fractions") as refusal:
        kc.prove(problem)
    assert refusal.value.constraints == (1,)


def test_a_worst_law_that_avoids_a_condition_is_proved():
    market = kc.Market(3, 2, payoffs=kc.table([[1.95], [1], [0]], "x asset"), initial=[0.5, 0.5])
    unless_pushed = market.prob([1, 0, 0], given=lambda x, y: x != 1 and y == 0)
    always = market.prob([1, 0, 0], given=lambda y: y == 1)
    proof = kc.prove(kc.Problem(market, [unless_pushed == 0.6, always >= 0.6]))
    assert proof.lower <= growth(["3/10", "1/5"], ["1.17", "78/95"]) <= proof.upper
    assert proof.digits >= 10


def test_a_law_with_no_mass_to_shift_is_mixed_with_an_interior_one(monkeypatch):
    monkeypatch.setattr(search, "_NO_CHANCE", 0.45)
    market = kc.Market(2, odds=1.9)
    assert kc.prove(kc.Problem(market, market.prob([1, 0]) == 0.6)).digits >= 11


def test_labels_that_read_alike_stay_apart():
    market = kc.Market([1, "1"], odds=2)
    assert kc.prove(kc.Problem(market, market.prob({1: 0, "1": 1}) >= 0.6)).bet()["1"] == Fraction(
        3, 5
    )


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (lambda: forecast(math.inf), kc.ModelError, "an infinite horizon"),
        (
            lambda: kc.Problem(weather(dynamics=kc.interval(0.2, 0.5))),
            kc.ModelError,
            "uncertain dynamics",
        ),
        (lambda: kc.Problem(COIN, drawdown=(0.7, 0.1)), kc.ModelError, "a drawdown limit"),
        (
            lambda: kc.Problem(COIN, COIN.divergence([0.6, 0.4]) <= 1),
            kc.ModelError,
            r"\(divergence\)",
        ),
        (
            lambda: kc.Problem(COIN, COIN.transport([0.6, 0.4]) <= 1),
            kc.ModelError,
            r"\(transport\)",
        ),
        (lambda: COIN, kc.ModelError, "must be a kc.Problem"),
        (lambda: forecast(10**9), kc.TooLargeError, "10,000 rounds"),
        (lambda: kc.Problem(kc.Market(3, horizon=4000, odds=3)), kc.TooLargeError, "10,000 cells"),
        (lambda: kc.Problem(COIN, [HEADS >= 0] * 201), kc.TooLargeError, "200 bounded features"),
        (
            lambda: kc.Problem(kc.Market(2, horizon=300, odds=2, discount=math.pi / 4)),
            kc.TooLargeError,
            "4,000 digits",
        ),
        (lambda: kc.Problem(COIN, HEADS >= 2), kc.InfeasibleError, "can only lie in"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(build, error, cause):
    with pytest.raises(error, match=cause):
        kc.prove(build())


@pytest.mark.parametrize("digits", [0, 201, 2.5, "30"])
def test_digits_is_a_whole_number_in_range(digits):
    with pytest.raises(kc.ModelError, match="digits must be"):
        kc.prove(kc.Problem(COIN), digits)


def test_floats_are_read_as_they_were_typed():
    rng = np.random.default_rng(0)
    for numerator, denominator in rng.integers(1, 10**5, (300, 2)).tolist():
        assert as_typed(-numerator / denominator) == Fraction(-numerator, denominator)
        decimal = f"{numerator}{denominator}e-{numerator % 30}"
        assert as_typed(float(decimal)) == Fraction(decimal)
        anything = rng.normal()
        assert float(as_typed(anything)) == anything
        assert Fraction(to_text(number := Fraction(-numerator, denominator))) == number
    assert simplest_between(Fraction("3.1415"), Fraction("3.1416")) == Fraction(333, 106)


def test_stakes_just_past_the_limits_are_moved_onto_them():
    tiny = Fraction(1, 10**15)
    limits = {"min_stake": Fraction(-1), "max_stake": Fraction(5, 4)}
    problem = {"cash": False, "leverage": Fraction(2), "assets": dict.fromkeys("abc", limits)}
    rough = {
        "a": Fraction(5, 4) + tiny,
        "b": Fraction(1, 4) + 5 * tiny,
        "c": -Fraction(1, 2) - 3 * tiny,
    }
    exact = stakes.within_limits(problem, rough)
    assert (sum(exact.values()), sum(map(abs, exact.values()))) == (1, 2)
    assert exact["a"] <= Fraction(5, 4)
    assert all(abs(exact[asset] - rough[asset]) < 10 * tiny for asset in rough)


def test_arithmetic_on_a_statistic_leaves_the_problem_as_it_was_typed():
    coin = kc.Market(2, odds=2)
    p = coin.prob([1, 0])
    plain, *others = (
        kc.prove(kc.Problem(coin, known))
        for known in (p >= 0.6, p + 0.1 + 0.2 >= 0.9, p * 0.1 * 3 >= 0.18, p * 0.7 * 0.1 >= 0.042)
    )
    assert all(abs(proof.lower - plain.lower) < 1e-29 for proof in others)


@pytest.mark.parametrize("limit", [(tabulate, "MAX_ENTRIES"), (verify, "MAX_BYTES")])
def test_a_proof_that_would_be_too_large_is_refused(limit, monkeypatch):
    monkeypatch.setattr(*limit, 2)
    with pytest.raises(kc.TooLargeError):
        kc.prove(kc.Problem(COIN, HEADS >= 0.6))


def test_a_repair_that_needs_a_negative_mass_is_no_law(monkeypatch):
    negative = {"heads": Fraction(11, 10), "tails": Fraction(-1, 10)}
    monkeypatch.setattr(masses, "_carried", lambda p, *_: dict.fromkeys(p["nodes"], negative))
    with pytest.raises(kc.ConvergenceError, match="no law was found"):
        kc.prove(kc.Problem(COIN, HEADS >= 0.6))


def test_stakes_that_round_to_ruin_are_mixed_with_safe_ones():
    cells = {"win": {"pays": {"a": Fraction(2)}}, "loss": {"pays": {}}}
    assert 0.999 < stakes.solvent(cells, {"a": Fraction(1)}, {"a": Fraction(0)})["a"] < 1


def test_each_direction_to_the_edge_outweighs_those_found_after_it():
    directions = [{"f": 1, "g": 0}, {"f": 0, "g": 1}]
    theta = multipliers.towards_the_edge({"f": 0, "g": 0}, directions, lambda t: t["g"] >= 8)
    assert theta == {"f": 64, "g": 8}


def test_a_feature_that_is_zero_on_the_face_still_counts_in_its_ball():
    proof = kc.prove(Generated(402).problem, digits=100)
    assert proof.upper - proof.lower <= Fraction(1, 10**100)


def test_a_newton_step_never_carries_a_multiplier_through_zero():
    problem = {"intervals": {"f": {"lower": 0}}, "balls": {"ball": {"centre": {"g": 0}}}}
    stepped = multipliers._stepped(problem, {"f": 1, "g": 1}, {"f": -3, "g": -3}, {})
    assert stepped == {"f": 0, "g": 0}
