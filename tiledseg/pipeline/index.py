"""A finished index, ready to answer any set of strokes."""

from functools import cached_property
from typing import Any, Literal, Unpack, get_args

import numpy as np

from tiledseg.algorithms.objects import appearance_table
from tiledseg.algorithms.propagation import NeighbourGraph
from tiledseg.algorithms.solvers import LabelledPixels, known_points
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.scribbles.base import ScribbleOptions
from tiledseg.pipeline.classes_mode import ClassLabeller, Solution, solve
from tiledseg.pipeline.index_result import IndexResult
from tiledseg.pipeline.lazy import lazy_pixels
from tiledseg.pipeline.lookup import Lookup
from tiledseg.pipeline.manifest import reader_from
from tiledseg.pipeline.objects_mode import StrokedGraph, connect, require_objects_fit
from tiledseg.pipeline.overview import Overview
from tiledseg.pipeline.reader import Reader, TileFeatures
from tiledseg.pipeline.records import Merged, Pilot
from tiledseg.pipeline.runner import Runner, require_shared
from tiledseg.pipeline.sampling import SampleCache, balance, sample_strokes
from tiledseg.pipeline.scanning import ScanCache
from tiledseg.pipeline.store import IndexStore
from tiledseg.pipeline.strokes import Strokes, scan_strokes
from tiledseg.pipeline.tiles import VIEW_PIXELS, choose_tiles
from tiledseg.progress import Progress, silent

Mode = Literal["classes", "objects"]
Solver = Literal["guided", "published"]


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
        No pixel is farther than this from its representative.
    tiles_indexed : int
        Tiles that the call which returned this object had to index.
    """

    def __init__(
        self,
        store: IndexStore,
        reader: Reader,
        pilot: Pilot,
        merged: Merged,
        tiles_indexed: int = 0,
    ) -> None:
        self.location, self.image, self.tiles_indexed = store.location, reader.image, tiles_indexed
        self.representatives, self.delta, self.coverage = (
            merged.points,
            pilot.set.delta,
            merged.coverage,
        )
        self.lookup = Lookup(store, reader, pilot.mix, len(pilot.set.points), merged.build)
        self.pilot, self.content = pilot, merged.content
        self._rasters: ScanCache = {}
        self._samples: SampleCache = {}
        self._overview: Overview | None = None

    @property
    def is_constant(self) -> bool:
        """Whether all pixels look alike, so that no stroke can tell any apart."""
        return len(self.representatives) == 1

    @cached_property
    def pixels(self) -> Any:
        """The image as it was indexed: a lazy dask array of shape ``(channels, [z,] y, x)``."""
        tiles = choose_tiles(self.lookup.reader, None, VIEW_PIXELS)
        return lazy_pixels(self.image, tiles, self.lookup.store)

    def segment(
        self,
        scribbles: Any,
        *,
        mode: Mode = "classes",
        solver: Solver = "guided",
        tile: int | None = None,
        progress: Progress = silent,
        **options: Unpack[ScribbleOptions],
    ) -> IndexResult:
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
            See `ScribbleOptions`.

        Returns
        -------
        Result
        """
        check_method(mode, solver)
        strokes = scan_strokes(scribbles, self.lookup.reader, options, progress, 2, self._rasters)
        if mode == "objects":
            return self.connect(strokes, solver, tile, progress)
        return self.label(strokes, self.propagate(strokes, solver, progress), tile)

    def propagate(
        self, strokes: Strokes, solver: Solver = "guided", progress: Progress = silent
    ) -> Solution:
        """Score every representative for every class: stage 4 of classes mode."""
        labelled, surroundings = self._sample(strokes, progress)
        return solve(
            self._graph, self.pilot.set, labelled, surroundings, self.lookup.reader.scales, solver
        )

    def label(self, strokes: Strokes, solution: Solution, tile: int | None = None) -> IndexResult:
        """Map a solution back to the pixels, lazily: stage 5 of classes mode."""
        labeller = ClassLabeller(self.lookup, self.content, strokes, solution)
        return IndexResult(self, labeller, strokes, solution.nodes, tile)

    def connect(
        self,
        strokes: Strokes,
        solver: Solver = "guided",
        tile: int | None = None,
        progress: Progress = silent,
    ) -> IndexResult:
        """Run objects mode: a pass over all tiles and a join, after which labels are lazy."""
        reader, runner = self.lookup.reader, Runner(progress)
        require_objects_fit(reader, strokes, solver)
        require_shared(self.location, reader.locations)
        labelled, _ = self._sample(strokes, progress)
        embedding, appearance = self.pilot.set.embedding, None
        if solver == "guided":
            scores = self.propagate(strokes, solver, progress).scores
            appearance = appearance_table(scores, self.representatives, embedding, labelled)
        graph = StrokedGraph(self.lookup, strokes, appearance)
        labeller = connect(graph, self.content, choose_tiles(reader, tile), runner)
        return IndexResult(self, labeller, strokes, known_points(embedding, labelled), tile)

    def overview(self, progress: Progress = silent) -> Overview:
        """Return the subsampled ids behind `Result.pyramid`. They are built once, and stored."""
        if self._overview is None:
            count = len(self.representatives)
            self._overview = Overview.of(self.lookup, self.content, count, Runner(progress))
        return self._overview

    def _sample(self, strokes: Strokes, progress: Progress) -> tuple[LabelledPixels, np.ndarray]:
        samples = sample_strokes(self.lookup, strokes, Runner(progress), self._samples)
        return balance(samples, strokes.classes)

    @cached_property
    def _graph(self) -> NeighbourGraph:
        return NeighbourGraph.of(self.representatives)


def check_method(mode: str, solver: str) -> None:
    """Refuse an unknown mode or solver."""
    for name, value, choices in (("mode", mode, Mode), ("solver", solver, Solver)):
        if value not in get_args(choices):
            raise InputError(f"{name} must be {' or '.join(get_args(choices))}, not {value!r}")


def open_index(
    path: storage.PathLike, *, image: Any = None, features: TileFeatures | Image | None = None
) -> Index:
    """Open a finished index.

    Parameters
    ----------
    path : path or URL
    image : path, URL or Image, optional
        Where the image is now, if it has moved. Its pixels are checked as they are read.
    features : TileFeatures or Image, optional
        The feature function that the index was built with; or ready-made features that moved.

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
        raise InputError(f"the index {store.location} is unfinished; build it again, which resumes")
    return Index(store, reader_from(store, manifest, image, features), pilot, merged)
