"""Measuring the numbered objects of another tool."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.morphology.components import Components
from tiledseg.classes import LabelClass, default_colour
from tiledseg.drawn.regions import regions_of
from tiledseg.errors import InputError
from tiledseg.export.polygons import trace_outlines
from tiledseg.io import geo
from tiledseg.io.image import Image, image_with
from tiledseg.io.outputs.base import Export
from tiledseg.io.outputs.measures import ClassArea
from tiledseg.io.pyramid import Pyramid
from tiledseg.io.recipe import Recipe
from tiledseg.io.scribbles import is_document
from tiledseg.io.scribbles.base import Canvas
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.label.frame import FrameTile
from tiledseg.measuring.areas import WHOLE, moment_of
from tiledseg.measuring.columns import Describing
from tiledseg.measuring.numbering import tiles_of
from tiledseg.measuring.objects import ObjectFiles, Objects
from tiledseg.measuring.sums import Summing
from tiledseg.options.declare import refuse_unknown, takes
from tiledseg.options.groups import FOR_MEASURING, CellOptions, ImageOptions, RegionOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.pyramids import build_levels
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.execution.staging import shareable
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, reporter, silent
from tiledseg.results.instances import Instances

_MOST_PARTS = 20  # For each id.
_MOST_PARTS_OF_A_COLOUR = 2  # Pictures of objects repeat a few colours.
_OBJECT = LabelClass("Object", 1, default_colour(1))


@dataclass(frozen=True)
class _Cover:
    """The objects' pixels, their area or volume, and that of all pixels with data."""

    pixels: int = 0
    measure: float = 0.0
    reference: float = 0.0

    @classmethod
    def of(cls, is_object: np.ndarray, has_data: np.ndarray, sizes: float | np.ndarray) -> "_Cover":
        """`sizes` is that of every pixel, or of each ``(y, x)``."""

        def measure_of(chosen: np.ndarray) -> float:
            if isinstance(sizes, float):
                return float(np.count_nonzero(chosen) * sizes)
            return float(np.broadcast_to(sizes, chosen.shape)[chosen].sum())

        return cls(int(np.count_nonzero(is_object)), measure_of(is_object), measure_of(has_data))

    def __add__(self, other: "_Cover") -> "_Cover":
        return _Cover(
            self.pixels + other.pixels,
            self.measure + other.measure,
            self.reference + other.reference,
        )


class _Copied(NamedTuple):
    """A tile's cover by region, and the pixels of its objects that were left out."""

    covers: dict[int, _Cover]
    pixels_without_data: int


@dataclass(frozen=True)
class ForeignObjects:
    """An image and its ids, frame by frame, that have been opened and checked."""

    image: Image
    masks: Sequence[MaskScribbles]
    describing: Describing

    @classmethod
    def of(
        cls,
        image: object,
        ids: object,
        keywords: dict[str, object],
        keeps_outlines: bool,
        progress: Progress,
    ) -> "ForeignObjects":
        """Open both, or refuse them."""
        opened = image_with(image, ImageOptions.among(keywords))
        if is_document(ids):
            raise InputError("the ids must be a raster, with each object's number and 0 elsewhere")
        times = opened.times or [opened.time]
        masks = [
            MaskScribbles(ids, Canvas.of(opened.at_time(t)), None, is_dense=True) for t in times
        ]
        first = masks[0]
        if first.handle.open().dtype == bool:
            raise InputError(f"{first.name} is a binary mask; give each object its own number")
        if len(times) > 1 and not first.has_frames:
            raise InputError(f"{first.name} has no time axis; choose its frame with `time=`")
        if first.layout.factors != (1, 1, 1):
            raise InputError(
                f"{first.name} has shape {first.layout.shape[-opened.grid.ndim :]}, but the "
                f"image has {opened.grid.spatial_shape}; choose the `level=` or `mpp=` at which "
                "the objects were found"
            )
        regions = regions_of(RegionOptions.among(keywords), opened, progress)
        cells = CellOptions.among(keywords)
        keeps_outlines &= opened.grid.ndim == 2
        summing = Summing(shareable(opened), ring=cells.ring, keeps_outlines=keeps_outlines)
        return cls(opened, masks, Describing(summing, [_OBJECT], regions, cells.positive))

    def measure(self, folder: str, progress: Progress) -> tuple[Objects, list[ClassArea]]:
        """Return the objects, and a row with their count for each frame and region."""
        image = self.image
        chunks = ChunkedImage.of(image).chunks
        frames = len(image.times or ())
        ids = Pyramid(f"{folder}/ids", chunks, image.grid.ndim, "uint32", "lz4", frames=frames)
        labels = dataclasses.replace(ids, location=f"{folder}/labels", dtype="uint8")
        files = ObjectFiles(folder, ids, labels, self.describing)
        items = [
            FrameTile(number, tile) for number in range(len(self.masks)) for tile in tiles_of(ids)
        ]
        covers = collections.defaultdict[tuple[int, int], _Cover](_Cover)  # By frame and region.
        copying = Executor(progress, locally=self.masks[0].handle.location is None)
        of_tiles = copying.map("Reading", _copy, (self.masks, files), items)
        lost = 0
        for item, copied in zip(items, of_tiles, strict=True):
            lost += copied.pixels_without_data
            for region, cover in copied.covers.items():
                covers[item.frame_number, region] += cover
        if lost:
            text = (
                f"{lost:,} pixels of the objects have no data in some channel, and are left out. "
                "An object with no other pixel has no row."
            )
            progress(Note(text, is_warning=True))
        objects = Objects(files, items, Executor(progress))
        regions = self.describing.regions
        names = dict(enumerate(regions.names)) if regions else {}
        is_calibrated = image.grid.measure_name is not None
        rows = []
        for number in range(len(self.masks)):
            when = moment_of(image.at_time(files.time_of(number)))._asdict() if frames else {}
            for region in names or [WHOLE]:
                cover = covers[number, region]
                percent = 100 * cover.measure / cover.reference if cover.reference else None
                measure = cover.measure if is_calibrated else None
                reference = cover.reference if is_calibrated else None
                row = ClassArea(_OBJECT, cover.pixels, measure, percent, names.get(region), **when)
                rows += objects.census(number, region).added_to([row], reference)
        return objects, rows

    def export(
        self, objects: Objects, areas: list[ClassArea], recipe: Recipe, executor: Executor
    ) -> Export:
        """Return what a report of the measured objects is written from."""
        files = objects.files
        cover = dataclasses.replace(files.labels, location=f"{files.location}/cover")
        items = [
            FrameTile(number, tile) for number in range(len(self.masks)) for tile in tiles_of(cover)
        ]
        executor.each("Drawing", _store_cover, (files, cover), items)
        build_levels(cover, "mode", executor, "Building the pyramid")
        regions = self.describing.regions
        return Export(
            image=self.image,
            quantity="labels",
            pyramid=cover,
            classes=[_OBJECT],
            areas=areas,
            totals=[],
            checked=None,
            changes=list,
            regions=regions.polygons if regions else {},
            recipe=recipe,
            outlines=functools.partial(trace_outlines, cover, self.image, executor),
            detections=objects.detections if self.describing.summing.keeps_outlines else None,
            map=executor.map,
            places=np.empty((0, 4), np.intp),
            sharded=False,
        )


def _store_cover(shared: tuple[ObjectFiles, Pyramid], item: FrameTile) -> None:
    files, cover = shared
    is_object = files.read_ids(item.frame_number, item.tile) > 0
    cover.each_frame()[item.frame_number].array(0).write(item.tile, is_object)


def _copy(shared: tuple[Sequence[MaskScribbles], ObjectFiles], item: FrameTile) -> _Copied:
    """Store a tile's ids, less those on pixels without data."""
    masks, files = shared
    frame_number, tile = item
    image = files.describing.summing.image.at_time(files.time_of(frame_number))
    valid = image.read(tile).valid
    has_data = np.ones(tile.shape, np.bool_) if valid is None else valid
    given = masks[frame_number].read(tile)
    is_object = (given > 0) & has_data
    ids = np.where(is_object, given, 0)
    _require_numbered(ids, masks[0])
    for raster, values in ((files.ids, ids), (files.labels, has_data)):
        dataclasses.replace(raster, frame=frame_number).array(0).write(tile, values)
    lost = int(np.count_nonzero((given > 0) & ~has_data))
    sizes = geo.pixel_areas(image.grid, tile)
    regions = files.describing.regions
    if not regions:
        return _Copied({WHOLE: _Cover.of(is_object, has_data, sizes)}, lost)
    covers = {}
    for region, (window, mask) in regions.masks(tile).items():
        own_sizes = sizes if isinstance(sizes, float) else sizes[window]
        covers[region] = _Cover.of(
            is_object[:, *window] & mask, has_data[:, *window] & mask, own_sizes
        )
    return _Copied(covers, lost)


def _require_numbered(ids: np.ndarray, mask: MaskScribbles) -> None:
    of_parts = Components.of(ids).values
    of_parts = of_parts[of_parts > 0]
    count = len(np.unique(of_parts))
    most = _MOST_PARTS_OF_A_COLOUR if mask.is_in_colour else _MOST_PARTS
    if len(of_parts) > max(most * count, _MOST_PARTS):
        raise InputError(
            f"{mask.name} has {len(of_parts):,} separate parts with only {count:,} "
            "numbers in one tile, as a binary mask or a picture has; give each object its own "
            "number"
        )


@takes(*FOR_MEASURING)
def measure(
    image: object, ids: object, *, progress: Progress | bool = silent, **options: object
) -> Instances:
    """Measure the objects that Cellpose, StarDist or any other tool has numbered.

    Parameters
    ----------
    image : path, URL, Image, or numpy, zarr, dask or xarray array
    ids : path, URL or array of shape ([t,] [z,] y, x)
        Each object's number, and 0 elsewhere. Parts with one number are one object.
    progress : callable or True, optional

    Returns
    -------
    Instances
        With those numbers as their ids.

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> ids = np.zeros((32, 32), int)
    >>> ids[2:6, 2:8], ids[20:30, 20:30] = 7, 500
    >>> objects = tiledseg.measure(ids * 2.0, ids)
    >>> objects["id"].tolist(), objects["pixels"].tolist(), objects["mean_0"].tolist()
    ([7, 500], [24, 100], [14.0, 1000.0])
    """
    progress = reporter(progress)
    refuse_unknown(options, *FOR_MEASURING)
    foreign = ForeignObjects.of(image, ids, options, keeps_outlines=False, progress=progress)
    folder = TempDir()
    require_shared(folder.location, foreign.image.files)
    objects, _ = foreign.measure(folder.location, progress)
    return Instances(objects, foreign.image, folder)
