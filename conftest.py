"""What the test processes share, and the names that docstring examples take for granted."""

import gc
import math
import os

import numpy as np
import pytest

import kelly_cvx as kc


def pytest_configure():
    """Keep the workers' BLAS threads from competing."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_finish():
    """Spare the garbage collector all that was imported."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(kc=kc, np=np, math=math)
