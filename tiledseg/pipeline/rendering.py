"""Computing a whole result into pyramids on disk, resumably, for the writers to read."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.labelling import look_up
from tiledseg.algorithms.rasters import count_by_row, halve
from tiledseg.box import Box, Tiling, triple
from tiledseg.classes import LabelClass, value_table
from tiledseg.grid import Grid
from tiledseg.io import geo, storage
from tiledseg.io.block import checksum
from tiledseg.io.outputs.base import ClassArea
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.glance import Glance
from tiledseg.pipeline.labeller import Labeller
from tiledseg.pipeline.records import digest
from tiledseg.pipeline.runner import Runner, require_visible


@dataclass(frozen=True)
class Rendering:
    """A result's rasters in the work folder `location`.

    Attributes
    ----------
    pyramids : list of Pyramid
        The labels and, if asked for, the confidence.
    """

    location: str
    labeller: Labeller
    grid: Grid
    classes: Sequence[LabelClass]
    tiles: Tiling
    pyramids: list[Pyramid]

    @classmethod
    def at(
        cls,
        location: str,
        labeller: Labeller,
        grid: Grid,
        classes: Sequence[LabelClass],
        chunks: Tiling,
        tiles: Tiling,
        with_confidence: bool,
    ) -> "Rendering":
        """Take up an interrupted rendering of the same result, or else start afresh."""
        pyramids = [
            Pyramid(f"{location}/labels", chunks, grid.ndim, value_table(classes).dtype.name)
        ]
        if with_confidence:
            pyramids.append(Pyramid(f"{location}/confidence", chunks, grid.ndim, "uint8"))
        name = digest(labeller.name, dataclasses.asdict(grid), tiles.cell, with_confidence)
        if storage.read_record(f"{location}/name.json") != name:
            storage.remove(f"{location}/name.json")
            storage.remove(location)
            for pyramid in pyramids:
                pyramid.create()
            storage.write_record(f"{location}/name.json", name)
        return cls(location, labeller, grid, classes, tiles, pyramids)

    def compute(self, runner: Runner) -> tuple[list[ClassArea], list[tuple[Box, Glance]]]:
        """Write every level; return the class areas, and any glances that the labeller took."""
        pixels, measures = np.zeros(len(self.classes), np.int64), np.zeros(len(self.classes))
        records, glances = runner.map("Labelling", _render_tile, self, range(len(self.tiles))), []
        for tile, record in zip(self.tiles, records, strict=True):
            pixels += record["pixels"]
            measures += record["measures"]
            if record["glance"]:
                glances.append((tile, Glance.from_record(record["glance"])))
        for pyramid in self.pyramids:
            for level, chunks in list(enumerate(pyramid.levels))[1:]:
                tiles = Tiling(chunks.shape, triple(np.multiply(chunks.cell, (1, 4, 4))))
                runner.each("Building the pyramid", _halve_tile, (pyramid, level), tiles)
        counted = [entry.counts_in_percentages for entry in self.classes]
        total = measures[counted].sum()
        areas = [
            ClassArea(
                entry,
                int(count),
                float(measure) if self.grid.measure_name else None,
                float(100 * measure / total) if entry.counts_in_percentages and total else None,
            )
            for entry, count, measure in zip(self.classes, pixels, measures, strict=True)
        ]
        return areas, glances


def _render_tile(rendering: Rendering, number: int) -> dict[str, Any]:
    tile, pyramids = rendering.tiles[number], rendering.pyramids
    done = f"{rendering.location}/done/{number // 1024}/{number}.json"
    require_visible(f"{rendering.location}/name.json", rendering.location)
    record = storage.read_record(done)
    if record and record["written"] == checksum(*(pyramid.read(0, tile) for pyramid in pyramids)):
        rendering.labeller.check(tile)
        return record
    labelled = rendering.labeller.label(tile, len(pyramids) > 1)
    classes, confidence = labelled.classes, labelled.confidence
    rasters = [look_up(value_table(rendering.classes), classes)]
    if confidence is not None:  # 0 stays reserved for no data.
        rasters.append(np.clip(np.rint(confidence * 255), classes != 0, 255).astype(np.uint8))
    for pyramid, raster in zip(pyramids, rasters, strict=True):
        pyramid.array(0).write(tile, raster)
    count = len(rendering.classes) + 1
    pixels, measures = np.zeros(count, np.int64), np.zeros(count)
    for chunk in map(pyramids[0].chunks.__getitem__, pyramids[0].chunks.touching(tile)):
        part = classes[chunk.within(tile).slices]
        pixels += (found := count_by_row(part, count).sum(axis=0))
        areas = geo.pixel_areas(rendering.grid, chunk) if found[1:].any() else 0.0
        if isinstance(areas, float):
            measures += found * areas
        else:
            measures += np.bincount(part.ravel(), areas.ravel(), count)
    record = {
        "written": checksum(*rasters),
        "pixels": pixels[1:].tolist(),
        "measures": measures[1:].tolist(),
        "glance": labelled.glance and labelled.glance.to_record(),
    }
    storage.write_record(done, record)
    return record


def _halve_tile(shared: tuple[Pyramid, int], tile: Box) -> None:
    pyramid, level = shared
    finer = pyramid.read(level - 1, pyramid.levels[level - 1].clip(tile.scaled((1, 2, 2))))
    pyramid.array(level).write(tile, halve(finer))
