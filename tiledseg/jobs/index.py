"""A finished index, ready to answer any set of strokes."""

import dataclasses
import functools
from typing import Any

import numpy as np

from tiledseg.box import Box
from tiledseg.classify.fit import Memory, fit
from tiledseg.classify.solution import Solution
from tiledseg.drawn.rasterize import RasterCache
from tiledseg.drawn.strokes import Strokes, strokes_hash, strokes_on
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_SOLVING, Options, Solver
from tiledseg.pipeline.execution.dask_array import lazy_tiles
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.id_pyramid import IdPyramid
from tiledseg.pipeline.indexing.ids import StoredIds
from tiledseg.pipeline.indexing.manifest import reopen, shards_of
from tiledseg.pipeline.indexing.records import Merged, Pilot
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, silent
from tiledseg.results.result import Result


class Index:
    """An image's representatives and I_x. Get one from `build_index` or `open_index`.

    Attributes
    ----------
    location : str
    image : Image
    representatives : ndarray of shape (n, 16)
    delta : float
        The novelty threshold, in the embedding's units.
    coverage : float
        No indexed pixel is farther than this from its representative.
    stride : int
        The index holds every so many pixels along the finest axis.
    tiles_indexed : int
        Tiles that the call which returned this object had to index.
    """

    def __init__(
        self,
        store: IndexStore,
        chunked: ChunkedImage,
        pilot: Pilot,
        merged: Merged,
        tiles_indexed: int = 0,
    ) -> None:
        self.location, self.image, self.tiles_indexed = store.location, chunked.image, tiles_indexed
        self.representatives, self.delta = merged.points, pilot.set.delta
        self.coverage, self.stride = merged.coverage, max(chunked.stride)
        shards = shards_of(chunked, store.read_manifest() or {})
        self.ids = StoredIds(
            chunked,
            pilot,
            merged.points,
            merged.index_hash,
            store,
            shards,
            merged.merge_id,
            merged.chunks,
            token_folder=store.path("tokens"),
        )
        self.rasters: RasterCache = {}
        self.memory = Memory()
        self._id_pyramid: IdPyramid | None = None

    @property
    def is_constant(self) -> bool:
        """Whether all pixels look alike, so that no stroke can tell any apart."""
        return len(self.representatives) == 1

    @functools.cached_property
    def pixels(self) -> Any:
        """The image as it was indexed: a lazy dask array of shape ``(channels, [z,] y, x)``.

        Computing a part that has changed since raises `StaleIndexError`.
        """
        tiles, image = choose_tiles(self.ids.chunked, None, VIEW_PIXELS), self.image
        read = functools.partial(_checked_pixels, self.ids)
        return lazy_tiles(
            "pixels",
            (self.location, self.ids.content_hash),
            read,
            tiles,
            image.grid.ndim,
            image.read_dtype,
            (len(image.channels),),
        )

    @takes(*FOR_SOLVING)
    def segment(
        self, scribbles: object, *, progress: Progress = silent, **options: object
    ) -> Result:
        """Solve for a set of strokes.

        Parameters
        ----------
        scribbles : path, array, parsed GeoJSON or Strokes
            In a mask, 0 is "not scribbled".
        progress : callable, optional

        Returns
        -------
        Result
        """
        from tiledseg.jobs.job import Job  # Imported late, since a job may build an index.

        given = Options.allowing(FOR_SOLVING, options)
        return Job.of(self.image, scribbles, given, progress, self).run(progress, self)

    def propagate(
        self, strokes: Strokes, solver: Solver = "guided", progress: Progress = silent
    ) -> Solution:
        """Score every representative for every class: the solve of classes mode."""
        strokes, solver = self._fitted(strokes), Options(solver=solver).solver
        solution = fit([self.ids], [strokes], solver, Executor(progress), memory=self.memory)
        return dataclasses.replace(solution, solved_for=self._hash_with(strokes))

    def label(self, strokes: Strokes, solution: Solution, tile: int | None = None) -> Result:
        """Map the solution that `propagate` gave for these strokes back to the pixels, lazily."""
        strokes = self._fitted(strokes)
        shape = len(strokes.classes), 1 + len(self.representatives)
        if solution.solved_for != self._hash_with(strokes) or solution.scores.shape != shape:
            raise InputError("this solution is of other strokes or another index; propagate again")
        from tiledseg.jobs.job import Job

        job = Job.of(self.image, strokes, Options(tile=tile), silent, self)
        return job.run(silent, self, solution)

    def connect(
        self,
        strokes: Strokes,
        solver: Solver = "guided",
        tile: int | None = None,
        progress: Progress = silent,
    ) -> Result:
        """Run objects mode: a pass over all tiles and a join, after which labels are lazy."""
        return self.segment(strokes, mode="objects", solver=solver, tile=tile, progress=progress)

    def id_pyramid(self, progress: Progress = silent) -> IdPyramid:
        """Return the subsampled ids behind `Result.pyramid`. They are built once, and stored."""
        if self._id_pyramid is None:
            self._id_pyramid = IdPyramid.of(self.ids, Executor(progress))
        return self._id_pyramid

    def _fitted(self, strokes: Strokes) -> Strokes:
        """Return strokes on this index's chunks, or refuse those of another grid."""
        return strokes_on(strokes, self.ids.chunked, Options(), silent, 2)

    def _hash_with(self, strokes: Strokes) -> str:
        return digest(self.ids.content_hash, strokes_hash(strokes))


def _checked_pixels(ids: StoredIds, tile: Box) -> np.ndarray:
    block = ids.read(tile)
    pixels = ids.chunked.picture(block)[:, *tile.within(block.box).slices]
    return pixels.astype(ids.chunked.image.read_dtype)


def open_index(path: storage.PathLike, *, image: Any = None, features: Any = None) -> Index:
    """Open a finished index.

    Parameters
    ----------
    path : path or URL
    image : path, URL or Image, optional
        Where the image is now, if it has moved. Its pixels are checked as they are read.
    features : TileFeatures, Image or str, optional
        The feature function that the index was built with; or ready-made features or pretrained
        weights that moved.

    Returns
    -------
    Index
    """
    store = IndexStore(storage.locate(path))
    if (manifest := store.read_manifest()) is None:
        problem = "is not an index" if storage.exists(store.location) else "does not exist"
        raise InputError(f"{store.location} {problem}")
    pilot, merged = store.read_pilot(), store.read_merged()
    if pilot is None or merged is None:
        raise InputError(
            f"the index {store.location} is unfinished or corrupt; build it again, which resumes"
        )
    return Index(store, reopen(store, manifest, image, features), pilot, merged)
