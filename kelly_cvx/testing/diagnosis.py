"""Name a fault by reproducing the wrong output with a faulty variant, or else call it unknown."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from kelly_cvx.flow.layers import Repeated
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.testing.faults import BACKWARD_FAULTS, FORWARD_FAULTS, PlainProcess, Variant

MAX_WORK = 30_000_000
"""The largest rounds * states² * actions * (components + 1) at which variants are tried."""
MAX_ROUNDS = 400
_RIGHT = Variant()


def as_process(problem: CompiledProblem) -> PlainProcess | None:
    """Write a problem out in plain arrays, if it is Markov, has odds and is small enough.

    A discounted infinite horizon is cut where the discount has made the rest negligible.
    """
    market, depends, features = problem.market, problem.depends, problem.features
    process, axes = market.process, market.axes
    if depends.history or not market.offer.kind.closed_form or process.long_run:
        return None
    rounds = (
        axes.horizon if axes.horizon < math.inf else math.ceil(-21 / math.log(process.discount))
    )
    actions = len(axes.outcomes)
    states = len(axes.signals) * (actions if depends.previous else 1)
    if rounds > MAX_ROUNDS or rounds * states**2 * actions * (features.size + 1) > MAX_WORK:
        return None
    flow, identity = market.layouts.exact(depends), np.eye(features.size)
    offsets = np.array([features.centring(flow, row) for row in identity]).reshape(-1, len(flow)).T
    rewards = np.array(features.reward(flow, identity)) + offsets[:, None, None]
    steps = flow.transitions[:1] if len(set(flow.transitions)) == 1 else flow.transitions
    moves = [step.explicit.toarray().reshape(actions, states, states) for step in steps]
    return PlainProcess(
        np.array(
            flow.log_p_odds[:1] if isinstance(flow.log_p_odds, Repeated) else flow.log_p_odds
        ).swapaxes(1, 2),
        rewards.swapaxes(1, 2),
        np.array(moves or [np.full((actions, states, states), 1 / states)]).swapaxes(1, 2),
        flow.initial,
        int(rounds),
        process.discount,
        len(axes.signals),
    )


def malformed(output: Array, sums: Array, tol: float) -> tuple[str, ...]:
    """Name what keeps an output from being a set of distributions at all."""
    if not np.isfinite(output).all() or not sums.all():
        return ("overflow",)
    if (output < -tol).any():
        return ("negative",)
    return ("unnormalised",) if (np.abs(sums - 1) > tol).any() else ()


@dataclass(frozen=True, eq=False)
class Evidence:
    """A wrong output, the entries of it that count, and how closely a variant must match it."""

    process: PlainProcess
    output: Array
    counted: Array
    allowed: float

    @classmethod
    def of(
        cls, process: PlainProcess, output: Array, counted: Array, error: float, tol: float
    ) -> "Evidence":
        """Hold variants to the tolerance, and to coming far closer than the truth does."""
        return cls(process, output, np.broadcast_to(counted, output.shape), min(tol, error / 10))

    def matches(self, predicted: Array, variant: Variant = _RIGHT) -> bool:
        """Tell whether a variant's output is this one."""
        miss = np.abs(predicted[: len(self.output)] - self.output) * self.counted
        if variant.extra_rounds < 0 and len(miss) == self.process.horizon and miss.ndim == 3:
            miss = miss[:-1]  # a pass that is one round short can leave anything in the last
        known = miss[~np.isnan(miss)]
        return known.size > miss.size / 2 and bool(known.max() <= self.allowed)

    def at_known_reward(self, theta: Array, *, forward: bool) -> tuple[str, ...]:
        """Diagnose a policy, or with ``forward`` its mass, for multipliers that were given."""

        def reproduces(variant: Variant) -> bool:
            policy = self.process.policy(theta[None], variant)[0]
            if not forward:
                return self.matches(policy, variant)
            # Ties then go to the first best action, as argmax has it.
            first = np.isnan(policy) & (np.isnan(policy).cumsum(axis=2) == 1)
            visits = self.process.visits(np.where(np.isnan(policy), first, policy), variant)
            if self.output.ndim == 1:
                visits = self.process.discount ** np.arange(len(visits)) @ visits
            return self.matches(visits)

        faults = BACKWARD_FAULTS + FORWARD_FAULTS * forward
        names = _names((((name,), variant) for name, variant in faults), reproduces)
        if reproduces(Variant(sign=0)):
            # The prior is the same in every round, which is then no fault of its own.
            return ("reward-ignored", *(name for name in names if name != "stationary"))
        pairs = (((a, b), u | v) for (a, u), (b, v) in itertools.combinations(faults, 2))
        return names or _names(pairs, reproduces) or ("unknown",)

    def at_fitted_reward(self, theta: Array, right: Array, *, right_book: bool) -> tuple[str, ...]:
        """Diagnose a policy at multipliers the solver chose, given the best ones and theirs."""
        process, counted = self.process, self.counted
        rows = np.concatenate([right, self.output], axis=2)[counted[..., 0]]
        freedom = (np.unique(rows.round(4), axis=0)[:, : right.shape[2]] > 0).sum(axis=1) - 1
        if freedom.sum() <= len(theta):
            # Some multipliers would reproduce any bets here, so only the best ones are evidence.
            return self.at_known_reward(theta, forward=False)
        fitted = self._fitted(_RIGHT, [theta, 0 * theta])
        if not self.matches(process.policy(fitted[None], _RIGHT)[0]):

            def reproduces(variant: Variant) -> bool:
                found = theta if "greedy" in variant.backup else self._fitted(variant, [fitted])
                return self.matches(process.policy(found[None], variant)[0], variant)

            faults = (((name,), variant) for name, variant in BACKWARD_FAULTS if name != "sign")
            return _names(faults, reproduces) or ("unknown",)
        return self._wrong_multipliers(theta, fitted) if right_book else ("cash-ignored",)

    def _wrong_multipliers(self, theta: Array, fitted: Array) -> tuple[str, ...]:
        """Explain a sound backward pass by the counts that its multipliers were fitted to."""
        process, active = self.process, theta != 0
        policy, best, prior = process.policy(np.array([fitted, theta, 0 * theta]), _RIGHT)
        if theta.any() and self.matches(process.policy(-theta[None], _RIGHT)[0]):
            return ("sign",)
        target = process.counts(best, _RIGHT)

        def miss(variant: Variant) -> float:
            return float(np.abs(process.counts(policy, variant) - target)[active].max(initial=0))

        allowed = min(miss(_RIGHT) / 50, 10 * self.allowed * process.horizon)
        faults = (((name,), variant) for name, variant in FORWARD_FAULTS)
        if active.any() and (names := _names(faults, lambda variant: miss(variant) <= allowed)):
            return names
        # A fit that ran off ends in a greedy policy too, so look at which way it went.
        needed, moved = (
            counts - process.counts(prior, _RIGHT)
            for counts in (target, process.counts(policy, _RIGHT))
        )
        if np.abs(fitted).max() > 2 * np.abs(
            theta
        ).max() and fitted @ needed < -0.7 * np.linalg.norm(fitted) * np.linalg.norm(needed):
            return ("sign",)
        greedy = self.matches(process.policy(fitted[None], Variant(backup="greedy"))[0])
        return ("hard-max", "unconverged") if greedy and moved @ needed > 0 else ("unconverged",)

    def _fitted(self, variant: Variant, starts: list[Array]) -> Array:
        """Find the multipliers at which a variant comes nearest the output."""
        from scipy.optimize import least_squares  # slow to import, and most programs never need it

        counted = self.counted.copy()
        counted[self.process.horizon + min(variant.extra_rounds, 0) :] = False

        def misses(thetas: Array) -> Array:
            policies = self.process.policy(thetas, variant)[:, : len(counted)]
            return np.asarray((policies - self.output)[:, counted])

        def miss(theta: Array) -> Array:
            return np.asarray(misses(theta[None])[0])

        def slopes(theta: Array) -> Array:
            nearby = misses(theta + 1e-6 * np.eye(len(theta) + 1, len(theta), -1))
            return np.asarray((nearby[1:] - nearby[0]).T / 1e-6)

        if not len(starts[0]) or not counted.any():
            return starts[0]
        fits = [
            least_squares(
                miss,
                start,
                slopes,
                max_nfev=40,
                ftol=1e-4,
                gtol=1e-13,
            )
            for start in starts
        ]
        return np.asarray(min(fits, key=lambda fit: fit.cost).x)


def _names(
    faults: Iterable[tuple[tuple[str, ...], Variant]], reproduces: Callable[[Variant], bool]
) -> tuple[str, ...]:
    with np.errstate(all="ignore"):  # a faulty variant may well overflow
        found = [name for names, variant in faults if reproduces(variant) for name in names]
    return tuple(dict.fromkeys(found))
