"""Maximise the penalised likelihood by Fisher scoring, damped as Levenberg and Marquardt do.

Fisher's information is the curvature only if the model is true. So near the top it is corrected by
the last few steps, as in BFGS, which keeps the convergence fast on real data.
"""

from collections import deque
from collections.abc import Callable
from functools import reduce

import numpy as np

from kelly_cvx.errors import ConvergenceError
from kelly_cvx.learn.likelihood import Likelihood
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.hessians import Spectrum
from kelly_cvx.progress import Progress

_MAX_STEPS = 500
_STATIONARY = 1e-12  # twice the log-likelihood that is left: the square of 1e-6 standard errors
_NO_GRADIENT = 1e-6  # a choice: directions without information must have no slope either
_NEAR = 1.0  # what is left, below which the curvature hardly changes from step to step
_MEMORY = 8
_FIRST_DAMPING = 1e-3  # a choice
_LESS_DAMPING, _MORE_DAMPING = 0.1, 8.0
_LEAST_DAMPING = 1e-14  # a choice: the level to which damping returns when a step fails
_SUFFICIENT_GAIN = 0.1  # of what the model promised
_NOISE = 1e-12  # the rounding of one choice's log probability, generously


def solve_where_informed(information: Array, gradient: Array, choices: int) -> Array:
    """Apply the pseudo-inverse of an information matrix."""
    spectrum = Spectrum.of(information, np.full(len(gradient), choices))
    scale, values, vectors = spectrum
    kept = vectors[:, values > spectrum.floor]
    return np.asarray(
        kept @ (kept.T @ (gradient / scale) / values[values > spectrum.floor]) / scale
    )


def maximise_likelihood(
    evaluate: Callable[[Array], Likelihood], here: Likelihood, ridge: Array, choices: int
) -> Likelihood:
    """Climb log L - Σ ridge θ² / 2 to a stationary point, or raise."""

    def gradient_at(point: Likelihood) -> Array:
        return np.asarray(point.gradient - ridge * point.theta)

    damping = _FIRST_DAMPING * choices
    secants: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
    with Progress("learn", "step") as progress:
        for _ in range(_MAX_STEPS):
            gradient, information = gradient_at(here), here.information + np.diag(ridge)
            left = gradient @ solve_where_informed(information, gradient, choices)
            if left <= _STATIONARY and np.abs(gradient).max() <= _NO_GRADIENT * choices:
                return here
            curvature = reduce(_corrected, secants, information)
            step = solve_where_informed(curvature + damping * np.eye(len(ridge)), gradient, choices)
            trial = evaluate(here.theta + step)
            promised = gradient @ step - step @ curvature @ step / 2
            gained = trial.value - here.value - ridge @ (step * (here.theta + step / 2))
            noise = _NOISE * choices * (1 + np.abs(here.theta).max())
            if promised < noise and abs(gained) < noise:
                # Below the value's rounding, the slopes at both ends measure the gain.
                gained = step @ (gradient + gradient_at(trial)) / 2
            if gained > _SUFFICIENT_GAIN * promised:
                if left < _NEAR:
                    secants.append((step, gradient - gradient_at(trial)))
                here, damping = trial, damping * _LESS_DAMPING
            else:
                along = step @ curvature @ step / max(step @ step, TINY)
                damping = max(_MORE_DAMPING * damping, along, _LEAST_DAMPING)
                secants.clear()
            progress.advance(remark=f"log-likelihood {here.value:.6g}")
    raise ConvergenceError(
        f"the likelihood was still rising after {_MAX_STEPS} steps, by about {left / 2:.1e}. The "
        "sequences may say too little about some weights: raise the penalty. If they are episodes, "
        "some of them must end"
    )


def _corrected(curvature: Array, secant: tuple[Array, Array]) -> Array:
    """Make the curvature agree with how the gradient answered a step."""
    step, response = secant
    predicted = curvature @ step
    if min(step @ response, step @ predicted) <= 0:
        return curvature
    observed = np.outer(response, response) / (step @ response)
    return np.asarray(curvature + observed - np.outer(predicted, predicted) / (step @ predicted))
