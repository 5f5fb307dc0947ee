"""Connectivity across tiles, exactly: contract each chunk to a tree, and join the trees.

Cells share one line of pixels with their next neighbours, and those pixels are the terminals. Two
problems use the same trees. In the seeded forest, each class's strokes are one more terminal, and a
node's label is a class. For per-class distances, every scribbled pixel stays a node of its own,
since merging them would open a free shortcut for the other classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.objects.edges import candidate_edges
from tiledseg.algorithms.objects.spanning import (
    HEAD,
    ID_BITS,
    NAME,
    TAIL,
    UNREACHED,
    WEIGHT,
    Contraction,
    contract,
    minimax_distances,
    terminals_first,
)
from tiledseg.box import Box, Triple


@dataclass(frozen=True)
class Tree:
    """What the rest of the image needs to know of one part.

    Attributes
    ----------
    nodes : ndarray of int64, shape (n,)
        Sorted: a pixel's flat index in the image, or minus a class's number (from 1).
    ends : ndarray of shape (edges, 2)
        Positions in `nodes`.
    keys : ndarray of uint64, shape (edges,)
    distances : ndarray of uint16, shape (n, classes)
        To each class's strokes within the part. In a seeded forest it has no columns.
    """

    nodes: np.ndarray
    ends: np.ndarray
    keys: np.ndarray
    distances: np.ndarray


def with_shared_border(cell: Box, shape: Triple) -> Box:
    """Return a cell with the first line of its next neighbours, so that no edge is left out."""
    return Box(cell.start, tuple(stop + 1 for stop in cell.stop)) & Box.of_shape(shape)


def contract_chunk(
    weights: np.ndarray,
    offsets: Sequence[Triple],
    seeds: np.ndarray,
    cell: Box,
    shape: Triple,
    classes: int,
    per_class: bool,
) -> tuple[Tree, np.ndarray, np.ndarray]:
    """Contract a cell's pixel grid to a tree.

    Parameters
    ----------
    weights : ndarray of uint16, shape (len(offsets), z, y, x)
        Of the edge from each pixel along each offset, over `with_shared_border`; `UNREACHED`
        where it would leave that box.
    offsets : sequence of (z, y, x)
    seeds : ndarray of shape (z, y, x)
        0, or a class from 1.
    cell : Box
    shape : tuple of int
        Of the whole image.
    classes : int
    per_class : bool
        Whether distances to each class are wanted, and not the seeded forest.

    Returns
    -------
    tree : Tree
    owners : ndarray of shape (z, y, x)
        The position in the tree's nodes that each pixel takes its label from.
    heights : ndarray of uint16, shape (z, y, x)
        The minimax distance to that node, if `per_class`.
    """
    box = with_shared_border(cell, shape)

    def in_image(local: np.ndarray) -> np.ndarray:
        positions = np.add(np.unravel_index(local, box.shape), np.reshape(box.start, (3, 1)))
        return np.ravel_multi_index(tuple(positions), shape).astype(np.int64)

    is_terminal = seeds != 0
    for axis, line in _shared_lines(cell, shape):
        is_terminal.swapaxes(0, axis)[line - box.start[axis]] = True
    pixels = np.flatnonzero(is_terminal)
    drawn = seeds.ravel()[pixels].astype(np.int64)
    names = in_image(pixels) if per_class else np.where(drawn, -drawn, in_image(pixels))
    nodes, numbers = np.unique(names, return_inverse=True)
    # The other pixels come after the terminals, of which a class's strokes may share one.
    shared = len(pixels) - len(nodes)
    node_of = terminals_first(is_terminal.ravel()) - np.uint32(shared)
    node_of[pixels] = numbers

    edges = candidate_edges(weights, offsets, node_of)
    contraction = contract(edges, box.size - shared, len(nodes))
    links = contraction.tree
    starts, steps = np.divmod(links[:, NAME], len(offsets))
    ids = in_image(starts) * len(offsets) + steps
    keys = links[:, WEIGHT].astype(np.uint64) << np.uint64(ID_BITS) | ids.astype(np.uint64)

    distances = np.full((len(nodes), classes if per_class else 0), UNREACHED, np.uint16)
    heights = np.zeros(box.size, np.uint16)
    if per_class:
        distances[drawn > 0, drawn[drawn > 0] - 1] = 0
        heights = contraction.heights().take(node_of)
    tree = Tree(nodes, _ends_of(links), keys, distances)
    owners = contraction.owners().take(node_of)
    return tree, owners.reshape(box.shape), heights.reshape(box.shape)


class JoinedTrees:
    """The trees of the parts of `box`, as one graph."""

    def __init__(self, trees: Sequence[Tree], box: Box, shape: Triple) -> None:
        names = np.concatenate([tree.nodes for tree in trees])
        self._nodes, numbers = np.unique(names, return_inverse=True)
        self._members = np.split(numbers, np.cumsum([len(tree.nodes) for tree in trees[:-1]]))
        placed = list(zip(trees, self._members, strict=True))
        ends = np.concatenate([at[tree.ends] for tree, at in placed])
        keys = np.concatenate([tree.keys for tree in trees])
        order = np.argsort(keys, kind="stable")
        self._keys = keys[order]
        self._weights = (self._keys >> np.uint64(ID_BITS)).astype(np.uint16)
        self._heads, self._tails = np.ascontiguousarray(ends[order].T, np.uint32)
        self._known = np.full((len(self._nodes), trees[0].distances.shape[1]), UNREACHED, np.uint16)
        for tree, at in placed:
            self._known[at] = np.minimum(self._known[at], tree.distances)
        self._kept = self._nodes < 0
        positions = np.unravel_index(np.maximum(self._nodes, 0), shape)
        for axis, line in _shared_lines(box, shape):
            self._kept |= positions[axis] == line

    def contracted(self) -> Tree:
        """Return the tree over the pixels that `box` shares with the rest of the image."""
        links = self._contract().tree
        distances = self._distances(self._known)[self._kept]
        return Tree(self._nodes[self._kept], _ends_of(links), self._keys[links[:, NAME]], distances)

    def labels(self, outer: np.ndarray | None) -> list[np.ndarray]:
        """Return the labels of each part's nodes, from those of `contracted`'s.

        A label is a class ``(n,)``, or distances ``(n, classes)``. `outer` is None if `box` is
        the whole image.
        """
        if self._known.shape[1]:
            known = self._known.copy()
            if outer is not None:
                known[self._kept] = outer
            labels = self._distances(known)
        else:
            classes = (-self._nodes[self._kept]).astype(np.uint8) if outer is None else outer
            labels = classes[self._contract().owners()[terminals_first(self._kept)]]
        return [labels[at] for at in self._members]

    def _contract(self) -> Contraction:
        node_of = terminals_first(self._kept)
        edges = np.empty((len(self._keys), 4), np.uint32)
        edges[:, HEAD] = node_of[self._heads]
        edges[:, TAIL] = node_of[self._tails]
        edges[:, WEIGHT] = self._weights
        edges[:, NAME] = np.arange(len(edges))
        return contract(edges, len(node_of), int(self._kept.sum()))

    def _distances(self, known: np.ndarray) -> np.ndarray:
        if not known.size:
            return known
        return minimax_distances(self._heads, self._tails, self._weights, known)


def _ends_of(edges: np.ndarray) -> np.ndarray:
    return edges[:, [HEAD, TAIL]].astype(np.int32, order="C")


def _shared_lines(box: Box, shape: Triple) -> list[tuple[int, int]]:
    """Return the axis and coordinate of each line or plane that `box` shares with a neighbour."""
    ends = [(axis, end[axis]) for axis in range(3) for end in (box.start, box.stop)]
    return [(axis, line) for axis, line in ends if 0 < line < shape[axis]]
