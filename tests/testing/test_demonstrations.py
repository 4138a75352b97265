"""A fit case's demonstrations say exactly what its targets do."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import close

CASES = [
    case
    for horizon in ("finite", "infinite")
    for case in kc.testing.cases("fit", set(kc.testing.SUPPORTS) - {"infeasible"}, horizon)
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_frequencies_counts_and_likelihood_agree(case):
    states, actions = case.demonstrations
    close(np.bincount(states[:, 0], minlength=len(case.initial)) / len(states), case.initial)
    for t, action in enumerate(actions.T):
        moves = np.zeros(case.transitions.shape)
        np.add.at(moves, (states[:, t], action, states[:, t + 1]), 1)
        close(moves, moves.sum(axis=2, keepdims=True) * case.transitions)
    if case.horizon < math.inf:
        features = case.features[states[:, :-1], actions].mean(axis=0)
        close(case.discount ** np.arange(case.horizon) @ features, case.targets)

    def by_likelihood(case):
        options = {"discount": case.discount, "prior": case.prior, "allowed": case.allowed}
        market = kc.Market.from_mdp(case.transitions, case.initial, case.horizon, **options)
        fit = kc.learn(market, kc.table(case.features, "y x k"), xs=actions, ys=states)
        return fit.strategy.to_array()

    if case.discount == 1 or case.horizon == math.inf:
        assert kc.testing.check_case(by_likelihood, case, tol=1e-6)
