"""The ways in which solvers go wrong, each as a switch on the two passes."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Variant:
    """One way to run the two passes. The defaults are right, and each other value is a fault."""

    ahead: str = "expected"
    backup: str = "soft"
    extra_rounds: int = 0
    reward_at: str = "this"
    one_policy: str = ""
    discount: str = "values"
    prior: str = "given"
    sign: int = 1
    order: int = 1
    backward_axes: str = "right"
    forward_axes: str = "right"
    tilted: str = ""
    counts: str = "right"
    summed: bool = False
    scale: str = ""

    def __or__(self, other: "Variant") -> "Variant":
        right = vars(Variant())
        return replace(self, **{k: v for k, v in vars(other).items() if v != right[k]})

    @property
    def needs_an_end(self) -> bool:
        """Whether the fault has a meaning only at a finite horizon."""
        by_round = self.discount in ("rewards only", "twice") or self.counts.startswith("one")
        return bool(
            self.extra_rounds or self.one_policy or self.order < 0 or self.tilted or by_round
        )


def _variants(name: str, **choices: tuple[Any, ...]) -> list[tuple[str, Variant]]:
    return [(name, Variant(**{key: value})) for key, values in choices.items() for value in values]


RIGHT = Variant()
CONVENTIONS = {"normalised": Variant(scale="to one"), "summed": Variant(summed=True)}
"""The ways of reporting an occupancy that a solver may declare."""

_TRANSPOSED = ("transposed", "transposed, no prior", "transposed, normalised", "reshaped")
BACKWARD_FAULTS = [
    *_variants("noncausal", ahead=("optimistic", "optimistic, discount inside")),
    *_variants("hard-max", backup=("hard values", "greedy", "greedy on soft values")),
    *_variants("no-entropy", backup=("mean",)),
    *_variants("horizon", extra_rounds=(1, -1)),
    *_variants("reward-timing", reward_at=("next", "next, averaged over actions")),
    *_variants("stationary", one_policy=("first", "last", "mean", "endless")),
    *_variants("discount", discount=("dropped", "rewards too", "rewards only", "twice")),
    *_variants("prior-ignored", prior=("none", "policy only", "values only")),
    *_variants("uniform-prior", prior=("uniform",)),
    *_variants("mask-ignored", prior=("unmasked",)),
    *_variants("sign", sign=(-1,)),
    *_variants("reversed", order=(-1,)),
    *_variants("axes", backward_axes=_TRANSPOSED),
]
_FORWARD_FAULTS = [
    *_variants("horizon", counts=("one more", "one fewer")),
    *_variants("reward-timing", counts=("next",)),
    *_variants("discount", counts=("discount confused",)),
    *_variants("axes", forward_axes=("transposed", "transposed, normalised", "reshaped")),
]
OCCUPANCY_FAULTS = [
    *_FORWARD_FAULTS,
    *(
        ("noncausal", Variant(ahead="optimistic", tilted=part))
        for part in ("moves", "moves, start")
    ),
    *_variants("normalised", scale=("to one", "by 1 - discount")),
    *_variants("count-scale", scale=("times rounds",)),
]
COUNT_FAULTS = [
    *_FORWARD_FAULTS,
    *_variants("count-scale", scale=("to one", "per round", "times rounds")),
    *_variants("sign", scale=("negated",)),
]
