"""Objects mode: a class spreads only to what is connected to its strokes."""

import collections
import contextlib
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms import objects
from tiledseg.algorithms.labelling import look_up
from tiledseg.algorithms.smoothing import forward_offsets
from tiledseg.box import Box, Tiling, Triple
from tiledseg.io import storage
from tiledseg.io.block import Block, checksum
from tiledseg.pipeline.forest import Forest, join_levels, require_join_fits
from tiledseg.pipeline.labeller import Labelled
from tiledseg.pipeline.lookup import Lookup
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.records import digest
from tiledseg.pipeline.resources import memory_per_thread
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.strokes import Strokes

_KEPT_FORESTS = 2  # Another process may be using the one before ours.
_forests_in_use: weakref.WeakValueDictionary[int, Forest] = weakref.WeakValueDictionary()


def require_objects_fit(reader: Reader, strokes: Strokes, solver: str) -> int:
    """Return the bytes that the largest join needs, or refuse if a worker has fewer."""
    groups, seeds = join_levels(reader.chunks)[1], collections.Counter[int]()
    for number, part in strokes.chunks.items():
        seeds[groups.number(reader.chunks[number].start)] += int(part.pixels.sum())
    columns = len(strokes.classes) * (solver == "published")
    return require_join_fits(reader.chunks, columns, max(seeds.values()), memory_per_thread())


@dataclass(frozen=True)
class StrokedGraph:
    """The `PixelGraph` of an indexed image. `appearance` is None for the published solver."""

    lookup: Lookup
    strokes: Strokes
    appearance: np.ndarray | None

    @property
    def offsets(self) -> list[Triple]:
        """The steps from a pixel to half of its 8 or 26 neighbours."""
        return forward_offsets(self.lookup.reader.scales.aspect)

    def check(self, tile: Box) -> None:
        """Raise if the tile's pixels have changed."""
        self.lookup.pixels(tile)

    def cells(self, tile: Box, boxes: list[Box]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each box's weights and seeds."""
        reader, block = self.lookup.reader, self.lookup.pixels(tile)
        all_ids, aspect = self.lookup.ids(block.box), reader.scales.aspect
        for box in boxes:
            window = box.grown([objects.APPEARANCE_ROUNDS] * 3) & block.box
            part, inner = window.within(block.box).slices, box.within(window)
            colour, ids = self.lookup.mix(reader.picture(block)[:, *part]), all_ids[part].copy()
            if self.appearance is None:
                weights = objects.published_weights(colour, ids, inner, aspect)
            else:
                weights = objects.guided_weights(colour, ids, self.appearance, inner, aspect)
            drawn = self.strokes.read(box)
            seeds = np.zeros(box.shape, np.uint8) if drawn is None else drawn
            yield weights, seeds * (ids[inner.slices] != 0)


@dataclass(frozen=True)
class ObjectLabeller:
    """The `Labeller` of objects mode."""

    graph: StrokedGraph
    forest: Forest
    name: str

    def check(self, tile: Box) -> None:
        """Raise if the tile's pixels have changed."""
        self.graph.check(tile)

    def label(self, tile: Box, with_confidence: bool) -> Labelled:
        """Give each pixel its owner's answer, and smooth."""
        reader, block = self.graph.lookup.reader, self.graph.lookup.pixels(tile)
        rounds = objects.ROUNDS["published" if self.forest.per_class else "guided"]
        parts = list(self.forest.read(tile.grown([rounds] * 3) & block.box))
        labelled = Labelled.blank(tile.shape, with_confidence)
        for chunk in map(reader.chunks.__getitem__, reader.chunks.touching(tile)):
            window = block.crop(chunk.grown([rounds] * 3) & block.box)
            inner = chunk.within(window.box).slices
            found, share = (plane[inner] for plane in self._smoothed(parts, window, rounds))
            if window.valid is not None:
                found, share = found * window.valid[inner], share * window.valid[inner]
            labelled.fill(chunk.within(tile), found, share)
        return labelled.keep_strokes(self.graph.strokes.read(tile))

    def _smoothed(
        self, parts: list[tuple[Box, list[np.ndarray], np.ndarray]], window: Block, rounds: int
    ) -> tuple[np.ndarray, np.ndarray]:
        def answers(column: int | None) -> np.ndarray:
            out = np.empty(window.box.shape, np.uint8 if column is None else np.uint16)
            for box, planes, table in parts:
                if (shared := box & window.box).size:
                    owners, *heights = (plane[shared.within(box).slices] for plane in planes)
                    found = look_up(table if column is None else table[:, column].copy(), owners)
                    out[shared.within(window.box).slices] = (
                        np.maximum(found, *heights) if heights else found
                    )
            return out

        if self.forest.per_class:
            planes = ((k, objects.similarity(answers(k))) for k in range(self.forest.classes))
        else:
            chosen = answers(None)
            low, high = int(chosen.min()), int(chosen.max())
            if low == high:
                return chosen, np.broadcast_to(np.float32(1), chosen.shape)
            masks = ((value - 1, chosen == value) for value in range(low, high + 1))
            planes = ((k, mask.astype(np.float32)) for k, mask in masks if mask.any())
        lookup = self.graph.lookup
        colour = lookup.mix(lookup.reader.picture(window))
        return objects.smooth_answer(
            planes, colour, window.valid, lookup.reader.scales.aspect, rounds
        )


def connect(graph: StrokedGraph, content: str, tiles: Tiling, runner: Runner) -> ObjectLabeller:
    """Run the full pass for one set of strokes, resuming if it was begun before."""
    per_class = graph.appearance is None
    appearance = None if graph.appearance is None else checksum(graph.appearance)
    name, folder = (
        digest(content, graph.strokes.name, appearance),
        graph.lookup.store.path("forests"),
    )
    forest = Forest(
        f"{folder}/{name}", graph.lookup.reader.chunks, len(graph.strokes.classes), per_class
    )
    _forests_in_use[id(forest)] = forest
    storage.write_record(f"{forest.location}/used.json", time.time())
    _discard_old_forests(folder)
    forest.grow(graph, tiles, runner)
    return ObjectLabeller(graph, forest, name)


def _discard_old_forests(folder: str) -> None:
    locations = [f"{folder}/{name}" for name in storage.names_in(folder)]
    locations.sort(key=lambda location: storage.read_record(f"{location}/used.json") or 0)
    in_use = {forest.location for forest in _forests_in_use.values()}
    for location in set(locations[:-_KEPT_FORESTS]) - in_use:
        with contextlib.suppress(OSError):  # Another run is discarding it too.
            storage.remove(location)
