"""From demonstrations to a reward."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kelly_cvx.ascent.domain import finite_start
from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.dual.passes import Passes
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.inputs.labelled import floats
from kelly_cvx.inputs.quantity import listed
from kelly_cvx.learn.identification import Identification, involved, simplest
from kelly_cvx.learn.likelihood import Choices, Likelihood, log_likelihood
from kelly_cvx.learn.scoring import maximise_likelihood
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.expectations import name_of
from kelly_cvx.model.market import Market, compiled_market
from kelly_cvx.model.reward_model import Reward
from kelly_cvx.model.rewards import read_feature, refuse_bare_vector
from kelly_cvx.model.terms import Expectation, Term
from kelly_cvx.numerics.arrays import Array, read_only
from kelly_cvx.numerics.hessians import FLAT
from kelly_cvx.results.strategy import CompiledStrategy, Strategy

MAX_WEIGHTS = 1500
_NAMED = 5  # directions in a printed result


@dataclass(frozen=True, eq=False, repr=False)
class LearnedReward(Printable):
    """The weights under which some sequences are most likely, made by :func:`learn`.

    Give it to :func:`plan` as the reward of any market with the same labels.

    Attributes
    ----------
    names : tuple
        One for each weight.
    theta : numpy.ndarray
        The weights. One that diverges is infinite. Along an unidentified direction they are
        arbitrary, even if they also diverge.
    standard_errors, covariance : numpy.ndarray
        From the outer product of the scores, taking the dynamics as known. A weight that is
        unidentified or diverges has an infinite standard error, and NaN for its covariances.
    log_likelihood : float
        Of the observed outcomes given their states, in nats, without the penalty.
    choices : int
        The number of rounds that it sums over.
    unidentified : tuple of dict
        Directions that change no policy where the sequences went, each as ``{name: step}``.
    strategy : Strategy
        The policy.
    notes : tuple of str
        What to know before relying on the weights.
    """

    names: tuple[Any, ...]
    theta: Array
    standard_errors: Array
    covariance: Array
    log_likelihood: float
    choices: int
    unidentified: tuple[dict[Any, float], ...]
    strategy: Strategy
    notes: tuple[str, ...]
    compiled: Reward
    """For the package's own use."""

    def score(self, *, xs: Any, ys: Any = None) -> float:
        """Give the log-likelihood of other sequences, in nats, summed over their rounds."""
        strategy = self.strategy.compiled
        counts = Choices.read(strategy.market, xs, ys).counts(strategy.flow)
        return log_likelihood(counts, strategy.bets)

    def _summary(self) -> Summary:
        def row(name: Any, weight: float, error: float) -> tuple[Any, ...]:
            if math.isinf(weight):
                return name, f"runs to {weight:+}", ""
            return (name, "not identified", "") if math.isinf(error) else (name, weight, error)

        each_choice = self.log_likelihood / self.choices
        facts = [
            ("choices", f"{self.choices:,}"),
            ("log-likelihood", f"{self.log_likelihood:.6g} ({each_choice:.4g} a choice)"),
        ]
        rows = map(row, self.names, self.theta.tolist(), self.standard_errors.tolist())
        return Summary(
            "Learned reward", facts, ("feature", "weight", "standard error"), rows, self.notes
        )


def learn(
    market: Market, features: Any, *, xs: Any, ys: Any = None, penalty: float = 0
) -> LearnedReward:
    """Find the reward θ·f under which observed sequences are most likely.

    The policy is that of Theorem 5. The result is a stationary point of the likelihood, checked to
    a millionth of a standard error. The likelihood need not be concave, so another may be higher.

    Parameters
    ----------
    market : Market
        Markov, at any horizon, with everything staked: fair odds, or ``cash=False``.
    features : quantity, or a list or ``{name: ...}`` mapping of them
        As for :meth:`Market.total`, with up to 1,500 components in all. One that reads ``y_next``
        is a number: give a list of them in place of a vector.
    xs, ys : sequence, or sequence of sequences
        The observed outcomes and signals, as labels. Each sequence starts in round 0, and may have
        any length up to the horizon. ``ys`` may go on, in every sequence, to the signal after the
        last outcome.
    penalty : float, default 0
        A ridge: ``penalty / 2`` times the sum of the squared weights is taken off the likelihood.

    Examples
    --------
    >>> coin = kc.Market(["heads", "tails"], horizon=100, odds=2)
    >>> kc.learn(coin, {"heads": lambda x: x == "heads"}, xs=["heads"] * 75 + ["tails"] * 25)
    Learned reward
      choices         100
      log-likelihood  -56.2335 (-0.5623 a choice)
      feature  weight   standard error
      heads    1.09861  0.23094
    """
    compiled, strength = compiled_market(market).certain, floats(penalty, "penalty")
    if strength.ndim or not 0 <= strength < np.inf:
        raise ModelError(f"penalty must be a number of at least 0, not {penalty!r}")
    names, statistics = _named(compiled, features)
    problem = Reward(statistics, np.zeros(len(names))).rows_in(compiled)
    if problem.depends.history:
        raise ModelError(
            "learn needs a Markov market and features: nothing may read ys, xs or xs_prev"
        )
    observed = Choices.read(compiled, xs, ys)
    if not (choices := len(observed.x)):
        raise ModelError("xs holds no choice: every round is in a terminal state")
    scale = problem.features.scale
    ridge = strength / scale**2

    def attempt(flow: Flow) -> tuple[tuple[Flow, Likelihood, Likelihood], bool] | None:
        counts, instance = observed.counts(flow), problem.on(flow.everywhere())
        if instance.kinked:
            raise ModelError(
                "learn needs the bets to be a law, which with a margin and cash, or a payoff "
                "matrix, they are not: give fair odds, or cash=False"
            )
        if not instance.flow.settled(flow.implied):
            return None

        def evaluate(theta: Array) -> Likelihood:
            return Likelihood(Passes(instance, theta), counts)

        start = Likelihood(finite_start(instance, partial(Passes, instance)), counts)
        top = maximise_likelihood(evaluate, start, ridge, choices)
        return (flow, start, top), top.passes.settled

    flow, start, top = compiled.layouts.search(problem.depends, attempt)
    found = Identification.of(start, top, choices, penalised=bool(strength))
    diverges, arbitrary = involved(found.diverging), involved(found.unidentified)
    theta = np.where(
        diverges & ~arbitrary, np.copysign(np.inf, found.diverged(top.theta)), top.theta / scale
    )
    covariance = _covariance(top.outer_product + np.diag(ridge), found.informed) / np.outer(
        scale, scale
    )
    meaningless = diverges | arbitrary
    errors = np.where(meaningless, np.inf, np.sqrt(covariance.diagonal()))
    covariance[meaningless] = covariance[:, meaningless] = np.nan
    unidentified = tuple(_by_name(names, d / scale) for d in simplest(found.unidentified))
    diverging = [name for name, weight in zip(names, diverges) if weight]
    return LearnedReward(
        names,
        read_only(theta),
        read_only(errors),
        read_only(covariance),
        top.value,
        choices,
        unidentified,
        Strategy(market, CompiledStrategy(compiled, flow, top.bets)),
        tuple(_notes(unidentified, diverging, observed.surprises(flow), compiled.process.episodic)),
        Reward(statistics, np.where(diverges, np.inf, top.theta / scale)),
    )


def _named(
    market: CompiledMarket, features: Any
) -> tuple[tuple[Any, ...], tuple[Expectation, ...]]:
    """Give a name for each weight, and each feature as a sum over the rounds."""
    names: list[Any] = []
    statistics = []
    for key, quantity in listed(features):
        if isinstance(quantity, Expectation):
            raise ModelError(
                f"features has the statistic {quantity.name}: give its quantity itself"
            )
        name = name_of(quantity) if key is None else key
        refuse_bare_vector(market, quantity, f"feature {name}")
        values = read_feature(market, quantity, f"feature {name}")
        statistics.append(
            Expectation(market, str(name), (Term(values, None, np.ones(values.width)),))
        )
        if values.components and key is None:
            names += values.components.names
        elif values.last:
            names += [f"{name}[{component}]" for component in statistics[-1].components]
        else:
            names.append(name)
    if len(names) > MAX_WEIGHTS:
        raise TooLargeError(
            f"features has {len(names):,} components, and the limit is {MAX_WEIGHTS:,}"
        )
    if len(set(names)) < len(names):  # as with several lambdas
        names = [f"{name} #{i}" for i, name in enumerate(names)]
    return tuple(names), tuple(statistics)


def _covariance(precision: Array, informed: Array) -> Array:
    """Invert a precision over the directions that the sequences inform."""
    values, vectors = np.linalg.eigh(informed.T @ precision @ informed)
    root = informed @ vectors / np.sqrt(np.maximum(values, FLAT * values.max(initial=1)))
    return np.asarray(root @ root.T)


def _by_name(names: Sequence[Any], direction: Array) -> dict[Any, float]:
    direction = direction / direction[np.argmax(np.abs(direction))]
    return {name: step for name, step in zip(names, direction.tolist()) if step}


def _notes(
    unidentified: Sequence[dict[Any, float]],
    diverging: Sequence[Any],
    surprises: int,
    episodic: bool,
) -> Iterator[str]:
    for direction in unidentified[:_NAMED]:
        steps = listing([f"{step:+.3g} to {name}" for name, step in direction.items()])
        yield f"Not identified: adding {steps} changes no policy where the sequences went."
    if len(unidentified) > _NAMED:
        yield f"There are {len(unidentified) - _NAMED:,} more such directions: see unidentified."
    if unidentified and episodic:
        yield "Nothing is earned in a terminal state: a feature of how it ends must read y_next."
    if diverging:
        yield (
            f"The likelihood rises for ever along {listing(diverging)}, because the sequences "
            "always or never do what it favours. The policy is the limit. A penalty would keep "
            "the weights finite."
        )
    if surprises:
        yield f"{surprises:,} observed moves cannot happen under the market's dynamics."
