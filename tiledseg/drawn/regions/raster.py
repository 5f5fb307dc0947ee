"""A region for each class of a raster of labels, of a result, or of tiledseg's own polygons."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import shapely

from tiledseg.box import Box
from tiledseg.classes import LabelClass, class_from_record
from tiledseg.drawn.raster import StrokeRaster
from tiledseg.drawn.rasterize import rasterize
from tiledseg.drawn.regions.base import RegionMask
from tiledseg.errors import InputError
from tiledseg.grid import Grid, grid_from_record
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.io.outputs.legend import classes_in, read_legend
from tiledseg.io.scribbles import require_raster
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import Canvas, Scribbles
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles
from tiledseg.json_types import Json
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress


@runtime_checkable
class Labelled(Protocol):
    """What this needs of a `Result`, besides its `labels`."""

    classes: tuple[LabelClass, ...]
    grid: Grid


@dataclass(frozen=True)
class ClassRaster:
    """The `Extents` of a compressed raster, whose keys are 1 + a region's number, or 0."""

    raster: StrokeRaster
    pixels: tuple[int, ...]

    @classmethod
    def read(
        cls, given: object, image: Image, progress: Progress
    ) -> tuple[tuple[str, ...], "ClassRaster"]:
        """Return the names and the extents of the classes, but for those that end in ``*``."""
        source, names = _opened(given, image)
        is_in_memory = isinstance(source, MaskScribbles) and source.handle.location is None
        executor = Executor(progress, locally=is_in_memory)
        raster, pixels = rasterize(source, ChunkedImage.of(image), executor, {})
        names = {key: one.name for key, one in source.describe(sorted(pixels)).items()} | names
        # A class that this image lacks is an empty region, so that a cohort's images have the same.
        kept = [key for key in sorted(names) if not names[key].endswith("*")]
        if not pixels.keys() & kept:
            raise InputError(f"{source.name} has no class on this image that could be a region")
        keys = dict.fromkeys(pixels, 0) | {key: number for number, key in enumerate(kept, 1)}
        chunks = raster.with_keys(keys).chunks
        in_use = StrokeRaster(
            raster.tiling, {n: one for n, one in chunks.items() if one.keys.any()}
        )
        return tuple(names[key] for key in kept), cls(
            in_use, tuple(pixels.get(key, 0) for key in kept)
        )

    @property
    def content(self) -> Json:
        """The hash of its chunks."""
        chunks = self.raster.chunks.items()
        return digest([(number, one.content_hash, one.keys.tolist()) for number, one in chunks])

    @property
    def marks(self) -> Sequence[Json]:
        """Each region's pixels."""
        return self.pixels

    @property
    def polygons(self) -> Mapping[int, shapely.Geometry]:
        """There are none."""
        return {}

    def bounds(self) -> Iterable[Box]:
        """Yield its chunks."""
        return (self.raster.tiling[number] for number in self.raster.chunks)

    def touches(self, box: Box) -> bool:
        """Return whether it has a chunk there."""
        return any(number in self.raster.chunks for number in self.raster.tiling.touching(box))

    def masks(self, box: Box) -> dict[int, RegionMask]:
        """Compare the raster with each key."""
        keys = self.raster.read(box)
        if keys is None:
            return {}
        chunks = filter(None, map(self.raster.chunks.get, self.raster.tiling.touching(box)))
        present = sorted({key for chunk in chunks for key in chunk.keys.tolist()} - {0})
        return {key - 1: RegionMask((slice(None), slice(None)), keys == key) for key in present}

    def hold(self, box: Box, stride: Sequence[int], only: int | None = None) -> np.ndarray:
        """Take every `stride`-th pixel, one chunk at a time."""
        tiling = self.raster.tiling
        mask = np.zeros(box.shape, np.bool_)
        for number in tiling.touching(box.scaled(stride)):
            chunk = tiling[number] & box.scaled(stride)
            cells = chunk.coarsened(stride)
            if cells.size and (keys := self.raster.read(chunk)) is not None:
                keys = keys[chunk.every(stride)]
                mask[cells.within(box).slices] = keys > 0 if only is None else keys == only + 1
        return mask

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Look the pixels up, one chunk at a time."""
        tiling = self.raster.tiling
        keys = np.zeros(len(pixels), np.intp)
        by_chunk = collections.defaultdict(list)
        numbers = np.ravel_multi_index((pixels // tiling.cell).T, tiling.counts)
        for row, number in enumerate(numbers.tolist()):
            by_chunk[number].append(row)
        for number, rows in by_chunk.items():
            chunk = tiling[number]
            if (raster := self.raster.read(chunk)) is not None:
                keys[rows] = raster[*(pixels[rows] - chunk.start).T]
        return np.array([np.flatnonzero(keys), keys[keys > 0] - 1])


def _opened(given: object, image: Image) -> tuple[Scribbles, dict[int, str]]:
    """Return the source, and the names of its values if tiledseg has made it."""
    canvas = Canvas.of(image)
    if isinstance(given, Annotations):
        return ShapeScribbles(given.on(canvas), image.grid, image.time), {}
    classes: Sequence[LabelClass] = classes_in(given)
    if isinstance(given, Labelled):
        _require_same_extent(given.grid, image.grid, "the result in `regions=`")
        classes = given.classes
        given = given.labels  # type: ignore[attr-defined]
    require_raster(given)
    if storage.is_path(given) and (legend := read_legend(storage.locate(given))):
        classes = [class_from_record(entry) for entry in legend["classes"]]
        if "grid" in legend and not image.grid.georeference:
            _require_same_extent(grid_from_record(legend["grid"]), image.grid, str(given))
    names = {entry.value: entry.name for entry in classes}
    return MaskScribbles(given, canvas, None, is_dense=True), names


def _require_same_extent(tissue: Grid, cells: Grid, name: str) -> None:
    """Refuse labels of a part, which would otherwise be stretched over the whole image."""
    if tissue.is_cut and (tissue.shape, tissue.corner) != (cells.shape, cells.corner):
        raise InputError(
            f"{name} is of a `region=` of its image; save it as .geojson and give that, or label "
            "the whole image"
        )
