"""Kruskal's algorithm, in the forms that let minimax distances and seeded forests be tiled.

Weights are uint16. An edge's key is its weight followed by its global id, so edges are in one
total order however the image is cut, and the minimum spanning forest is unique.
"""

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.kernels.union_find import find_root

FREE = -1
"""The terminal number of a node that is not one."""

UNREACHED = np.iinfo(np.uint16).max
"""A distance beyond every weight; as a weight, no edge."""

ID_BITS = 48


@kernel
def order_by_weight(weights: np.ndarray) -> np.ndarray:
    """Return the stable order of the weights under `UNREACHED`, by counting."""
    starts = np.zeros(UNREACHED + 2, np.uint32)
    for i in range(len(weights)):
        starts[np.uint32(weights[i]) + 1] += 1
    for weight in range(UNREACHED + 1):
        starts[weight + 1] += starts[weight]
    count = starts[UNREACHED]
    order = np.empty(len(weights), np.uint32)
    for i in range(len(weights)):
        order[starts[weights[i]]] = i
        starts[weights[i]] += 1
    return order[:count]


@kernel
def contract(
    heads: np.ndarray, tails: np.ndarray, terminals: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Contract a connected graph to a tree over its terminals.

    Each other node joins the first terminal that Kruskal's algorithm connects it to. Those edges
    are in the minimum spanning forest of any larger graph that meets this one only at terminals,
    so the tree keeps both that forest and all minimax distances between terminals.

    Parameters
    ----------
    heads, tails : ndarray of uint32, shape (edges,)
        In order of key.
    terminals : ndarray of int32, shape (nodes,)
        Each node's terminal number under `count`, or `FREE`. Nodes may share one.
    count : int

    Returns
    -------
    owners : ndarray of shape (nodes,)
        The terminal that each node joined.
    joined_by : ndarray of shape (nodes,)
        The edge that did it, whose weight is their minimax distance; -1 for a terminal.
    tree : ndarray of shape (n, 3)
        Two terminals, and the edge that links them.
    """
    parents = np.arange(len(terminals)).astype(np.uint32)
    ranks = np.zeros(len(terminals), np.uint8)
    owners = terminals.copy()
    joined_by = np.full(len(terminals), -1, np.int32)
    linked = np.arange(count).astype(np.uint32)
    tree = np.empty((count, 3), np.int32)
    size = 0
    for edge in range(len(heads)):
        a, b = find_root(parents, heads[edge]), find_root(parents, tails[edge])
        first, second = owners[a], owners[b]
        if first == second:
            if first == FREE and a != b:
                if ranks[a] < ranks[b]:
                    a, b = b, a
                parents[b] = a
                ranks[a] += ranks[a] == ranks[b]
        elif first == FREE:  # The set joins the terminal, and is not merged any further.
            owners[a], joined_by[a] = second, edge
        elif second == FREE:
            owners[b], joined_by[b] = first, edge
        else:
            a, b = find_root(linked, np.uint32(first)), find_root(linked, np.uint32(second))
            if a != b:
                linked[max(a, b)] = min(a, b)
                tree[size, 0], tree[size, 1], tree[size, 2] = first, second, edge
                size += 1
    for node in range(len(terminals)):
        root = find_root(parents, np.uint32(node))
        owners[node], joined_by[node] = owners[root], joined_by[root]
    return owners, joined_by, tree[:size]


@kernel
def minimax_distances(
    heads: np.ndarray, tails: np.ndarray, weights: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    """Return each node's minimax distance to each class, as ``(nodes, classes)``.

    Edges are in order of weight. `sources` has the distances that are already known, and
    `UNREACHED` elsewhere. Each merge of Kruskal's algorithm gives both sides a candidate distance:
    the smaller of theirs, or the edge's weight if larger. A node takes its least candidate.
    """
    nodes, classes = sources.shape
    sets = np.arange(nodes).astype(np.uint32)
    merge_of = np.arange(nodes)
    above = np.full(2 * nodes, -1, np.intp)
    best = sources.copy()
    candidates = np.empty((2 * nodes, classes), np.uint16)
    candidates[:nodes] = sources
    merges = nodes
    for edge in range(len(heads)):
        a, b = find_root(sets, heads[edge]), find_root(sets, tails[edge])
        if a != b:
            a, b = min(a, b), max(a, b)
            for k in range(classes):
                best[a, k] = min(best[a, k], best[b, k])
                candidates[merges, k] = max(best[a, k], weights[edge])
            above[merge_of[a]] = above[merge_of[b]] = merges
            sets[b] = a
            merge_of[a] = merges
            merges += 1
    for merge in range(merges - 1, -1, -1):
        if above[merge] >= 0:
            for k in range(classes):
                candidates[merge, k] = min(candidates[merge, k], candidates[above[merge], k])
    return candidates[:nodes].copy()
