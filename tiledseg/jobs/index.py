"""A finished index as users meet it, ready to answer any set of strokes."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.box import Box
from tiledseg.classify.fit import fit
from tiledseg.classify.solution import Solution
from tiledseg.drawn.strokes import Strokes, strokes_hash, strokes_on
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.jobs.job import Job
from tiledseg.jobs.model import unwrapped
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_SOLVING, Options, Solver
from tiledseg.pipeline.execution.dask_array import lazy_tiles
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.ids import StoredIds
from tiledseg.pipeline.indexing.manifest import reopen
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.tile_size import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, reporter, silent
from tiledseg.results.result import Result

if TYPE_CHECKING:
    import dask.array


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
    is_constant : bool
        Whether all pixels look alike, so that no stroke can tell any apart.
    """

    def __init__(self, stored: StoredIndex) -> None:
        self.location = stored.location
        self.image = stored.ids.chunked.image
        self.representatives = stored.ids.representatives
        self.delta = stored.ids.pilot.set.delta
        self.coverage = stored.coverage
        self.stride = max(stored.ids.chunked.stride)
        self.tiles_indexed = stored.tiles_indexed
        self.is_constant = stored.is_constant
        self._stored = stored

    def __repr__(self) -> str:
        return f"<tiledseg.Index at {self.location}: {len(self.representatives):,} representatives>"

    @functools.cached_property
    def pixels(self) -> "dask.array.Array":
        """The image as it was indexed: a lazy dask array of shape ``(channels, [z,] y, x)``.

        Computing a part that has changed since raises `StaleIndexError`.
        """
        ids = self._stored.ids
        return lazy_tiles(
            "pixels",
            identity=(self.location, ids.content_hash),
            function=functools.partial(_checked_pixels, ids),
            tiles=choose_tiles(ids.chunked, None, VIEW_PIXELS),
            ndim=self.image.grid.ndim,
            dtype=self.image.read_dtype,
            leading=(len(self.image.channels),),
        )

    @takes(*FOR_SOLVING)
    def segment(
        self, scribbles: object, *, progress: Progress | bool = silent, **options: object
    ) -> Result:
        """Solve for a set of strokes.

        Parameters
        ----------
        scribbles : path, array of shape ([z,] y, x), parsed GeoJSON or Strokes
            In a mask, 0 is "not scribbled".
        progress : callable or True, optional

        Returns
        -------
        Result

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> index = tiledseg.build_index(image)
        >>> index.segment(scribbles).labels[0, [10, 50]].compute().tolist()
        [1, 2]
        """
        progress = reporter(progress)
        given = Options.allowing(FOR_SOLVING, options)
        job = Job.of(self.image, unwrapped(scribbles), given, progress, self._stored)
        return job.run(progress, self._stored)

    def propagate(
        self, strokes: Strokes, solver: Solver = "guided", progress: Progress | bool = silent
    ) -> Solution:
        """Score every representative for every class: the solve of classes mode.

        Parameters
        ----------
        strokes : Strokes
        solver : {"guided", "published"}
        progress : callable or True, optional

        Returns
        -------
        Solution

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> index = tiledseg.build_index(image)
        >>> strokes = tiledseg.read_strokes(scribbles, index.image)
        >>> index.propagate(strokes).scores.shape == (2, 1 + len(index.representatives))
        True
        """
        progress = reporter(progress)
        strokes = self._fitted(strokes)
        checked = Options(solver=solver)
        index = self._stored
        executor = Executor(progress)
        solution = fit([index.ids], [strokes], checked, executor, memory=index.memory)
        return dataclasses.replace(solution, solved_for=self._hash_with(strokes))

    def label(self, strokes: Strokes, solution: Solution, tile: int | None = None) -> Result:
        """Map a solution back to the pixels, lazily.

        Parameters
        ----------
        strokes : Strokes
        solution : Solution
            What `propagate` gave for these strokes.
        tile : int, optional
            The side, in pixels, of one task's work.

        Returns
        -------
        Result

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> index = tiledseg.build_index(image)
        >>> strokes = tiledseg.read_strokes(scribbles, index.image)
        >>> index.label(strokes, index.propagate(strokes)).labels[0, [10, 50]].compute().tolist()
        [1, 2]
        """
        strokes = self._fitted(strokes)
        shape = len(strokes.classes), 1 + len(self.representatives)
        if solution.solved_for != self._hash_with(strokes) or solution.scores.shape != shape:
            raise InputError("this solution is of other strokes or another index; propagate again")
        job = Job.of(self.image, strokes, Options(tile=tile), silent, self._stored)
        return job.run(silent, self._stored, solution)

    def connect(
        self,
        strokes: Strokes,
        solver: Solver = "guided",
        tile: int | None = None,
        progress: Progress | bool = silent,
    ) -> Result:
        """Run objects mode: a pass over all tiles and a join, after which labels are lazy.

        Parameters
        ----------
        strokes : Strokes
        solver : {"guided", "published"}
        tile : int, optional
            The side, in pixels, of one task's work.
        progress : callable or True, optional

        Returns
        -------
        Result

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> index = tiledseg.build_index(image)
        >>> strokes = tiledseg.read_strokes(scribbles, index.image)
        >>> index.connect(strokes).labels[0, [10, 50]].compute().tolist()
        [1, 2]
        """
        return self.segment(strokes, mode="objects", solver=solver, tile=tile, progress=progress)

    def _fitted(self, strokes: Strokes) -> Strokes:
        """Return strokes on this index's chunks, or refuse those of another grid."""
        return strokes_on(strokes, self._stored.ids.chunked, Options(), silent, 2)

    def _hash_with(self, strokes: Strokes) -> str:
        return digest(self._stored.ids.content_hash, strokes_hash(strokes))


def _checked_pixels(ids: StoredIds, tile: Box) -> np.ndarray:
    block = ids.read(tile)
    pixels = ids.chunked.picture(block)[:, *tile.within(block.box).slices]
    return pixels.astype(ids.chunked.image.read_dtype)


def open_index(path: storage.PathLike, *, image: object = None, features: object = None) -> Index:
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

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> built = tiledseg.build_index(np.eye(64), "line.tsindex")
    >>> tiledseg.open_index("line.tsindex").pixels.shape
    (1, 64, 64)
    """
    store = IndexStore(storage.locate(path))
    manifest = store.read_manifest()
    if manifest is None:
        problem = "is not an index" if storage.exists(store.location) else "does not exist"
        raise InputError(f"{store.location} {problem}")
    pilot = store.read_pilot()
    merged = store.read_merged()
    if pilot is None or merged is None:
        raise InputError(
            f"the index {store.location} is unfinished or corrupt; build it again, which resumes"
        )
    chunked = reopen(store, manifest, image, features)
    return Index(StoredIndex.of(store, chunked, pilot, merged))
