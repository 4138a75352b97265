"""The best bets when the law is known (Theorems 1 to 3, and Kelly's rule with cash)."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from kelly_cvx.audit.allowed import require_affordable
from kelly_cvx.books.drawdown import Drawdown
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.layers import each
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.labelled import as_pandas, floats, has_labels, keys_of
from kelly_cvx.inputs.table import Table
from kelly_cvx.model.laws import read_law
from kelly_cvx.model.market import Market, compiled_market
from kelly_cvx.results.bet import Bet
from kelly_cvx.results.law import Law
from kelly_cvx.results.strategy import CompiledStrategy, Strategy


def best_response(
    market: Market, law: Law | Quantity, *, drawdown: tuple[float, float] | None = None
) -> Strategy:
    """Give the strategy that grows fastest under a known law.

    Where everything is staked, that is the law itself, whatever the odds (Theorem 3). With
    ``drawdown=(level, chance)``, wealth ever falls below ``level`` times its start with at most
    that chance, however many rounds are played.

    Examples
    --------
    >>> tipped = kc.Market(2, signals=2, odds=2, initial=[0.5, 0.5])
    >>> kc.best_response(tipped, lambda x, y: 0.9 if x == y else 0.1).bet(y=1).stakes
    array([0.1, 0.9])
    """
    known = read_law(compiled_market(market), law)
    compiled, flow, cautious = known.market, known.flow, None
    if drawdown is None:
        bets = each(lambda book, p: book.kelly(p), compiled.book(flow), known.chances)
    else:
        books = compiled.offer.limited(flow, flow.log_p_odds)
        found = each(Drawdown.read(drawdown).kelly, books, known.chances)
        bets, cautious = (each(itemgetter(i), found) for i in (0, 1))
    require_affordable(compiled.offer, compiled.book(flow), bets)
    return Strategy(market, CompiledStrategy(compiled, flow, bets, cautious=cautious))


def kelly(
    probabilities: Quantity,
    odds: Quantity = None,
    *,
    payoffs: Quantity = None,
    cash: bool = True,
    max_stake: Any = None,
    min_stake: Any = None,
    leverage: float = 1.0,
    drawdown: tuple[float, float] | None = None,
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
    max_stake, min_stake, leverage : optional
        Limits on the stakes, as for :class:`Market`. The bet's ``binding`` names those it reaches.
    drawdown : (level, chance), optional
        If this bet is made again and again, wealth ever falls below ``level`` times its start with
        at most that chance.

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
    limits = {"max_stake": max_stake, "min_stake": min_stake, "leverage": leverage}
    outcomes = outcomes_of(probabilities, odds, payoffs)
    market = Market(outcomes, odds=odds, payoffs=payoffs, cash=cash, **limits)
    try:
        return best_response(market, probabilities, drawdown=drawdown).bet()
    except ModelError as error:
        raise ModelError(str(error).replace("law", "probabilities", 1)) from None


def outcomes_of(probabilities: Quantity, odds: Quantity, payoffs: Quantity) -> Any:
    """Take the labels from whichever argument has some, and else count the probabilities."""
    sources = (odds, probabilities) if isinstance(odds, Mapping) else (probabilities, odds)
    for source in (as_pandas(source, "an argument") for source in sources):
        if has_labels(source):
            return keys_of(source)[0]
    if (
        isinstance(payoffs, Table)
        and "x" in payoffs.axes
        and payoffs.numbers
        and payoffs.numbers.keys
    ):
        return payoffs.labels_along("x")
    array = floats(probabilities, "probabilities")
    if array.ndim != 1 or not len(array):
        raise ModelError(
            f"probabilities has shape {array.shape}: give one for every outcome, as in [p, 1 - p]"
        )
    return len(array)
