"""A segmentation as users meet it: lazy arrays, and the means to save them."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.box import Box
from tiledseg.classify.solution import ClassPredictor
from tiledseg.drawn.regions import Regions
from tiledseg.errors import InputError
from tiledseg.export.outputs import Labelling, Outputs, classes_to_split, save
from tiledseg.export.rasters import Pass, Rasters
from tiledseg.io import storage
from tiledseg.io.image import Image, with_coordinates
from tiledseg.io.outputs.base import ClassArea
from tiledseg.io.pyramid import halvings
from tiledseg.label.figures import (
    Figures,
    counted_pixels,
    estimated_pixels,
    tile_figures,
    try_cleanup,
)
from tiledseg.label.finishing import Finishing
from tiledseg.label.segmentation import LabelledFrame, TilePixels
from tiledseg.label.suggestions import Subsample, subsample_stride, subsample_tile
from tiledseg.measuring.objects import ObjectFiles, Objects
from tiledseg.options.declare import refuse_unknown, takes
from tiledseg.options.groups import Options, OutputOptions, ResultOptions
from tiledseg.pipeline.execution.dask_array import from_tile_work, lazy_tiles, over_time, tile_work
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.pipeline.indexing.id_pyramid import IdPyramid
from tiledseg.pipeline.indexing.ids import IdSource, StoredIds
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, silent
from tiledseg.results.instances import Instances

if TYPE_CHECKING:
    import dask.array
    import xarray

LazyArray: TypeAlias = "dask.array.Array | xarray.DataArray"

_MOST_EXACT_PIXELS = 2**24  # Labelling so many takes about half a second.


class Result:
    """A label for every pixel, computed when it is asked for.

    Arrays are dask arrays over the image's spatial axes, ``(y, x)`` or ``(z, y, x)``; a slice
    computes only its own tiles. A movie's have a first axis of time. For an xarray image they are
    DataArrays with its coordinates.

    Attributes
    ----------
    classes : tuple of LabelClass
    times : tuple of int, or None
        A movie's time points.
    image : Image
    grid : Grid
    """

    def __init__(
        self,
        image: Image,
        frames: Sequence[LabelledFrame],
        inputs: Sequence[str],
        tile: int | None,
        id_pyramid: Callable[[], IdPyramid] | None = None,
        finishing: Finishing | None = None,
    ) -> None:
        self.finishing = finishing or Finishing(frames[0].classes)
        self.frames = [self.finishing.apply(frame) for frame in frames]
        self.segmentation, self._chunked = self.frames[-1], frames[0].source.chunked
        self.classes, self.image, self.times = self.finishing.classes, image, image.times
        self.grid, self._id_pyramid = image.grid, id_pyramid
        self._inputs, self._tile = [*inputs, *self._chunked.locations, *self.finishing.files], tile
        self._view_tiles = choose_tiles(self._chunked, tile, VIEW_PIXELS)
        self._subsample: Subsample | None = None
        self._figures: list[Figures] | None = None
        try_cleanup(self.frames)

    @functools.cached_property
    def labels(self) -> LazyArray:
        """Each pixel's class value, as unsigned integers; 0 where there is no data."""
        return with_coordinates(self.image, self._lazy("labels"))

    @functools.cached_property
    def confidence(self) -> LazyArray:
        """The winning class's probability, as float32."""
        return with_coordinates(self.image, self._lazy("confidence"))

    @functools.cached_property
    def probabilities(self) -> LazyArray:
        """Float32, with an axis in the order of `classes`. They sum to 1 where there is data."""
        return with_coordinates(self.image, self._lazy("probabilities"))

    @functools.cached_property
    def unfamiliarity(self) -> LazyArray:
        """The distance, in appearance, to the nearest scribbled pixel. Over 1 is far."""
        return with_coordinates(self.image, self._lazy("unfamiliarity"))

    @takes(ResultOptions)
    def refined(self, *, progress: Progress = silent, **options: object) -> "Result":
        """Return this result with other options. None takes one off, and the rest stay."""
        given = Options.allowing([ResultOptions], options)
        return self._with_finishing(self.finishing.updated(given, options, self.image, progress))

    def _with_finishing(self, finishing: Finishing) -> "Result":
        """Return this result with options that have already been read."""
        require_indexed(self.segmentation.source, finishing.regions)
        return Result(
            self.image, self.frames, self._inputs, self._tile, self._id_pyramid, finishing
        )

    def instances(
        self, split: str | Sequence[str] | None = None, progress: Progress = silent
    ) -> Instances:
        """Label everything, and number the connected objects, as `scipy.ndimage.label` would.

        Parameters
        ----------
        split : str or sequence of str, optional
            The classes whose touching objects are parted.
        progress : callable, optional

        Returns
        -------
        Instances
            Of all classes but those whose names end in ``*``.
        """
        parted, folder = (
            classes_to_split(OutputOptions.of({"split": split}).split or (), self.classes),
            TempDir(),
        )
        require_shared(folder.location, self._chunked.locations)
        tiles, executor = choose_tiles(self._chunked, self._tile), Executor(progress)
        rasters = Rasters(f"{folder.location}/rasters", self.frames, bool(self.times), tiles)
        rasters.compute(executor)
        files = ObjectFiles(folder.location, rasters.pyramid("labels"), self.frames, parted, True)
        return Instances(Objects(files, bool(self.times), executor), self.image, folder)

    @functools.cached_property
    def pyramid(self) -> list[Any]:
        """The labels for a viewer: see `pyramid_of`."""
        return self.pyramid_of("labels")

    def pyramid_of(self, quantity: str) -> list[Any]:
        """Return dask arrays, of which number n has every ``2 ** n``-th pixel in y and x.

        For an index of over 16 million pixels in classes mode, those at least as coarse as the ids
        are from `look_up`, and cost only what they show. All others are exact.
        """
        full, levels = self._lazy(quantity), halvings(self._chunked.chunks)
        arrays = [full[..., :: 2**level, :: 2**level] for level in range(len(levels))]
        is_large = math.prod(self.grid.shape) > _MOST_EXACT_PIXELS
        if is_large and self._id_pyramid and (read := self.look_up(quantity)):
            ids, leading = self._id_pyramid(), self.segmentation.leading_shape(quantity)
            for level in range(max(ids.first_level, 1), len(levels)):
                function = functools.partial(_checked_level, read, ids, level)
                layout = levels[level], self.grid.ndim, full.dtype, leading
                arrays[level] = lazy_tiles(
                    quantity, (full.name, level), function, *layout, self._chunked.stamp
                )
        return arrays

    def look_up(self, quantity: str) -> Callable[..., np.ndarray] | None:
        """Return what reads a ``(level, box)`` from the context alone, if there is an index."""
        if not self._id_pyramid:
            return None
        last = self.segmentation
        if (table := last.by_id(quantity)) is None:
            return None
        return functools.partial(
            _look_up_level, last, self._id_pyramid(), table.astype(last.dtype_of(quantity))
        )

    @property
    def held_out(self) -> dict[str, float | None]:
        """By class: how much of its strokes is right when left out; None if it has too few."""
        predictor = self.segmentation.predictor
        scores = predictor.solution.held_out if isinstance(predictor, ClassPredictor) else ()
        return {
            c.name: None if np.isnan(s) else float(s)
            for c, s in zip(self.classes, scores, strict=False)
        }

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Up to six pixels worth a stroke, the best first, as rows of ``([time,] [z,] y, x)``."""
        return self._find_places()[:, [0] * bool(self.times) + [1, 2, 3][-self.grid.ndim :]]

    @property
    def unfamiliar_share(self) -> float:
        """The share of pixels with data whose unfamiliarity is over 1, on a grid of a million."""
        if self._id_pyramid:
            looked_up = self._subsampled()
            with_data = int(np.count_nonzero(looked_up.ids))
            return int((looked_up.unfamiliarity > 1).sum()) / max(with_data, 1)
        return sum(self.figures(), Figures()).unfamiliar_share

    @property
    def expected_error(self) -> float:
        """The share of pixels that are expected to be wrong."""
        return sum(self.figures(), Figures()).expected_error

    def figures(self) -> list[Figures]:
        """Return each frame's unfamiliar share and expected error."""
        if self._figures is None:
            figures, items = [Figures()] * len(self.frames), self._labelled_tiles()
            parts = Executor().map("Sampling", tile_figures, self.frames, items)
            for (frame, _), part in zip(items, parts, strict=True):
                figures[frame] += part
            self._figures = figures
        return self._figures

    def estimated_pixels(self) -> dict[str, int] | None:
        """Return each class's pixels in all frames; of a large index, from a subsample.

        In objects mode there is no estimate.
        """
        if self.segmentation.predictor.scores is None:
            return None
        if self._id_pyramid:
            counts = estimated_pixels(self.segmentation, self._subsampled().ids)
        else:
            parts = Executor().map("Counting", counted_pixels, self.frames, self._labelled_tiles())
            counts = np.sum(list(parts), axis=0)
        return {entry.name: round(counts[n]) for n, entry in enumerate(self.classes, 1)}

    @takes(OutputOptions, ResultOptions)
    def save(
        self,
        *paths: storage.PathLike,
        overwrite: bool = False,
        progress: Progress = silent,
        **options: object,
    ) -> list[ClassArea]:
        """Compute all labels once, and write them to each path. An interrupted call resumes.

        Parameters
        ----------
        *paths : path or URL
            Ending in ``.zarr``, ``.tif``, ``.png``, ``.geojson``, ``.gpkg``, ``.csv`` or ``.jpg``.
        overwrite : bool
            Replace existing outputs, once their replacements are complete.
        progress : callable, optional

        Returns
        -------
        list of ClassArea
            For each frame, region and class.
        """
        refuse_unknown(options, OutputOptions, ResultOptions)
        changes = ResultOptions.among(options).given()
        result = self.refined(progress=progress, **changes) if changes else self
        return result.write(Outputs.of(paths, OutputOptions.among(options), overwrite), progress)

    def write(self, outputs: Outputs, progress: Progress = silent) -> list[ClassArea]:
        """Do `save`'s work."""
        tiles = choose_tiles(self._chunked, self._tile)
        labelling = Labelling(
            self.image, self.frames, tiles, self._inputs, self._remember, self._find_places
        )
        return save(outputs, labelling, Executor(progress))

    def _lazy(self, name: str) -> Any:
        last, finish = self.segmentation, operator.methodcaller("compute", name)
        layout = last.dtype_of(name), last.leading_shape(name)
        return over_time([from_tile_work(name, w, finish, *layout) for w in self._work], self.times)

    @functools.cached_property
    def _work(self) -> list[Any]:
        """Each frame's predictions, which all quantities share."""
        layout = self._view_tiles, self.grid.ndim
        return [
            tile_work("predict", one.content_hash, functools.partial(TilePixels, one), *layout)
            for one in self.frames
        ]

    def _subsampled(self) -> Subsample:
        """Return the subsample of the last frame, which is the likeliest to have drifted."""
        last, stride = self.segmentation, subsample_stride(self._chunked)
        if self._subsample is None and self._id_pyramid:
            ids = self._id_pyramid().sample(stride)
            ids = last.within_regions(ids, Box.of_shape(ids.shape), stride)
            self._subsample = Subsample(ids, look_up(last.unfamiliarity_table, ids))
        elif self._subsample is None:
            tiles = list(filter(last.is_labelled, choose_tiles(self._chunked, self._tile)))
            parts = Executor().map("Sampling", subsample_tile, last, tiles)
            self._subsample = Subsample.joined(itertools.chain(*parts), self._chunked)
        return self._subsample

    def _labelled_tiles(self) -> list[tuple[int, Box]]:
        tiles = filter(self.segmentation.is_labelled, choose_tiles(self._chunked, self._tile))
        return list(itertools.product(range(len(self.frames)), tiles))

    def _remember(self, done: Pass) -> None:
        self._figures = done.figures or self._figures
        self._subsample = done.subsample or self._subsample

    def _find_places(self) -> np.ndarray:
        places = self._subsampled().places(self.segmentation)
        return np.insert(places, 0, self.segmentation.source.chunked.image.time, axis=1)


def chunks_for(regions: Regions, chunked: ChunkedImage) -> frozenset[int] | None:
    """Return the chunks whose ids the labels in some regions depend on; None if that is all."""
    numbers = regions.chunks_near(chunked.chunks, chunked.halo)
    return frozenset(numbers) if len(numbers) < len(chunked.chunks) else None


def require_indexed(source: IdSource, regions: Regions | None) -> None:
    """Refuse to label what an index for some regions has left out."""
    if isinstance(source, StoredIds) and source.indexed is not None:
        wanted = regions and chunks_for(regions, source.chunked)
        if not (wanted and wanted <= source.indexed):
            raise InputError(
                f"the index {source.store.location} covers only some regions; build it again with "
                "the `regions=` that you need, or with none, which adds what is missing"
            )


def _look_up_level(
    segmentation: LabelledFrame,
    ids: IdPyramid,
    table: np.ndarray,
    level: int,
    box: Box,
    plane: int | None = None,
) -> np.ndarray:
    found = segmentation.within_regions(ids.read(level, box), box, (1, 2**level, 2**level))
    return (table if plane is None else table[plane])[..., found]


def _checked_level(
    read: Callable[..., np.ndarray], ids: IdPyramid, level: int, stamp: str, box: Box
) -> np.ndarray:
    ids.require_fresh(stamp, level, box)
    return read(level, box)
