"""A finished index, ready to answer any set of strokes."""

import dataclasses
import functools
from typing import Any, Literal, Unpack, get_args

import numpy as np

from tiledseg.algorithms.objects.appearance import appearance_table
from tiledseg.algorithms.propagation.graph import NeighbourGraph
from tiledseg.algorithms.propagation.samples import LabelledPixels
from tiledseg.algorithms.propagation.solvers import training_points
from tiledseg.box import Box
from tiledseg.classify.classifier import ClassPredictor, Solution, solve
from tiledseg.classify.connected import join_strokes
from tiledseg.classify.prediction import Predictor
from tiledseg.classify.samples import SampleCache, balance, sample_strokes
from tiledseg.drawn.rasterize import RasterCache
from tiledseg.drawn.strokes import Strokes, strokes_on
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.scribbles import check_options
from tiledseg.io.scribbles.base import ScribbleOptions
from tiledseg.label.finishing import Finishing, ResultOptions, take_result_options
from tiledseg.label.objects import StrokedGraph, connect, require_objects_fit
from tiledseg.label.segmentation import Segmentation
from tiledseg.pipeline.execution.dask_array import lazy_tiles
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.features.network import Network
from tiledseg.pipeline.indexing.id_pyramid import IdPyramid
from tiledseg.pipeline.indexing.ids import ComputedIds, StoredIds
from tiledseg.pipeline.indexing.manifest import reopen, shards_of
from tiledseg.pipeline.indexing.records import Merged, Pilot
from tiledseg.pipeline.indexing.store import IndexStore
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, silent
from tiledseg.results.result import Result, require_indexed

Mode = Literal["classes", "objects"]
Solver = Literal["guided", "published"]


class SolveOptions(ScribbleOptions, ResultOptions, total=False):
    """The options for the scribbles and for the result, together."""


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
        self._rasters: RasterCache = {}
        self._samples: SampleCache = {}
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

    def segment(
        self,
        scribbles: Any,
        *,
        mode: Mode = "classes",
        solver: Solver = "guided",
        tile: int | None = None,
        progress: Progress = silent,
        **options: Unpack[SolveOptions],
    ) -> Result:
        """Solve for a set of strokes.

        Parameters
        ----------
        scribbles : path, array, parsed GeoJSON or Strokes
            In a mask, 0 is "not scribbled".
        mode : {"classes", "objects"}
            Label all that looks like a stroke, or only what is connected to it.
        solver : {"guided", "published"}
            The second is the papers' method, unchanged.
        tile : int, optional
            Side, in pixels, of one task's work. It changes no label.
        progress : callable, optional
        **options
            See `ScribbleOptions` and `ResultOptions`.

        Returns
        -------
        Result
        """
        check_method(mode, solver)
        reading: Any = dict(options)
        given = take_result_options(reading)
        check_options(reading, scribbles, edits=given.get("edits"))
        strokes = strokes_on(scribbles, self.ids.chunked, reading, progress, 2, self._rasters)
        finishing = Finishing(strokes.classes).updated(given, self.image, reading, progress)
        return self.solve(strokes, finishing, mode, solver, tile, progress)

    def solve(
        self,
        strokes: Strokes,
        finishing: Finishing,
        mode: Mode,
        solver: Solver,
        tile: int | None,
        progress: Progress,
    ) -> Result:
        """Do `segment`'s work on inputs that have been read."""
        require_indexed(self.ids, finishing.regions)
        if mode == "objects":
            return self.connect(strokes, solver, tile, progress).with_finishing(finishing)
        strokes, solution = self._fitted(strokes), self.propagate(strokes, solver, progress)
        predictor = ClassPredictor(self.ids, solution, strokes)
        return self._result(predictor, strokes, solution.training_points, tile, finishing)

    def propagate(
        self, strokes: Strokes, solver: Solver = "guided", progress: Progress = silent
    ) -> Solution:
        """Score every representative for every class: the solve of classes mode."""
        check_method("classes", solver)
        strokes = self._fitted(strokes)
        labelled = self._sample(strokes, progress)
        chosen, scales = self.ids.pilot.set, self.ids.chunked.scales
        solution = solve(self._graph, chosen, labelled, scales, solver, len(strokes.classes))
        return dataclasses.replace(solution, solved_for=self._hash_with(strokes))

    def label(self, strokes: Strokes, solution: Solution, tile: int | None = None) -> Result:
        """Map the solution that `propagate` gave for these strokes back to the pixels, lazily."""
        strokes = self._fitted(strokes)
        shape = len(strokes.classes), 1 + len(self.representatives)
        if solution.solved_for != self._hash_with(strokes) or solution.scores.shape != shape:
            raise InputError("this solution is of other strokes or another index; propagate again")
        return self._result(
            ClassPredictor(self.ids, solution, strokes), strokes, solution.training_points, tile
        )

    def connect(
        self,
        strokes: Strokes,
        solver: Solver = "guided",
        tile: int | None = None,
        progress: Progress = silent,
    ) -> Result:
        """Run objects mode: a pass over all tiles and a join, after which labels are lazy."""
        check_method("objects", solver)
        require_indexed(self.ids, None)
        strokes = self._fitted(strokes)
        labelled = self._sample(strokes, progress, needs_all=True)
        require_objects_fit(self.ids.chunked, strokes, solver)
        embedding, appearance = self.ids.pilot.set.embedding, None
        if solver == "guided":
            scores = self.propagate(strokes, solver, progress).scores
            appearance = appearance_table(scores, self.representatives, embedding, labelled)
        tiles = choose_tiles(self.ids.chunked, tile, 4 * VIEW_PIXELS)
        predictor = connect(StrokedGraph(self.ids, strokes, appearance), tiles, Executor(progress))
        return self._result(predictor, strokes, training_points(embedding, labelled), tile)

    def id_pyramid(self, progress: Progress = silent) -> IdPyramid:
        """Return the subsampled ids behind `Result.pyramid`. They are built once, and stored."""
        if self._id_pyramid is None:
            self._id_pyramid = IdPyramid.of(self.ids, Executor(progress))
        return self._id_pyramid

    def _result(
        self,
        predictor: Predictor,
        strokes: Strokes,
        points: np.ndarray,
        tile: int | None,
        finishing: Finishing | None = None,
    ) -> Result:
        require_indexed(self.ids, finishing.regions if finishing else None)
        segmentation = Segmentation(self.ids, predictor, strokes.classes, points, strokes)
        inputs = [self.location, *filter(None, [strokes.location])]
        return Result(self.image, [segmentation], inputs, tile, self.id_pyramid, finishing)

    def _fitted(self, strokes: Strokes) -> Strokes:
        """Return strokes on this index's chunks, or refuse those of another grid."""
        return strokes_on(strokes, self.ids.chunked, {}, silent, 2)

    def _hash_with(self, strokes: Strokes) -> str:
        return digest(self.ids.content_hash, strokes.content_hash)

    def _sample(
        self, strokes: Strokes, progress: Progress, needs_all: bool = False
    ) -> LabelledPixels:
        ids, executor, chunks = self.ids, Executor(progress), self.ids.chunked.chunks
        # Strokes outside the indexed chunks still teach, through ids that are computed for them.
        is_stored = {
            n: all(map(ids.is_indexed, chunks.touching(ids.chunked.window(chunks[n]))))
            for n in strokes.chunks
        }
        near, far = (
            dataclasses.replace(
                strokes,
                chunks={n: c for n, c in strokes.chunks.items() if is_stored[n] == side},
                beyond=strokes.beyond if side else None,
            )
            for side in (True, False)
        )
        computed = ComputedIds(
            ids.chunked, ids.pilot, ids.representatives, "", token_folder=ids.token_folder
        )
        samples = sample_strokes(ids, near, executor, self._samples)
        samples += sample_strokes(computed, far, executor, {})
        return balance(join_strokes(samples), strokes.classes, None if needs_all else progress)

    @functools.cached_property
    def _graph(self) -> NeighbourGraph:
        return NeighbourGraph.of(self.representatives)


def _checked_pixels(ids: StoredIds, tile: Box) -> np.ndarray:
    block = ids.read(tile)
    pixels = ids.chunked.picture(block)[:, *tile.within(block.box).slices]
    return pixels.astype(ids.chunked.image.read_dtype)


def check_method(mode: str, solver: str, features: Any = None) -> None:
    """Refuse an unknown mode or solver, or one that would not use a network that is asked for."""
    if isinstance(features, Network) and (mode == "objects" or solver == "published"):
        raise InputError("pretrained `features=` are used only by the default mode and solver")
    for name, value, choices in (("mode", mode, Mode), ("solver", solver, Solver)):
        if value not in get_args(choices):
            raise InputError(f"`{name}=` must be {' or '.join(get_args(choices))}, not {value!r}")


def stride_for(solver: str, stride: int | None) -> int | None:
    """Return the stride to index at. The papers' method gives every pixel a representative."""
    return 1 if stride is None and solver == "published" else stride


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
