"""Each planted fault is caught and named, and a correct solver passes."""

from dataclasses import replace

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.testing.cases import SUPPORTS, TASKS, get_case
from kelly_cvx.testing.suite import check_case, check_solver
from tests.support import first
from tests.testing.planted import backward, solver

NEEDS = {
    "noncausal": (),
    "hard-max": (),
    "no-entropy": (),
    "horizon": ("action_rewards",),
    "reward-timing": ("action_rewards",),
    "stationary": (),
    "discount": ("discount",),
    "prior-ignored": ("prior",),
    "mask-ignored": ("mask",),
    "sign": (),
    "axes": (),
    "reversed": (),
    "unknown": (),
}


@pytest.mark.parametrize("dtype", first(1, [np.float32, np.float64]))
@pytest.mark.parametrize("task", TASKS)
def test_a_correct_solver_passes_everything(task, dtype):
    report = check_solver(solver(dtype=dtype), task, supports=SUPPORTS)
    assert report.ok, report
    assert report.diagnosis == ()


@pytest.mark.parametrize("task", first(1, TASKS))
@pytest.mark.parametrize("fault", NEEDS)
def test_a_planted_fault_is_named(fault, task):
    report = check_solver(solver(fault), task, supports=NEEDS[fault])
    assert report.diagnosis == (fault,), report


@pytest.mark.parametrize(
    ("fault", "task"),
    [
        ("overflow", "policy"),
        ("overflow", "occupancy"),
        ("count-scale", "fit"),
        ("unconverged", "fit"),
    ],
)
def test_a_fault_of_one_task_is_named(fault, task):
    report = check_solver(solver(fault), task)
    assert report.diagnosis == (fault,), report


def test_faults_that_state_rewards_cannot_tell_apart_are_both_named():
    assert check_solver(solver("horizon")).diagnosis == ("horizon", "reward-timing")


def test_degenerate_outputs_get_no_accidental_name():
    assert check_solver(solver("clipped")).diagnosis == ("overflow",)
    assert check_solver(lambda case: case.prior).diagnosis == ("reward-ignored",)


def test_two_faults_at_once():
    assert check_solver(lambda case: solver("noncausal")(case)[0]).diagnosis == (
        "noncausal",
        "stationary",
    )


def test_a_greedy_policy():
    def greedy(case):
        return np.eye(len(case.prior[0]))[solver("hard-max")(case).argmax(axis=2)]

    assert check_solver(greedy).diagnosis == ("hard-max",)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda policy: 1 / 0, "exception"),
        (lambda policy: None, "shape"),
        (lambda policy: "policy", "shape"),
        (lambda policy: policy.transpose(1, 0, 2), "shape"),
        (lambda policy: policy[1:], "horizon"),
        (lambda policy: 2 * policy, "unnormalised"),
        (np.log, "negative"),
    ],
)
def test_malformed_output_is_a_finding(spoil, fault):
    assert check_solver(lambda case: spoil(solver()(case))).diagnosis == (fault,)


def test_an_answer_to_infeasible_targets_is_a_finding():
    assert check_case(lambda case: case.prior, get_case("infeasible", "fit")).diagnosis == (
        "infeasible",
    )


def test_the_smallest_failing_case_can_be_pasted():
    line = str(check_solver(solver("sign"))).splitlines()[1].split("smallest")[1].strip()
    names = {"kc": kc}
    exec(line, names)
    assert check_case(solver("sign"), names["case"]).diagnosis == ("sign",)


def test_a_solver_may_scribble_on_its_case():
    def untidy(case):
        policy = backward(case, case.reward)
        case.transitions[:] = 0
        return policy

    assert check_solver(untidy).ok
    assert check_solver(untidy).ok


def test_default_cases_use_only_what_every_solver_has():
    for case in kc.testing.cases():
        assert len({*case.reward.shape, case.horizon}) == 3
        assert np.ptp(case.reward, axis=1).max() == np.ptp(case.prior) == 0
        assert case.allowed.all()
        assert case.discount == 1
    with pytest.raises(kc.ModelError, match="choose from"):
        kc.testing.cases(supports=["priors"])


def test_expected_answers_never_come_from_the_dual(monkeypatch):
    monkeypatch.setattr("kelly_cvx.dual.passes.Passes.__init__", None)
    for task in TASKS:
        assert kc.testing.suite.solved.__wrapped__("small", task).policy.shape == (4, 3, 2)


@kc.testing.parametrize_with_cases(solver(), "occupancy", supports=["discount"])
def test_as_pytest_items(check):
    assert check() is None


def test_a_pytest_item_fails_with_the_diagnosis():
    item = kc.testing.parametrize_with_cases(solver("sign")).args[1][0]
    with pytest.raises(AssertionError, match="sign: "):
        item.values[0]()


def test_every_case_rebuilds_from_its_own_arrays():
    for horizon in ("finite", "infinite"):
        for case in kc.testing.cases("policy", SUPPORTS, horizon):
            options = {
                "discount": case.discount,
                "allowed": case.allowed,
                "terminal": case.terminal,
            }
            given_prior = np.ptp(case.prior) > 0
            for prior in [case.prior] if given_prior else [case.prior, None]:
                market = kc.Market.from_mdp(
                    case.transitions, case.initial, case.horizon, prior=prior, **options
                )
                policy = kc.plan(market, kc.table(case.reward, "y x")).strategy.to_array()
                assert check_case(lambda _, policy=policy: policy, case, tol=1e-9)


def test_a_solver_may_skip_cases_but_not_all():
    def only_small(case):
        if len(case.initial) > 4:
            raise NotImplementedError("too many states")
        return solver()(case)

    def nothing(case):
        raise NotImplementedError

    report = check_solver(only_small)
    assert report.ok
    assert len(report.skipped) == 4
    assert "skipped" in str(report)
    report = check_solver(nothing, "fit", supports="infeasible")
    assert not report.ok
    assert not report.failures
    assert "NOT CHECKED" in str(report)
    with pytest.raises(pytest.skip.Exception):
        kc.testing.parametrize_with_cases(nothing).args[1][0].values[0]()


def test_the_summary_keeps_what_single_cases_establish():
    def hard_then_lost(case):
        return solver("hard-max" if case.name in ("weak", "short") else "unknown")(case)

    assert check_solver(hard_then_lost).diagnosis == ("unknown", "hard-max")


@pytest.mark.parametrize(
    ("report", "conventions"),
    [
        (lambda mass, weights: mass / len(mass), ("normalised",)),
        (lambda mass, weights: weights @ mass, ("summed",)),
        (lambda mass, weights: weights @ mass / weights.sum(), ("normalised", "summed")),
    ],
)
def test_a_convention_is_accepted_if_declared_and_named_if_not(report, conventions):
    def reporting(fault=None):
        return lambda c: report(solver(fault)(c), c.discount ** np.arange(c.horizon))

    options = {"task": "occupancy", "supports": ["discount", "terminal"]}
    assert check_solver(reporting(), conventions=conventions, **options).ok
    assert check_solver(reporting(), **options).diagnosis == conventions
    assert check_solver(reporting("sign"), conventions=conventions, **options).diagnosis == (
        "sign",
    )


@pytest.mark.parametrize("tilted_start", [True, False])
def test_the_marginals_of_forward_backward_maxent(tilted_start):
    def marginals(case):
        step = np.exp(case.reward[:, :1] - case.reward.max()) * case.transitions.sum(axis=1)
        ahead = [step.sum(axis=1)]
        for _ in range(case.horizon - 1):
            ahead.insert(0, step @ ahead[0])
        behind = [case.initial / (1 if tilted_start else ahead[0])]
        for _ in range(case.horizon - 1):
            behind.append(behind[-1] @ step)
        joint = np.array(behind) * ahead
        return joint / joint.sum(axis=1, keepdims=True)

    assert check_solver(marginals, "occupancy").diagnosis == ("noncausal",)


def test_a_uniform_prior_for_none_and_the_reverse():
    def with_prior(make):
        return lambda case: backward(replace(case, prior=make(case)), case.reward)

    uniform = with_prior(lambda case: case.allowed / case.allowed.sum(axis=1, keepdims=True))
    assert check_solver(uniform, supports=["terminal", "mask"]).diagnosis == ("uniform-prior",)
    none = with_prior(lambda case: 1.0 * case.allowed)
    assert check_solver(none, supports=["terminal", "mask"]).ok
    assert check_case(none, get_case("uniform_prior")).diagnosis == ("prior-ignored",)
    assert check_case(uniform, get_case("uniform_prior")).ok


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("filling", [0, 1 / 3, np.nan])
def test_what_a_solver_does_in_a_terminal_state_is_no_error(task, filling):
    def careless(case):
        output = solver()(case)
        output[:, case.terminal] = filling
        return output

    assert check_solver(careless, task, supports="terminal").ok
