"""A tabulated problem as floating-point arrays, which guide the search for exact witnesses."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import splu

from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import Sparse, picking
from kelly_cvx.proof.verify import Tree, rows_of


class Floats:
    """The cells of all the nodes, in one vector.

    Attributes
    ----------
    cells : list of (str, str)
        The node and the outcome of each.
    rows : dict
        The column of each constrained feature.
    features : numpy.ndarray, shape (cells, rows)
    ahead : sparse matrix, shape (cells, nodes)
        The discounted law of the next node.
    """

    def __init__(self, problem: Tree) -> None:
        nodes = {node: s for s, node in enumerate(problem["nodes"])}
        self.rows = {row: k for k, row in enumerate(rows_of(problem))}
        self.cells = [(node, x) for node, cells in problem["nodes"].items() for x in cells]
        self.node_of = np.array([nodes[node] for node, _ in self.cells])
        listed = [problem["nodes"][node][x] for node, x in self.cells]
        self.features = _matrix([cell["features"] for cell in listed], self.rows).toarray()
        self.ahead = float(problem["discount"]) * _matrix([cell["next"] for cell in listed], nodes)
        self._initial = _matrix([problem["initial"]], nodes).toarray()[0]
        self._owner = picking(self.node_of, len(nodes)).T.tocsr()

    def flat(self, by_node: Tree) -> Array:
        """Put a number for each node and outcome into the vector."""
        return np.array([float(by_node[node][x]) for node, x in self.cells])

    def nested(self, numbers: Array) -> Tree:
        """Undo ``flat``."""
        by_node: Tree = {}
        for (node, x), number in zip(self.cells, numbers.tolist(), strict=True):
            by_node.setdefault(node, {})[x] = number
        return by_node

    def node_sums(self, numbers: Array) -> Array:
        """Give each cell the sum over its node."""
        return np.asarray((self._owner @ numbers)[self.node_of])

    def mass(self, law: Array) -> Array:
        """Give each cell's discounted probability under a law."""
        visits = self._factored(law).solve(self._initial, trans="T")
        return np.asarray(law * visits[self.node_of])

    def Q_and_V(self, law: Array, rewards: Array) -> tuple[Array, Array]:
        """Give, in each cell, its own value and its node's under a law, for columns of rewards."""
        V = self._factored(law).solve(self._owner @ (law[:, None] * rewards))
        return rewards + self.ahead @ V, V[self.node_of]

    def _factored(self, law: Array) -> Any:
        """Factor I - γP. It is triangular, so without pivoting nothing is ever subtracted."""
        chain = self._owner @ sparse.diags_array(law) @ self.ahead
        system = sparse.csc_array(sparse.eye_array(chain.shape[0]) - chain)
        return splu(system, permc_spec="NATURAL", diag_pivot_thresh=0.0)


def _matrix(vectors: list[Tree], columns: dict[str, int]) -> Sparse:
    entries = [float(value) for vector in vectors for value in vector.values()]
    indices = [columns[name] for vector in vectors for name in vector]
    starts = np.cumsum([0, *map(len, vectors)])
    return sparse.csr_array((entries, indices, starts), (len(vectors), len(columns)), dtype=float)
