"""Borůvka's and Kruskal's algorithms, in forms that tile minimax distances and seeded forests.

Weights are uint16. An edge's key is its weight followed by its global id, so edges are in one
total order however the image is cut, and the minimum spanning forest is unique.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.kernels.union_find import find_root

UNREACHED = np.iinfo(np.uint16).max
"""A distance beyond every weight; as a weight, no edge."""

ID_BITS = 48


HEAD, TAIL, WEIGHT, NAME = range(4)
"""The columns of a list of edges. The last is for the caller to know an edge by."""

_NO_EDGE = np.iinfo(np.uint64).max


class _Round(NamedTuple):
    """For each node of a round: the node that it became, and the weight of its lightest edge."""

    merged: np.ndarray
    lightest: np.ndarray


@dataclass(frozen=True)
class Contraction:
    """A graph, contracted to a tree over its terminals.

    Attributes
    ----------
    tree : ndarray of shape (n, 4)
        Its edges, with terminals for their ends.
    terminals : int
    rounds : list
    """

    tree: np.ndarray
    terminals: int
    rounds: list[_Round]

    def owners(self) -> np.ndarray:
        """Return the terminal that each node joined."""
        owners = np.arange(self.terminals, dtype=np.uint32)
        for merged, _ in reversed(self.rounds):
            owners = owners.take(merged)
        return owners

    def heights(self) -> np.ndarray:
        """Return each node's minimax distance to that terminal."""
        heights = np.zeros(self.terminals, np.uint16)
        for merged, lightest in reversed(self.rounds):
            heights = np.maximum(heights.take(merged), lightest)
            heights[: self.terminals] = 0
        return heights


def contract(edges: np.ndarray, nodes: int, terminals: int) -> Contraction:
    """Contract a connected graph to a tree over its terminals, which are its first nodes.

    In each round, every other node merges along its lightest edge. Those edges are in the minimum
    spanning forest of any larger graph that meets this one only at terminals, so the tree keeps
    both that forest and all minimax distances between terminals. Only the few edges that remain
    between terminals are ever sorted.

    Parameters
    ----------
    edges : ndarray of uint32, shape (n, 4)
        Of equal weights, the earlier edge counts as the lighter. They are overwritten.
    nodes, terminals : int
    """
    rounds = []
    while nodes > max(terminals, 1):
        targets, lightest = _lightest_edges(edges, nodes)
        merged, nodes = _merge(targets, terminals)
        edges = _renumber(edges, merged)
        rounds.append(_Round(merged, lightest))
    order = np.argsort(edges[:, WEIGHT].astype(np.uint16), kind="stable")
    edges = edges.take(order, axis=0)
    return Contraction(edges[_spanning_edges(edges, nodes)], terminals, rounds)


def terminals_first(is_terminal: np.ndarray) -> np.ndarray:
    """Return new numbers for nodes, by which the terminals come before the others."""
    numbers = np.empty(len(is_terminal), np.uint32)
    count = np.count_nonzero(is_terminal)
    numbers[is_terminal] = np.arange(count, dtype=np.uint32)
    numbers[~is_terminal] = np.arange(count, len(numbers), dtype=np.uint32)
    return numbers


@kernel
def _lightest_edges(edges: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the other end of each node's lightest edge, and its weight."""
    best = np.empty(nodes, np.uint64)
    best[:] = _NO_EDGE
    for i in range(len(edges)):
        head, tail = edges[i, HEAD], edges[i, TAIL]
        key = np.uint64(edges[i, WEIGHT]) << np.uint64(32) | np.uint64(i)
        best[head] = min(best[head], key)
        best[tail] = min(best[tail], key)
    targets = np.empty(nodes, np.uint32)
    lightest = np.empty(nodes, np.uint16)
    for node in range(nodes):
        if best[node] == _NO_EDGE:
            raise ValueError("the graph is not connected")
        edge = np.uint32(best[node])
        targets[node] = edges[edge, HEAD] ^ edges[edge, TAIL] ^ node
        lightest[node] = best[node] >> np.uint64(32)
    return targets, lightest


@kernel
def _merge(targets: np.ndarray, terminals: int) -> tuple[np.ndarray, int]:
    """Number the sets that form when all nodes but the terminals join their targets."""
    numbers = np.empty_like(targets)
    count = 0
    for node in range(terminals):
        targets[node] = node
    for node in range(len(targets)):
        target = targets[node]
        # Lightest edges form no circle, except where two nodes chose each other.
        is_root = (targets[target] == node) & (node <= target)
        targets[node] = node if is_root else target
        numbers[node] = count
        count += is_root
    for _ in range(2):  # After these, nearly all point at their roots, and `find_root` is quick.
        for node in range(len(targets)):
            targets[node] = targets[targets[targets[node]]]
    for node in range(len(targets)):
        numbers[node] = numbers[find_root(targets, targets[node])]
    return numbers, count


@kernel
def _renumber(edges: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Give the edges' ends new numbers in place, and return those that still have two."""
    count = np.uint64(0)
    for i in range(len(edges)):
        head, tail = numbers[edges[i, HEAD]], numbers[edges[i, TAIL]]
        edges[count, HEAD], edges[count, TAIL] = head, tail
        edges[count, WEIGHT], edges[count, NAME] = edges[i, WEIGHT], edges[i, NAME]
        count += np.uint64(head != tail)  # Always written, to save a branch.
    return edges[:count]


@kernel
def _spanning_edges(edges: np.ndarray, nodes: int) -> np.ndarray:
    """Return which edges Kruskal's algorithm takes, in their order."""
    sets = np.arange(nodes).astype(np.uint32)
    is_taken = np.empty(len(edges), np.bool_)
    for i in range(len(edges)):
        a, b = find_root(sets, edges[i, HEAD]), find_root(sets, edges[i, TAIL])
        sets[max(a, b)] = min(a, b)
        is_taken[i] = a != b
    return is_taken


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
