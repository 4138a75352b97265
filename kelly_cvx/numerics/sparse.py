"""``scipy.sparse``, loaded on first use.

It takes longer to import than the rest of the package together, with some versions of NumPy it
loads pytest, and small problems never need it. Type checkers see the real thing.
"""

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scipy.sparse import block_array as block_array
    from scipy.sparse import coo_array as coo_array
    from scipy.sparse import csc_array as csc_array
    from scipy.sparse import csr_array as csr_array
    from scipy.sparse import diags_array as diags_array
    from scipy.sparse import eye_array as eye_array
    from scipy.sparse import hstack as hstack
    from scipy.sparse import vstack as vstack
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("scipy.sparse"), name)


def issparse(value: object) -> bool:
    """Tell whether a value is a sparse matrix, which it cannot be before SciPy's are loaded."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)
