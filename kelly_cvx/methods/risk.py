"""Audit some bets against a problem's drawdown limit."""

import numpy as np

from kelly_cvx.books.book import Bets, log_payouts
from kelly_cvx.flow.layers import each
from kelly_cvx.methods.choice import TOL
from kelly_cvx.methods.worst import least_on
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import Problem

_GREATEST_LOG_RISK = 25.0  # one payout with a greater λ log(1 / w) is beyond a linear program


def excess_risk(problem: Problem, instance: Instance, bets: list[Bets]) -> float:
    """Bound E[payout^-λ] - 1 under every allowed law. The limit is met if that is not positive."""
    drawdown = problem.compiled.drawdown
    if drawdown is None:
        return 0.0
    log_risks = [
        np.where(log_p_odds > -np.inf, -drawdown.exponent * paid, 0.0)
        for paid, log_p_odds in zip(log_payouts(instance.book, bets), instance.log_p_odds)
    ]
    if (greatest := max(each(np.max, log_risks))) > _GREATEST_LOG_RISK:
        return np.inf
    unit = float(np.exp(max(greatest, 0.0)))  # the audit's tolerance suits numbers up to one
    safety = [-np.expm1(own) / unit for own in log_risks]
    return -unit * least_on(instance, safety, TOL).certificate.lower
