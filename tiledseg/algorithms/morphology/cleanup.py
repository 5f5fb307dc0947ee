"""Removing small components and filling small holes, in any part of a raster of any size.

Whether a component is small can depend on chunks that are far away. So chunks are read outwards
from those that are wanted, until nothing that is still unread could change the answer. That is why
the answer is the same for any tiling.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.morphology.components import Components, count_pairs, group
from tiledseg.box import Tiling

_ROUNDS = 32  # A speck that lies behind more small components than this keeps its class.

ReadChunks = Callable[[Sequence[int]], Iterable[np.ndarray]]
"""Yields the classes of the chunks with the given numbers. 0 is no data."""


@dataclass(frozen=True)
class Cleanup:
    """Sizes in pixels, for 0 and then each class.

    Attributes
    ----------
    min_sizes : tuple of float
        A smaller component takes the class with which it shares the longest border.
    hole_sizes : tuple of float
        After that, whatever a class encloses takes that class if it is smaller.
    protected : tuple of int
        The classes that are not meant to lose most of their pixels.
    """

    min_sizes: tuple[float, ...]
    hole_sizes: tuple[float, ...]
    protected: tuple[int, ...] = ()

    def apply(
        self,
        numbers: Sequence[int],
        chunks: Tiling,
        read: ReadChunks,
        masks: Mapping[int, np.ndarray] | None = None,
    ) -> list[np.ndarray]:
        """Return the cleaned classes of some chunks.

        Of a chunk whose number is in `masks`, only those pixels are right. That can save reads.
        """
        limits = np.maximum(self.min_sizes, max(self.hole_sizes))
        known = _KnownChunks(chunks, read, limits)
        known.add(numbers)
        is_asked = np.ones(known.offsets[-1], np.bool_)
        for place, number in enumerate(numbers):
            if masks and number in masks:
                own = slice(known.offsets[place], known.offsets[place + 1])
                is_asked[own] = known.pieces[number].touch(masks[number])
        while True:
            graph = known.graph()
            core = np.zeros(len(graph.sizes), np.bool_)
            core[graph.of_piece[np.flatnonzero(is_asked)]] = True
            classes, unsure = self._sieve(graph)
            classes, needed = self._fill(graph, classes, unsure, core)
            needed |= graph.linked(needed & unsure, unsure)
            wanted = known.beyond(needed[graph.of_piece])
            if not wanted:
                break
            known.add(wanted)
        by_piece = classes[graph.of_piece]
        return [
            known.pieces[number].paint(by_piece[known.offsets[place] : known.offsets[place + 1]])
            for place, number in enumerate(numbers)
        ]

    def _sieve(self, graph: "_Graph") -> tuple[np.ndarray, np.ndarray]:
        """Return each component's new class, and whether an unread chunk could change it."""
        classes = graph.classes.copy()
        is_small = graph.sizes < np.take(self.min_sizes, classes)
        waiting = is_small.copy()
        is_deep = None
        first, second, _ = graph.contacts
        pairs = graph.contacts[:, is_small[first] & (classes[second] != 0)]
        for _ in range(_ROUNDS):
            specks, neighbours, lengths = pairs[:, ~waiting[pairs[1]]]
            specks, choices, lengths = count_pairs(specks, classes[neighbours], lengths)
            order = np.lexsort((-choices, lengths, specks))
            classes[specks[order]] = choices[order]  # The last is the longest.
            waiting[specks] = False
            if is_deep is None:
                is_deep = waiting.copy()
            pairs = pairs[:, waiting[pairs[0]]]
            if not len(specks):
                break
        # Most follow a large neighbour. Only those without one depend on what small ones become.
        unsure = is_small & graph.is_open
        unsure |= is_small & graph.beside(unsure)
        for _ in range(_ROUNDS):
            more = is_deep & ~unsure & graph.beside(unsure)
            if not more.any():
                break
            unsure |= more
        return classes, unsure

    def _fill(
        self, graph: "_Graph", classes: np.ndarray, unsure: np.ndarray, core: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes with holes filled, and the components that `core` is waiting for."""
        filled = classes.copy()
        largest = np.zeros(len(classes))
        needed = core & unsure
        for value in np.flatnonzero(self.hole_sizes):
            members = (classes != value) & ~unsure
            holes = graph.groups(members)
            sizes = np.bincount(holes, np.where(graph.is_at_edge, np.inf, graph.sizes))[holes]
            is_hole = members & (sizes < self.hole_sizes[value]) & np.isin(holes, holes[core])
            needed |= (is_hole & graph.is_open) | (unsure & graph.beside(is_hole))
            # Of nested holes the outermost wins. No data stays no data.
            wins = is_hole & (sizes > largest) & (classes != 0)
            filled[wins] = value
            largest[wins] = sizes[wins]
        return filled, needed


@dataclass(frozen=True)
class _Graph:
    """The components of the chunks read so far. A piece is a component of a single chunk."""

    of_piece: np.ndarray
    classes: np.ndarray
    sizes: np.ndarray
    is_open: np.ndarray  # It reaches a chunk that has not been read.
    is_at_edge: np.ndarray
    contacts: np.ndarray  # Two components and their shared faces, listed both ways round.

    def beside(self, chosen: np.ndarray) -> np.ndarray:
        first, second, _ = self.contacts
        is_beside = np.zeros_like(chosen)
        is_beside[first[chosen[second]]] = True
        return is_beside

    def groups(self, members: np.ndarray) -> np.ndarray:
        first, second, _ = self.contacts
        inside = members[first] & members[second]
        return group(len(members), first[inside], second[inside])

    def linked(self, chosen: np.ndarray, members: np.ndarray) -> np.ndarray:
        if not chosen.any():
            return chosen
        groups = self.groups(members)
        return np.isin(groups, groups[chosen])


class _KnownChunks:
    """The chunks read so far. Only components under their class's limit have their contacts."""

    def __init__(self, chunks: Tiling, read: ReadChunks, limits: np.ndarray) -> None:
        self._chunks = chunks
        self._read = read
        self._limits = limits
        self.pieces: dict[int, Components] = {}
        self.offsets = [0]
        self._pairs: list[np.ndarray] = []
        self._at_edge: list[np.ndarray] = []
        self._open: dict[tuple[int, int], np.ndarray] = {}  # Pieces on a face, by its two chunks.

    def add(self, numbers: Sequence[int]) -> None:
        for number, raster in zip(numbers, self._read(numbers), strict=True):
            self._add(number, Components.of(raster))

    def graph(self) -> _Graph:
        values = np.concatenate([pieces.values for pieces in self.pieces.values()])
        sizes = np.concatenate([pieces.sizes for pieces in self.pieces.values()])
        first, second, lengths = np.concatenate(self._pairs, axis=1)
        same = values[first] == values[second]
        of_piece = group(len(values), first[same], second[same])
        classes = np.empty(of_piece.max() + 1, values.dtype)
        classes[of_piece] = values

        def on_any(faces: Iterable[np.ndarray]) -> np.ndarray:
            is_on = np.zeros(len(classes), np.bool_)
            is_on[of_piece[np.concatenate([np.empty(0, np.intp), *faces])]] = True
            return is_on

        contacts = np.array([of_piece[first[~same]], of_piece[second[~same]], lengths[~same]])
        return _Graph(
            of_piece,
            classes,
            sizes=np.bincount(of_piece, sizes),
            is_open=on_any(self._open.values()),
            is_at_edge=on_any(self._at_edge),
            contacts=np.c_[contacts, contacts[[1, 0, 2]]],
        )

    def beyond(self, pieces: np.ndarray) -> list[int]:
        """Return the unread chunks that some pieces reach."""
        return sorted({other for (_, other), face in self._open.items() if pieces[face].any()})

    def _add(self, number: int, pieces: Components) -> None:
        offset = self.offsets[-1]
        self.pieces[number] = pieces
        self.offsets.append(offset + len(pieces))
        contacts = pieces.contacts(pieces.sizes < self._limits[pieces.values])
        self._pairs.append(contacts + np.array([[offset], [offset], [0]]))
        is_flat = self._chunks.shape[0] == 1
        for axis in (1, 2) if is_flat else (0, 1, 2):
            for side, step in ((0, -1), (-1, 1)):
                face = offset + pieces.face(axis, side)
                beside = list(self._chunks.position(number))
                beside[axis] += step
                if not 0 <= beside[axis] < self._chunks.counts[axis]:
                    self._at_edge.append(face)
                    continue
                other = int(np.ravel_multi_index(beside, self._chunks.counts))
                facing = self._open.pop((other, number), None)
                if facing is None:
                    self._open[number, other] = face
                    continue
                changes = np.flatnonzero(np.diff(face, prepend=-1) | np.diff(facing, prepend=-1))
                lengths = np.diff(changes, append=len(face))
                self._pairs.append(np.array([face[changes], facing[changes], lengths]))
