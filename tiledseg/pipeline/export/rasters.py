"""Computing a whole result into pyramids on disk, resumably, for the writers to read."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.rasters import count_values
from tiledseg.box import Box, Tiling
from tiledseg.grid import Grid
from tiledseg.io import geo, storage
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.outputs.base import ClassArea
from tiledseg.io.pyramid import Pyramid
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels
from tiledseg.pipeline.execution.shared_storage import require_visible
from tiledseg.pipeline.indexing.records import pack, unpack
from tiledseg.pipeline.predict import suggestions
from tiledseg.pipeline.predict.segmentation import ChunkPixels, Segmentation
from tiledseg.pipeline.predict.suggestions import Subsample
from tiledseg.quantities import QUANTITIES, Quantity


@dataclass(frozen=True)
class Rasters:
    """A result's quantities, by name, as pyramids in the folder `location`.

    With `takes_subsample`, the same pass also collects a `Subsample`.
    """

    location: str
    segmentation: Segmentation
    tiles: Tiling
    names: Sequence[str]
    takes_subsample: bool

    @property
    def grid(self) -> Grid:
        """The grid of level 0."""
        return self.segmentation.source.chunked.image.grid

    def pyramid(self, name: str) -> Pyramid:
        """Return where one quantity is stored."""
        dtype = "uint8" if QUANTITIES[name].full_scale else self.segmentation.dtype_of(name).name
        chunks = self.segmentation.source.chunked.chunks
        return Pyramid(
            f"{self.location}/{name}",
            chunks,
            self.grid.ndim,
            dtype,
            "zstd",
            *self.segmentation.leading_shape(name),
        )

    def compute(self, executor: Executor) -> tuple[list[ClassArea], Subsample | None]:
        """Write every level, keeping the tiles that an interrupted run of the same job finished."""
        self._start()
        classes = self.segmentation.classes
        pixels, measures, parts = np.zeros(len(classes), np.int64), np.zeros(len(classes)), []
        records = executor.map("Labelling", Rasters._write_tile, self, range(len(self.tiles)))
        for tile, record in zip(self.tiles, records, strict=True):
            pixels += record["pixels"]
            measures += record["measures"]
            parts += [(tile, [*map(unpack, record["subsample"])])] if record["subsample"] else []
        for name in self.names:
            build_levels(
                self.pyramid(name), QUANTITIES[name].halving, executor, "Building the pyramid"
            )
        total = measures[[entry.counts_in_percentages for entry in classes]].sum()
        areas = [
            ClassArea(
                entry,
                int(count),
                float(measure) if self.grid.measure_name else None,
                float(100 * measure / total) if entry.counts_in_percentages and total else None,
            )
            for entry, count, measure in zip(classes, pixels, measures, strict=True)
        ]
        return areas, Subsample.joined(parts, self.segmentation.source.chunked) if parts else None

    def _start(self) -> None:
        settings = dataclasses.asdict(self.grid), self.tiles.cell, self.names, self.takes_subsample
        job = digest(self.segmentation.content_hash, *settings)
        if storage.read_record(f"{self.location}/job.json") != job:
            storage.remove(f"{self.location}/job.json")
            storage.remove(self.location)
            for name in self.names:
                self.pyramid(name).array(0).create()
            storage.write_record(f"{self.location}/job.json", job)

    def _write_tile(self, number: int) -> dict[str, Any]:
        tile, arrays = self.tiles[number], [self.pyramid(name).array(0) for name in self.names]
        done = f"{self.location}/done/{number // 1024}/{number}.json"
        require_visible(f"{self.location}/job.json", self.location)
        record = storage.read_record(done)
        if record and record["written"] == checksum(*(array.read(tile) for array in arrays)):
            self.segmentation.source.read(tile)  # Raises if the pixels have changed since.
            return record
        stored = [functools.partial(_as_stored, QUANTITIES[name]) for name in self.names]
        extra = suggestions.MEASURES if self.takes_subsample else ()
        classes, *values = self.segmentation.measure([ChunkPixels.classes, *stored, *extra], tile)
        rasters = [
            one.astype(array.dtype, copy=False) for one, array in zip(values, arrays, strict=False)
        ]
        for array, raster in zip(arrays, rasters, strict=True):
            array.write(tile, raster)
        subsample = extra and suggestions.subsample_tile(
            self.segmentation, tile, values[len(arrays) :]
        )
        record = {"written": checksum(*rasters), "subsample": [*map(pack, subsample)]}
        storage.write_record(done, record := record | self._areas(classes, tile))
        return record

    def _areas(self, classes: np.ndarray, tile: Box) -> dict[str, Any]:
        count = len(self.segmentation.classes) + 1
        pixels, measures = np.zeros(count, np.int64), np.zeros(count)
        for chunk in self.segmentation.source.chunked.chunks.cells_in(tile):
            part = classes[chunk.within(tile).slices]
            pixels += (found := count_values(part, count))
            areas = geo.pixel_areas(self.grid, chunk) if found[1:].any() else 0.0
            if isinstance(areas, float):
                measures += found * areas
            else:
                measures += np.bincount(part.ravel(), areas.ravel(), count)
        return {"pixels": pixels[1:].tolist(), "measures": measures[1:].tolist()}


def _as_stored(quantity: Quantity, pixels: ChunkPixels) -> np.ndarray:
    values = quantity.compute(pixels)
    if quantity.full_scale is None:
        return values
    steps = np.rint(values * (255 / quantity.full_scale))
    return np.clip(steps, pixels.classes() != 0, 255).astype(np.uint8)  # 0 is for no data alone.
