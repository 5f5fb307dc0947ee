"""Disjoint sets, for kernels that join nodes. Each kernel has its own rule for which root stays."""

from typing import TypeVar

import numpy as np

from tiledseg.algorithms.kernels.jit import inlined

Node = TypeVar("Node", bound=int | np.integer)


@inlined
def find_root(parents: np.ndarray, node: Node) -> Node:
    """Return the root of a node's set, halving the path to it in `parents`."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
