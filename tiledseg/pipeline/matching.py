"""Applying a model: each chunk is selected, matched to the model's set and labelled at once."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.algorithms.channels import ChannelMix
from tiledseg.algorithms.familiarity import unfamiliarity
from tiledseg.algorithms.labelling import look_up
from tiledseg.algorithms.novelty import nearest
from tiledseg.box import Box, triple
from tiledseg.io import storage
from tiledseg.io.block import Block
from tiledseg.pipeline.classes_mode import Solution
from tiledseg.pipeline.copies import shareable
from tiledseg.pipeline.glance import Glance, glance_stride, sampled
from tiledseg.pipeline.labeller import Labelled
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.records import NO_DATA, digest
from tiledseg.pipeline.result import Result, TileFunction
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.select import Selection
from tiledseg.pipeline.tiles import choose_tiles

if TYPE_CHECKING:
    from tiledseg.pipeline.model import Model


@dataclass(frozen=True)
class Matcher:
    """Stands in for an index's `Lookup`, by selecting afresh and keeping nothing."""

    selection: Selection
    representatives: np.ndarray

    @property
    def reader(self) -> Reader:
        """The image."""
        return self.selection.reader

    @property
    def mix(self) -> ChannelMix:
        """The model's scaling."""
        return self.selection.pilot.mix

    def pixels(self, tile: Box) -> Block:
        """Read a tile with its halo."""
        return self.reader.read(tile)

    def ids(self, box: Box) -> np.ndarray:
        """Return the ids, in the model's set, of one chunk."""
        local, table, _ = self.match(self.pixels(box), box)
        return look_up(table, local)

    def match(self, window: Block, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return local ids (0 without data), their ids in the model's set, and the novel points."""
        record, ids = self.selection(window, box)
        local = np.full(box.shape, record.ids, np.uint16) if ids is None else ids
        known = np.arange(1 + len(self.selection.pilot.set.points))
        table = np.r_[known, 1 + nearest(record.novel, self.representatives, 1)[0][:, 0]]
        return local - np.uint16(NO_DATA), table.astype(np.uint16), record.novel


@dataclass(frozen=True)
class ModelLabeller:
    """The `Labeller` of a model. `familiar` is the unfamiliarity of the pilot set, by id."""

    matcher: Matcher
    solution: Solution
    familiar: np.ndarray
    name: str

    def check(self, tile: Box) -> None:
        """Do nothing, since `name` changes with the image's files."""

    def label(self, tile: Box, with_confidence: bool) -> Labelled:
        """Label a tile, and take a glance at it on the way."""
        reader, labelled = self.matcher.reader, Labelled.blank(tile.shape, with_confidence)
        ids, distances = np.empty(tile.shape, np.uint16), np.empty(tile.shape, np.float32)
        label = self.solution.chunk_function(self.matcher.mix, reader.scales, with_confidence)
        for chunk, around, matched, far in self._chunks(tile):
            core, place = chunk.within(around.box), chunk.within(tile)
            ids[place.slices], distances[place.slices] = matched[core.slices], far
            labelled.fill(place, *label(matched, around.pixels, core))
        few = sampled(tile, glance_stride(reader))
        return replace(labelled, glance=Glance(ids[few].copy(), distances[few].copy()))

    def unfamiliarity(self, tile: Box) -> np.ndarray:
        """Return a tile's unfamiliarity."""
        distances = np.empty(tile.shape, np.float32)
        for chunk, _, _, far in self._chunks(tile):
            distances[chunk.within(tile).slices] = far
        return distances

    def _chunks(self, tile: Box) -> Iterator[tuple[Box, Block, np.ndarray, np.ndarray]]:
        """Yield each chunk, the pixels and ids that its smoothing reaches, and its unfamiliarity.

        A chunk selects for its own margin, so no label depends on the tile that it is in.
        """
        reader, block = self.matcher.reader, self.matcher.pixels(tile)
        cell = np.array(reader.scales.levels[-1].stride)
        margin = triple(
            -(np.negative(self.solution.smoothing.reach(reader.scales.aspect)) // cell) * cell
        )
        for chunk in map(reader.chunks.__getitem__, reader.chunks.touching(tile)):
            window = block.crop(reader.window(chunk))
            around = chunk.grown(margin) & window.box
            local, table, novel = self.matcher.match(window, around)
            delta = self.matcher.selection.pilot.set.delta
            distances = np.r_[self.familiar, unfamiliarity(novel, self.solution.nodes, delta)]
            far = look_up(distances, local[chunk.within(around).slices])
            yield chunk, window.crop(around), look_up(table, local), far


class ModelResult(Result):
    """The `Result` of `Model.apply`."""

    def __init__(self, model: "Model", reader: Reader, tile: int | None) -> None:
        location, pilot = reader.image.handle.location, model.pilot
        source = storage.signature(location) if location else uuid.uuid4().hex
        name = digest(model.name, location, source, reader.image.options)
        reader = reader.with_images([shareable(reader.image)])
        familiar = unfamiliarity(pilot.set.points, model.solution.nodes, pilot.set.delta)
        matcher = Matcher(Selection(reader, pilot), model.representatives)
        self._own = ModelLabeller(matcher, model.solution, np.pad(familiar, (1, 0)), name)
        super().__init__(self._own, reader, model.classes, reader.locations, tile)
        self._model = model
        self._glance: Glance | None = None

    @property
    def unfamiliar_share(self) -> float:
        """Of the pixels with data, from a grid of up to a million. Free after saving `places`."""
        return self._glanced([]).unfamiliar_share

    def _glanced(self, glances: list[tuple[Box, Glance]]) -> Glance:
        if self._glance is None:
            tiles = choose_tiles(self._reader, self._tile)
            parts = glances or Runner().map("Glancing", _glance_at, self._own, tiles)
            self._glance = Glance.joined(parts, self._reader)
        return self._glance

    def _unfamiliarity_function(self) -> TileFunction:
        return self._own.unfamiliarity

    def _find_places(self, glances: list[tuple[Box, Glance]]) -> np.ndarray:
        points, delta = self._model.representatives, self._model.pilot.set.delta
        return self._glanced(glances).places(self._reader, points, delta)


def _glance_at(labeller: ModelLabeller, tile: Box) -> tuple[Box, Glance]:
    glance = labeller.label(tile, False).glance
    assert glance is not None
    return tile, glance
