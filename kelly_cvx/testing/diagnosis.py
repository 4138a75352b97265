"""Name a fault by reproducing the wrong output with a faulty variant, or else call it unknown."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.testing.plain import PlainProcess
from kelly_cvx.testing.variants import (
    BACKWARD_FAULTS,
    COUNT_FAULTS,
    OCCUPANCY_FAULTS,
    RIGHT,
    Variant,
)

_CLOSER = 10  # a variant must come this many times nearer the output than the right answer does
_COUNTS_CLOSER = 50  # counts are few numbers, so a variant of them must come nearer still
_SAME_DIGITS = 4  # policies that agree to this many decimals count once as evidence
# A fit this many times too far out, at this cosine, went the wrong way.
_RAN_OFF, _OPPOSED = 2, -0.7
_DIFFERENCE = 1e-6
_FIT: dict[str, Any] = {
    "max_nfev": 40,
    "ftol": 1e-4,
    "gtol": 1e-13,
}  # a variant that matches does so quickly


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
        return cls(
            process, output, np.broadcast_to(counted, output.shape), min(tol, error / _CLOSER)
        )

    def matches(self, predicted: Array, variant: Variant = RIGHT) -> bool:
        """Tell whether a variant's output is this one."""
        miss = np.where(self.counted, np.abs(predicted - self.output), 0.0)
        if variant.extra_rounds < 0 and miss.ndim == 3:
            miss = miss[:-1]  # a pass that is one round short can leave anything in the last
        known = miss[~np.isnan(miss)]
        return known.size > miss.size / 2 and bool(known.max() <= self.allowed)

    def _applicable(self, faults: Iterable[tuple[str, Variant]]) -> list[tuple[str, Variant]]:
        process = self.process
        has_prior = np.ptp(process.log_prior[process.log_prior > -np.inf]) > 0
        return [
            (name, variant)
            for name, variant in faults
            if not (process.infinite and variant.needs_an_end)
            and not (has_prior and variant.prior == "uniform")
        ]

    def at_known_reward(self, theta: Array, reported: Variant | None = None) -> tuple[str, ...]:
        """Diagnose a policy at given multipliers or, if it is ``reported`` so, its occupancy."""
        process = self.process

        def output_of(policy: Array, variant: Variant) -> Array:
            if reported is None:
                return policy
            # Ties then go to the first best action, as argmax has it.
            first = np.isnan(policy) & (np.isnan(policy).cumsum(axis=2) == 1)
            return process.occupancy(
                np.where(np.isnan(policy), first, policy), reported | variant, theta
            )

        def reproduces(variant: Variant) -> bool:
            return self.matches(
                output_of(process.policy(theta[None], variant)[0], variant), variant
            )

        faults = self._applicable(BACKWARD_FAULTS + (OCCUPANCY_FAULTS if reported else []))
        names = _names(_singly(faults), reproduces)
        if reproduces(Variant(sign=0)):
            # The prior is the same in every round, which is then no fault of its own.
            return ("reward-ignored", *(name for name in names if name != "stationary"))
        if not names and process.infinite:
            early: Iterator[Array] = (
                output_of(policy, RIGHT) for policy in process.unconverged(theta)
            )
            if reported is not None:
                sums = process.partial_sums(process.policy(theta[None], RIGHT)[0])
                early = itertools.chain(early, (s / s.sum() if reported.scale else s for s in sums))
            if any(map(self.matches, early)):
                return ("stopped-early",)
        pairs = (((a, b), u | v) for (a, u), (b, v) in itertools.combinations(faults, 2))
        return names or _names(pairs, reproduces) or ("unknown",)

    def at_fitted_reward(self, theta: Array, right: Array, *, right_book: bool) -> tuple[str, ...]:
        """Diagnose a policy at multipliers the solver chose, given the best ones and theirs."""
        process, counted = self.process, self.counted
        pairs = np.concatenate([right, self.output], axis=2)[counted[..., 0]]
        freedom = (np.unique(pairs.round(_SAME_DIGITS), axis=0)[:, : right.shape[2]] > 0).sum(
            axis=1
        ) - 1
        if freedom.sum() <= len(theta):
            # Some multipliers would reproduce any bets here, so only the best ones are evidence.
            return self.at_known_reward(theta)
        fitted = self._fitted(RIGHT, [theta, 0 * theta])
        if not self.matches(process.policy(fitted[None], RIGHT)[0]):

            def reproduces(variant: Variant) -> bool:
                found = theta if "greedy" in variant.backup else self._fitted(variant, [fitted])
                return self.matches(process.policy(found[None], variant)[0], variant)

            faults = self._applicable(fault for fault in BACKWARD_FAULTS if fault[0] != "sign")
            return _names(_singly(faults), reproduces) or ("unknown",)
        return self._wrong_multipliers(theta, fitted) if right_book else ("cash-ignored",)

    def _wrong_multipliers(self, theta: Array, fitted: Array) -> tuple[str, ...]:
        """Explain a sound backward pass by the counts that its multipliers were fitted to."""
        process, active = self.process, theta != 0
        policy, best, prior = process.policy(np.array([fitted, theta, 0 * theta]), RIGHT)
        if theta.any() and self.matches(process.policy(-theta[None], RIGHT)[0]):
            return ("sign",)
        target = process.counts(best, RIGHT)

        def miss(variant: Variant) -> float:
            return float(np.abs(process.counts(policy, variant) - target)[active].max(initial=0))

        allowed = min(miss(RIGHT) / _COUNTS_CLOSER, _CLOSER * self.allowed * process.length)
        faults = _singly(self._applicable(COUNT_FAULTS))
        if active.any() and (names := _names(faults, lambda variant: miss(variant) <= allowed)):
            return names
        # A fit that ran off ends in a greedy policy too, so look at which way it went.
        needed, moved = (
            counts - process.counts(prior, RIGHT)
            for counts in (target, process.counts(policy, RIGHT))
        )
        far = np.abs(fitted).max() > _RAN_OFF * np.abs(theta).max()
        if far and fitted @ needed < _OPPOSED * np.linalg.norm(fitted) * np.linalg.norm(needed):
            return ("sign",)
        greedy = self.matches(process.policy(fitted[None], Variant(backup="greedy"))[0])
        return ("hard-max", "unconverged") if greedy and moved @ needed > 0 else ("unconverged",)

    def _fitted(self, variant: Variant, starts: list[Array]) -> Array:
        """Find the multipliers at which a variant comes nearest the output."""
        from scipy.optimize import least_squares  # slow to import, and most programs never need it

        counted = self.counted.copy()
        counted[self.process.rounds + min(variant.extra_rounds, 0) :] = False

        def misses(thetas: Array) -> Array:
            policies = self.process.policy(thetas, variant)[:, : len(counted)]
            return np.asarray((policies - self.output)[:, counted])

        def miss(theta: Array) -> Array:
            return np.asarray(misses(theta[None])[0])

        def slopes(theta: Array) -> Array:
            nearby = misses(theta + _DIFFERENCE * np.eye(len(theta) + 1, len(theta), -1))
            return np.asarray((nearby[1:] - nearby[0]).T / _DIFFERENCE)

        if not len(starts[0]) or not counted.any():
            return starts[0]
        if not np.isfinite(miss(starts[0])).all():
            return starts[0]
        fits = [least_squares(miss, start, slopes, **_FIT) for start in starts]
        return np.asarray(min(fits, key=lambda fit: fit.cost).x)


def _singly(faults: Iterable[tuple[str, Variant]]) -> Iterator[tuple[tuple[str, ...], Variant]]:
    return (((name,), variant) for name, variant in faults)


def _names(
    faults: Iterable[tuple[tuple[str, ...], Variant]], reproduces: Callable[[Variant], bool]
) -> tuple[str, ...]:
    found: list[str] = []
    for names, variant in faults:
        # A faulty variant may well overflow, or have no fixed point.
        with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
            found += names if reproduces(variant) else ()
    return tuple(dict.fromkeys(found))
