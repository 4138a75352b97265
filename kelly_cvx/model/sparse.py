"""``scipy.sparse``, loaded on first use.

It takes longer to import than the rest of the package together, with some versions of NumPy it
loads pytest, and small problems never need it.
"""

import importlib
import sys
from typing import Any


def issparse(value: Any) -> bool:
    """Tell whether a value is a sparse matrix, which it cannot be before SciPy's are loaded."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module("scipy.sparse"), name)
