"""Disjoint sets, for kernels that join nodes. Each kernel has its own rule for which root stays."""

from typing import Any

import numpy as np

from tiledseg.algorithms.kernels.jit import inlined


@inlined
def find_root(parents: np.ndarray, node: Any) -> Any:
    """Return the root of a node's set, halving the path to it in `parents`."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
