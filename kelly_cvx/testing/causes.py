"""The faults that a diagnosis can name."""

from types import MappingProxyType

CAUSES = MappingProxyType(
    {
        "noncausal": (
            "The backup takes log E exp(V) where E[V] belongs, as if the bettor could choose the "
            "next state. Textbook forward-backward MaxEnt does so, and tilts the dynamics too."
        ),
        "hard-max": "A maximum over actions stands where the log-sum-exp belongs.",
        "no-entropy": (
            "V is the mean of Q under the softmax policy, which leaves out the entropy that the "
            "log-sum-exp adds."
        ),
        "horizon": (
            "A pass runs one round too many or too few; T actions visit T rewarded states, not T "
            "+ 1."
        ),
        "reward-timing": (
            "The reward is read at the next state, not this one; with state-only rewards that "
            "equals one round too many."
        ),
        "stationary": (
            "One policy serves all rounds, though the right one changes as the end nears."
        ),
        "reversed": "The rounds come last first, as the backward pass produced them.",
        "reward-ignored": "The output is that of the prior alone, as if every reward were zero.",
        "discount": (
            "The discount is dropped or misplaced: it multiplies E[V] alone, and weighs round t "
            "of the counts by discount**t."
        ),
        "prior-ignored": (
            "The backup leaves out the prior (1/odds). Even a uniform one matters where states "
            "have different numbers of actions, or episodes end."
        ),
        "uniform-prior": (
            "The backup has a uniform prior where there is none, so a step no longer earns the "
            "log of its number of actions. A terminal state that keeps every action does the same."
        ),
        "mask-ignored": "Actions that are not allowed get probability.",
        "cash-ignored": (
            "Everything is staked, as in the paper, though the book has a margin and cash is "
            "allowed."
        ),
        "over-limit": (
            "The stakes break the market's max_stake, min_stake or leverage, or the problem's "
            "drawdown limit, or can lose more than everything."
        ),
        "unguarded": (
            "The payouts are right where the worst-case law has mass, but another allowed law "
            "exploits them elsewhere: a best reply to that one law is not enough."
        ),
        "sign": "The reward is taken for a cost, or the fit steps the wrong way.",
        "axes": "The transitions are transposed: transitions[s, a, s'] goes from s to s'.",
        "count-scale": "A mean over the rounds stands where their sum belongs, or the reverse.",
        "normalised": (
            "The occupancy is scaled to sum to one, by 1 - discount or by the horizon. If that is "
            "meant, declare conventions=['normalised']."
        ),
        "summed": (
            "The occupancy is summed over the rounds. If that is meant, declare "
            "conventions=['summed']."
        ),
        "stopped-early": (
            "The iteration is right but has not converged: allow more steps, or a finer tolerance."
        ),
        "overflow": (
            "Values leave the range of the arithmetic, usually because exp is taken without first "
            "subtracting the maximum, or because they are clipped."
        ),
        "unconverged": (
            "The backward pass is right but its multipliers are not the best: the fit stopped "
            "early, is regularised, or matches counts from a wrong forward pass."
        ),
        "negative": (
            "Some entries are below zero, usually because logarithms or advantages were returned."
        ),
        "unnormalised": (
            "Some rows do not sum to one, usually because the wrong axis was normalised."
        ),
        "shape": "The output does not have the shape that the task asks for.",
        "exception": "The solver raised an exception.",
        "infeasible": "The solver returned a policy for targets that no policy can meet.",
        "not-tried": (
            "The answer is wrong, and the known faults were not tried: that needs a small Markov "
            "problem with odds, a finite horizon or a discount, and bets that hold no cash."
        ),
        "unknown": "The answer is wrong, and matches no known fault.",
    }
)
"""For each name in a diagnosis, a sentence on its usual cause."""
