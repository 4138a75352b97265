"""Odds formats, and removing the margin."""

import numpy as np
import pandas as pd
import pytest

import kelly_cvx as kc
from tests.support import close


@pytest.mark.parametrize(
    ("values", "odds_format", "decimal"),
    [
        ([2.5, " 1.80 "], "decimal", [2.5, 1.8]),
        (["5/2", "1 / 4", "Evens", "7-2", "2 to 1", 3], "fractional", [3.5, 1.25, 2, 4.5, 3, 4]),
        (["5/2F", "2/1 JF", "EvensF", "1½", "2½/1"], "fractional", [3.5, 3, 2, 2.5, 3.5]),
        (np.float32([2.1]), "decimal", [2.1]),
        (["+150", -200, "−110", "EVEN"], "american", [2.5, 1.5, 21 / 11, 2]),
        ([0.25, "0.8"], "price", [4, 1.25]),
    ],
)
def test_formats(values, odds_format, decimal):
    close(kc.decimal_odds(values, odds_format), decimal)


def test_commission_and_labels():
    assert kc.decimal_odds(2, "decimal", commission=0.05) == 1.95
    assert kc.decimal_odds({"a": "3/1"}, "fractional") == {"a": 4}
    assert kc.decimal_odds(pd.Series({"a": 100}), "american").to_dict() == {"a": 2}


@pytest.mark.parametrize(
    ("value", "odds_format"),
    [
        ("2,50", "decimal"),
        (0.5, "decimal"),
        ("5/2", "decimal"),
        (np.nan, "decimal"),
        (True, "decimal"),
        (50, "american"),
        (55, "price"),
        ("5/0", "fractional"),
        ("-2/1", "fractional"),
    ],
)
def test_a_bad_price_is_named(value, odds_format):
    with pytest.raises(kc.ModelError, match=r"values\[0\] is"):
        kc.decimal_odds([value], odds_format)


def test_implied_probabilities():
    odds = np.array([2.6, 2.4, 4.3])
    close(kc.implied_probabilities(odds), 1 / odds / (1 / odds).sum())
    close(kc.implied_probabilities([odds, odds], "shin"), [[0.37299, 0.40478, 0.22223]] * 2, 1e-5)
    power = kc.implied_probabilities(odds, "power")
    close([power.sum(), np.ptp(np.log(power) / np.log(odds))], [1, 0])
    for method in ("power", "shin"):
        close(kc.implied_probabilities([4, 4 / 3], method), [0.25, 0.75])
    with pytest.raises(kc.ModelError, match="arbitrage"):
        kc.implied_probabilities([2.1, 2.1], "shin")


def test_a_book_with_two_winners():
    odds = [1.25, 1.6, 2.2, 3.2]
    close(kc.implied_probabilities(odds, winners=2), [0.7299, 0.5702, 0.4147, 0.2851], 5e-5)
    power = kc.implied_probabilities(odds, "power", winners=2)
    close([power.sum(), np.ptp(np.log(power) / np.log(odds))], [2, 0])
    close(kc.implied_probabilities([20.5] * 40), 1 / 40)  # a large field can have such a margin
    for arguments, winners, message in [
        ([odds], 1, "give winners="),
        ([[4, 4, 4, 4]], 2, "no book with 2"),
        ([odds], 4, "from 1 to 3"),
        ([odds, "shin"], 2, "one winner"),
        ([[1.01, 3, 4]], 2, "method='power'"),
    ]:
        with pytest.raises(kc.ModelError, match=message):
            kc.implied_probabilities(*arguments, winners=winners)


def test_a_frame_keeps_its_gaps():
    odds = kc.decimal_odds(pd.DataFrame({"a": ["4/5", None], "b": ["4/5", "2/1"]}), "fractional")
    np.testing.assert_allclose(kc.implied_probabilities(odds, "shin"), [[0.5, 0.5], [np.nan] * 2])
    with pytest.raises(kc.ModelError, match="dates"):
        kc.decimal_odds(np.array(["2024-02-05"], "datetime64[ns]"), "fractional")
