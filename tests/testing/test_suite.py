"""Each planted fault is caught and named, and a correct solver passes."""

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.testing.cases import SUPPORTS, TASKS, get_case
from kelly_cvx.testing.suite import check_case, check_solver
from tests.testing.planted import backward, solver

NEEDS = {
    "noncausal": (),
    "hard-max": (),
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


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("task", TASKS)
def test_a_correct_solver_passes_everything(task, dtype):
    report = check_solver(solver(dtype=dtype), task, supports=SUPPORTS)
    assert report.ok, report
    assert report.diagnosis == ()


@pytest.mark.parametrize("task", TASKS)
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
