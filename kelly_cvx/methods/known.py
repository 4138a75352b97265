"""The best bets when the law is known (Theorems 1 to 3, and Kelly's rule with cash)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kelly_cvx.dual import backup
from kelly_cvx.errors import ConvergenceError, ModelError
from kelly_cvx.model.base import Array, Quantity, log
from kelly_cvx.model.flow import each, has_margin
from kelly_cvx.model.labelled import as_pandas, floats, has_labels, keys_of
from kelly_cvx.model.law import Law, as_law
from kelly_cvx.model.market import Market
from kelly_cvx.model.strategy import Bet, Strategy
from kelly_cvx.model.table import Table
from kelly_cvx.primal import portfolio


def best_response(market: Market, law: Law | Quantity) -> Strategy:
    """Give the strategy that grows fastest under a known law.

    Where everything is staked, that is the law itself, whatever the odds (Theorem 3).

    Examples
    --------
    >>> tipped = kc.Market(2, signals=2, odds=2, initial=[0.5, 0.5])
    >>> kc.best_response(tipped, lambda x, y: 0.9 if x == y else 0.1).bet(y=1).stakes
    array([0.1, 0.9])
    """
    known = as_law(market, law)
    flow = known._flow
    if market._payoffs is None:
        bets = each(lambda p, log_q: at_odds(p, log_q, market.cash), known._law, flow.log_q)
    else:
        bets = each(
            lambda p, payoffs: _at_payoffs(p, payoffs, market.cash), known._law, flow.payoffs
        )
    return Strategy(flow, each(lambda bet: bet[0], bets), each(lambda bet: bet[1], bets))


def kelly(
    probabilities: Quantity, odds: Quantity = None, *, payoffs: Quantity = None, cash: bool = True
) -> Bet:
    """Give the growth-optimal bet on one event whose probabilities are known.

    Parameters
    ----------
    probabilities : array_like or mapping
        Of outcomes that exclude each other and cover every case. A mapping gives them labels.
    odds : array_like or mapping, optional
        Decimal odds. Give 1 for an outcome that cannot be backed.
    payoffs : Table, optional
        In place of odds: ``kc.table(R, "x asset")``, the return on each unit staked.
    cash : bool, default True
        Whether wealth may be held back.

    Examples
    --------
    >>> kc.kelly({"home": 0.45, "draw": 0.3, "away": 0.25}, [2.5, 3.2, 2.8])
    Bet
      cash  0.869565
      on    stake
      home  0.102174
      draw  0.0282609
      away  0
    """
    market = Market(_outcomes(probabilities, odds, payoffs), odds=odds, payoffs=payoffs, cash=cash)
    try:
        return best_response(market, probabilities).bet()
    except ModelError as error:
        raise ModelError(str(error).replace("law", "probabilities", 1)) from None


def at_odds(law: Array, log_q: Array, cash: bool) -> tuple[Array, Array]:
    """Give Kelly's log stakes and cash in closed form: each payout is max(p / q, cash)."""
    margin = has_margin(log_q) & cash
    if not margin.any():
        return log(law), np.zeros(len(margin))
    worth = np.log(np.maximum(law, 1e-320)) - np.where(log_q > -np.inf, log_q, 0.0)
    worth = np.where(law > 0, worth, -np.inf)
    level, log_share = backup.fill(worth, log_q, 1.0)
    return backup.stakes(worth, log_q, np.where(margin, level - log_share, -np.inf))


def _at_payoffs(law: Array, payoffs: Array, cash: bool) -> tuple[Array, Array]:
    matrices = portfolio.with_cash(payoffs.transpose(1, 0, 2), cash)
    stakes = portfolio.optimise(matrices, log(law.T), 0.0).holdings(law.T > 0, cash)
    if cash:
        no_edge = np.einsum("xs,sxa->sa", law, matrices).max(axis=1) <= 1 + 1e-13
        stakes[no_edge] = np.eye(stakes.shape[1])[-1]
    # No holding grows faster than this one by more than the log of its best asset's return.
    paid = (matrices @ stakes[..., None])[..., 0]
    returns = np.einsum(
        "sx,sxa->sa", np.divide(law.T, paid, out=np.zeros(paid.shape), where=law.T > 0), matrices
    )
    if not returns.max() <= 1 + 1e-8:
        raise ConvergenceError(
            f"the best stakes could be certified only to {returns.max() - 1:.1e}"
        )
    assets = payoffs.shape[2]
    return log(stakes[:, :assets].T), stakes[:, assets:].sum(axis=1)


def _outcomes(probabilities: Quantity, odds: Quantity, payoffs: Quantity) -> Any:
    """Take the labels from whichever argument has some, and else count the probabilities."""
    sources = (odds, probabilities) if isinstance(odds, Mapping) else (probabilities, odds)
    for source in (as_pandas(source, "an argument") for source in sources):
        if has_labels(source):
            return keys_of(source)[0]
    if isinstance(payoffs, Table) and "x" in payoffs.axes and payoffs._keys:
        return payoffs._names("x")
    array = floats(probabilities, "probabilities")
    if array.ndim != 1 or not len(array):
        raise ModelError(
            f"probabilities has shape {array.shape}: give one for every outcome, as in [p, 1 - p]"
        )
    return len(array)
