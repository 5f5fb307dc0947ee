"""Measuring the numbered objects of another tool."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.morphology.components import Components
from tiledseg.box import Box
from tiledseg.classes import LabelClass, default_colour
from tiledseg.drawn.regions import Regions, regions_of
from tiledseg.errors import InputError
from tiledseg.io import geo
from tiledseg.io.image import Image, image_with
from tiledseg.io.outputs.measures import ClassArea
from tiledseg.io.pyramid import Pyramid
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
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.execution.staging import shareable
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress, reporter, silent
from tiledseg.results.instances import Instances

_MOST_PARTS = 20  # For each id.
_OBJECT = LabelClass("Object", 1, default_colour(1))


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
        if masks[0].handle.open().dtype == bool:
            raise InputError(f"{masks[0].name} is a binary mask; give each object its own number")
        if len(times) > 1 and not masks[0].has_frames:
            raise InputError(f"{masks[0].name} has no time axis; choose its frame with `time=`")
        if masks[0].layout.factors != (1, 1, 1):
            raise InputError(
                f"{masks[0].name} has shape {masks[0].layout.shape[-opened.grid.ndim :]}, but the "
                f"image has {opened.grid.spatial_shape}; choose the `level=` or `mpp=` at which "
                "the objects were found"
            )
        regions = regions_of(RegionOptions.among(keywords), opened, progress)
        cells = CellOptions.among(keywords)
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
        regions = self.describing.regions
        names: list[str | None] = [*regions.names, None] if regions else [None]
        areas = np.zeros((len(self.masks), len(names), 3))
        copying = Executor(progress, locally=self.masks[0].handle.location is None)
        for item, of_tile in zip(
            items, copying.map("Reading", _copy, (self.masks, files), items), strict=True
        ):
            areas[item.frame_number] += of_tile

        objects = Objects(files, items, Executor(progress))
        rows = []
        for number, of_frame in enumerate(areas):
            when = moment_of(image.at_time(files.time_of(number)))._asdict() if frames else {}
            for region in range(len(names) - 1) or [WHOLE]:
                pixels, covered, reference = of_frame[region].tolist()
                is_calibrated = image.grid.measure_name is not None
                percent = 100 * covered / reference if reference else None
                measure = covered if is_calibrated else None
                row = ClassArea(_OBJECT, int(pixels), measure, percent, names[region], **when)
                rows += objects.census(number, region).added_to(
                    [row], reference if is_calibrated else None
                )
        return objects, rows


def _copy(shared: tuple[Sequence[MaskScribbles], ObjectFiles], item: FrameTile) -> np.ndarray:
    """Store a tile's ids, less those on pixels without data, and return `_areas_of` it."""
    masks, files = shared
    frame_number, tile = item
    image = files.describing.summing.image.at_time(files.time_of(frame_number))
    valid = image.read(tile).valid
    has_data = np.ones(tile.shape, np.bool_) if valid is None else valid
    ids = np.maximum(masks[frame_number].read(tile), 0) * has_data
    parts = Components.of(ids).values
    count = len(np.unique(parts[parts > 0]))
    if np.count_nonzero(parts) > _MOST_PARTS * count:
        raise InputError(
            f"{masks[0].name} has {np.count_nonzero(parts):,} separate parts with only {count:,} "
            "numbers in one tile, as a binary mask or an image has; give each object its own number"
        )
    for raster, values in ((files.ids, ids), (files.labels, has_data)):
        dataclasses.replace(raster, frame=frame_number).array(0).write(tile, values)
    sizes = geo.pixel_areas(image.grid, tile)
    return _areas_of(ids > 0, has_data, sizes, tile, files.describing.regions)


def _areas_of(
    is_object: np.ndarray,
    has_data: np.ndarray,
    sizes: float | np.ndarray,
    tile: Box,
    regions: Regions | None,
) -> np.ndarray:
    """Return, by region and for all: the objects' pixels, their area, and the data's area."""
    areas = np.zeros((len(regions.names) + 1 if regions else 1, 3))
    everything = (slice(None), slice(None)), np.True_
    for number, (window, mask) in {
        WHOLE: everything,
        **(regions.masks(tile) if regions else {}),
    }.items():
        inside, known = is_object[:, *window] & mask, has_data[:, *window] & mask
        counts = np.count_nonzero(inside), np.count_nonzero(known)
        if isinstance(sizes, float):
            areas[number] = counts[0], counts[0] * sizes, counts[1] * sizes
        else:
            areas[number] = counts[0], (inside * sizes[window]).sum(), (known * sizes[window]).sum()
    return areas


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
    foreign = ForeignObjects.of(image, ids, options, False, progress)
    folder = TempDir()
    require_shared(folder.location, foreign.image.files)
    objects, _ = foreign.measure(folder.location, progress)
    return Instances(objects, foreign.image, folder)
