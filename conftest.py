"""The names that docstring examples take for granted."""

import math

import numpy as np
import pytest

import kelly_cvx as kc


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(kc=kc, np=np, math=math)
