"""A segmentation as users meet it: lazy arrays, and the means to save them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiledseg.algorithms.labelling import look_up
from tiledseg.box import Box
from tiledseg.io import storage
from tiledseg.io.outputs.base import ClassArea
from tiledseg.io.pyramid import halvings
from tiledseg.pipeline.execution.dask_array import lazy_tiles
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.export.outputs import Outputs, save
from tiledseg.pipeline.indexing.id_pyramid import IdPyramid
from tiledseg.pipeline.predict.segmentation import ChunkPixels, Segmentation
from tiledseg.pipeline.predict.suggestions import Subsample, subsample_stride, subsample_tile
from tiledseg.pipeline.source.tile_size import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, silent
from tiledseg.quantities import QUANTITIES


class Result:
    """A label for every pixel, computed when it is asked for.

    Arrays are dask arrays over the image's spatial axes, ``(y, x)`` or ``(z, y, x)``; a slice
    computes only its own tiles. For an xarray image they are DataArrays with its coordinates.

    Attributes
    ----------
    labels : array of unsigned integers
        Each pixel's class value; 0 where there is no data.
    confidence : array of float32
        The winning class's probability.
    probabilities : array of float32
        With a first axis in the order of `classes`. They sum to 1 where there is data.
    unfamiliarity : array of float32
        Distance to the nearest scribbled pixel in appearance. Over 1 is far.
    classes : tuple of LabelClass
    image : Image
    grid : Grid
    """

    def __init__(
        self,
        segmentation: Segmentation,
        inputs: Sequence[str],
        tile: int | None,
        id_pyramid: Callable[[], IdPyramid] | None = None,
    ) -> None:
        self.segmentation, self._chunked = segmentation, segmentation.source.chunked
        self.classes, self.image = segmentation.classes, self._chunked.image
        self.grid, self._id_pyramid = self.image.grid, id_pyramid
        self._inputs, self._tile = [*inputs, *self._chunked.locations], tile
        self._view_tiles = choose_tiles(self._chunked, tile, VIEW_PIXELS)
        self._subsample: Subsample | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in QUANTITIES:
            raise AttributeError(f"a Result has no attribute {name!r}")
        return vars(self).setdefault(name, self.image.with_coordinates(self._lazy(name)))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *QUANTITIES]

    @functools.cached_property
    def pyramid(self) -> list[Any]:
        """The labels for a viewer: see `pyramid_of`."""
        return self.pyramid_of("labels")

    def pyramid_of(self, quantity: str) -> list[Any]:
        """Return dask arrays, of which number n has every ``2 ** n``-th pixel in y and x.

        In classes mode on an index, those at least as coarse as the ids are look-ups of the context
        alone, and cost only what they show. The others compute the full-size tiles under them.
        """
        full, levels = self._lazy(quantity), halvings(self._chunked.chunks)
        table = self.segmentation.by_id(QUANTITIES[quantity].compute) if self._id_pyramid else None
        arrays = [full[..., :: 2**level, :: 2**level] for level in range(len(levels))]
        if table is not None and self._id_pyramid:
            ids, table = self._id_pyramid(), table.astype(full.dtype)
            for level in range(max(ids.first_level, 1), len(levels)):
                function = functools.partial(_look_up_level, ids, level, table)
                layout = levels[level], self.grid.ndim, full.dtype, table.shape[:-1]
                arrays[level] = lazy_tiles(quantity, function, *layout, self._chunked.stamp)
        return arrays

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Up to six pixels worth a stroke, the best first, as rows of ``([z,] y, x)``."""
        return self._find_places()[:, -self.grid.ndim :]

    @property
    def unfamiliar_share(self) -> float:
        """The share of pixels with data whose unfamiliarity is over 1, on a grid of a million."""
        return self._subsampled().unfamiliar_share

    def estimated_pixels(self) -> dict[str, int] | None:
        """Estimate each class's pixels from a subsample, unsmoothed. None in objects mode."""
        if (table := self.segmentation.by_id(ChunkPixels.classes)) is None:
            return None
        ids = self._subsampled().ids
        counts = np.bincount(look_up(table, ids).ravel(), minlength=1 + len(self.classes))
        scale = Box.of_shape(self.grid.shape).size / ids.size
        return {entry.name: round(counts[n] * scale) for n, entry in enumerate(self.classes, 1)}

    def save(
        self,
        *paths: storage.PathLike,
        places: storage.PathLike | None = None,
        overwrite: bool = False,
        min_area: float = 0.0,
        progress: Progress = silent,
        **quantities: storage.PathLike | None,
    ) -> list[ClassArea]:
        """Compute all labels once, and write them to each path. An interrupted call resumes.

        Parameters
        ----------
        *paths : path or URL
            Ending in ``.zarr``, ``.tif``, ``.png``, ``.geojson``, ``.csv`` or ``.jpg``.
        places : path or URL, optional
            Also write `places` as ``.geojson``, and ring them in a ``.jpg``.
        overwrite : bool
            Replace existing outputs, once their replacements are complete.
        min_area : float
            The smallest region or hole in GeoJSON: in square micrometres, square metres on a
            map, or pixels if the image is not calibrated.
        progress : callable, optional
        **quantities : path or URL
            Other arrays to write as rasters, such as ``confidence="confidence.tif"``.

        Returns
        -------
        list of ClassArea
        """
        outputs = Outputs.of(
            *paths, overwrite=overwrite, min_area=min_area, **quantities, places=places
        )
        tiles = choose_tiles(self._chunked, self._tile)
        return save(
            outputs, self.segmentation, tiles, self._inputs, self._find_places, Executor(progress)
        )

    def _lazy(self, name: str) -> Any:
        function = functools.partial(self.segmentation.compute, name)
        return lazy_tiles(
            name,
            function,
            self._view_tiles,
            self.grid.ndim,
            self.segmentation.dtype_of(name),
            self.segmentation.leading_shape(name),
        )

    def _subsampled(self) -> Subsample:
        if self._subsample is None and self._id_pyramid:
            ids = self._id_pyramid().sample(subsample_stride(self._chunked))
            self._subsample = Subsample(ids, look_up(self.segmentation.unfamiliarity_table, ids))
        elif self._subsample is None:
            tiles = choose_tiles(self._chunked, self._tile)
            parts = Executor().map("Sampling", subsample_tile, self.segmentation, tiles)
            self._subsample = Subsample.joined(zip(tiles, parts, strict=True), self._chunked)
        return self._subsample

    def _find_places(self, subsample: Subsample | None = None) -> np.ndarray:
        self._subsample = subsample or self._subsample
        return self._subsampled().places(self.segmentation)


def _look_up_level(
    ids: IdPyramid, level: int, table: np.ndarray, stamp: str, box: Box
) -> np.ndarray:
    ids.require_fresh(stamp, level, box)
    return table[..., ids.read(level, box)]
