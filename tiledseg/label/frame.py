"""The tile loop: from a source of ids and a predictor to any per-pixel quantities."""

import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tiledseg.algorithms.labelling.published import look_up
from tiledseg.algorithms.morphology.cleanup import Cleanup
from tiledseg.algorithms.propagation.familiarity import unfamiliarity
from tiledseg.box import Box, Triple
from tiledseg.classes import LabelClass, value_table
from tiledseg.classify.prediction import ChunkPredictor, Predictor
from tiledseg.drawn.regions import Regions
from tiledseg.drawn.strokes import Strokes, strokes_hash
from tiledseg.io.chunk_files import ChunkFiles
from tiledseg.io.hashing import digest
from tiledseg.pipeline.indexing.ids import ChunkIds, ComputedIds, IdSource, StoredIds
from tiledseg.quantities import Pixels, quantity


@dataclass(frozen=True)
class LabelledFrame:
    """All that a task needs to compute any tile of a result.

    Attributes
    ----------
    source : IdSource
    predictor : Predictor
    classes : tuple of LabelClass
        The predictor's, followed by any that only the edits have.
    training_points : ndarray of shape (n, DIMENSIONS)
    strokes : Strokes or None
        Those on this image, whose pixels keep their class.
    cleanup, regions, edits
        What is done to the prediction, in this order.
    uncleaned : ChunkFiles or None
        The labels of `for_cleanup`, if they have been stored.
    taken_out : tuple of LabelClass
        Those whose pixels are not a part of the sample, and so of no density's area.
    labels_whole_chunks : bool
        Whether the labels, and nothing else, go on past the regions to the edges of their chunks.
    """

    source: IdSource
    predictor: Predictor
    classes: tuple[LabelClass, ...]
    training_points: np.ndarray
    strokes: Strokes | None = None
    regions: Regions | None = None
    cleanup: Cleanup | None = None
    edits: tuple[Strokes, ...] = ()
    uncleaned: ChunkFiles | None = None
    taken_out: tuple[LabelClass, ...] = ()
    labels_whole_chunks: bool = False

    @property
    def content_hash(self) -> str:
        """A hash that changes whenever any pixel of the result might."""
        hashes = [
            self.source.content_hash,
            self.predictor.content_hash,
            strokes_hash(self.strokes) if self.strokes else None,
            self.regions.content_hash if self.regions else None,
            *map(strokes_hash, self.edits),
        ]
        cleanup = dataclasses.astuple(self.cleanup) if self.cleanup else None
        return digest(hashes, cleanup, [entry.value for entry in self.classes])

    @functools.cached_property
    def unfamiliarity_table(self) -> np.ndarray:
        """The unfamiliarity of each global id."""
        return np.pad(self.unfamiliarity_of(self.source.representatives), (1, 0))

    def unfamiliarity_of(self, points: np.ndarray) -> np.ndarray:
        """Return the unfamiliarity of ``(n, DIMENSIONS)`` embedded points."""
        return unfamiliarity(points, self.training_points, self.source.pilot.set.delta)

    def dtype_of(self, name: str) -> np.dtype:
        """Return the type of a quantity."""
        return np.dtype(quantity(name).dtype or value_table(self.classes).dtype)

    def leading_shape(self, name: str) -> tuple[int, ...]:
        """Return a quantity's shape before its spatial axes."""
        return (len(self.classes),) if quantity(name).per_class else ()

    def is_labelled(self, box: Box) -> bool:
        """Return whether any of a box lies in a region."""
        return self.regions is None or self.regions.touches(box)

    def chunks_in(self, tile: Box) -> Iterator["ChunkPixels"]:
        """Yield the chunks of a tile. They share one read, made when it is first needed."""
        chunks = self.source.chunked.chunks
        numbers = [number for number in chunks.touching(tile) if self.is_labelled(chunks[number])]

        @functools.cache
        def readers() -> _Readers:
            box = chunks.around(numbers)
            # The tables that a source prepares go with this copy. A movie would keep each frame's.
            source = dataclasses.replace(self.source)
            block = source.read(box)
            return _Readers(
                ids=source.of_block(block, self.predictor.margin),
                predict=self.predictor.of_block(block, box),
            )

        ready: dict[int, ChunkPixels] = {}
        if self.cleanup and numbers:
            ready = {number: ChunkPixels(self, chunks[number], readers) for number in numbers}
            masks = {n: pixels.in_any_region for n, pixels in ready.items() if self.regions}
            rasters = self.cleanup.apply(numbers, chunks, self._before_cleanup, masks)
            for number in numbers:
                ready[number].keep_cleaned(rasters.pop(0))
        for number in chunks.touching(tile):
            yield (
                ready.pop(number) if number in ready else ChunkPixels(self, chunks[number], readers)
            )

    def with_source(self, source: IdSource) -> "LabelledFrame":
        """Return the same frame with another source of ids, which its predictor reads too."""
        predictor = dataclasses.replace(self.predictor, source=source)  # type: ignore[type-var]
        return dataclasses.replace(self, source=source, predictor=predictor)

    def without_cleanup(self) -> "LabelledFrame":
        """Return the prediction within the regions, with its classes' positions as their values."""
        numbered = enumerate(self.classes, 1)
        classes = tuple(dataclasses.replace(entry, value=number) for number, entry in numbered)
        return dataclasses.replace(self, classes=classes, cleanup=None, edits=(), uncleaned=None)

    def for_cleanup(self) -> "LabelledFrame":
        """Return what the clean-up reads. It judges what the regions cut by its whole size."""
        return dataclasses.replace(self.without_cleanup(), labels_whole_chunks=True)

    def in_other_regions(self, regions: Regions | None) -> "LabelledFrame":
        """Return a frame that labels those, or everything, whether or not its index covers them."""
        frame = dataclasses.replace(self, regions=regions)
        index = self.source
        if isinstance(index, StoredIds) and index.indexed is not None:
            computed = ComputedIds(
                index.chunked, index.pilot, index.representatives, index.content_hash
            )
            return frame.with_source(computed)
        return frame

    def compute(self, name: str, tile: Box) -> np.ndarray:
        """Return one quantity over a tile of whole chunks."""
        return TilePixels(self, tile).compute(name)

    def by_id(self, name: str) -> np.ndarray | None:
        """Return a quantity for each global id, or None if ids alone cannot decide it."""
        if self.predictor.scores is None and name != "unfamiliarity":
            return None
        return quantity(name).compute(self.id_table)[..., 0, 0, :]

    @functools.cached_property
    def id_table(self) -> "IdPixels":
        """Each global id, as if it were a pixel."""
        return IdPixels(self)

    def within_regions(self, ids: np.ndarray, box: Box, stride: Triple) -> np.ndarray:
        """Blank the ids outside the regions, in a box on the grid of every `stride`-th pixel."""
        return ids if self.regions is None else np.where(self.regions.hold(box, stride), ids, 0)

    def _before_cleanup(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        chunks = self.source.chunked.chunks
        plain = self.for_cleanup()
        beyond = plain.in_other_regions(None)
        for number in numbers:
            if not self.is_labelled(chunks[number]):
                yield beyond.compute("labels", chunks[number])
            elif self.uncleaned:
                yield self.uncleaned.read_chunk(number)
            else:
                yield plain.compute("labels", chunks[number])


class FrameTile(NamedTuple):
    """A box in one of a result's frames, which are numbered from 0."""

    frame_number: int
    tile: Box


def labelled_tiles(frames: Sequence[LabelledFrame], tiles: Iterable[Box]) -> list[FrameTile]:
    """Return, frame by frame, the tiles that reach into the regions."""
    pairs = itertools.product(range(len(frames)), filter(frames[0].is_labelled, tiles))
    return [FrameTile(number, tile) for number, tile in pairs]


class _Readers(NamedTuple):
    """What gives the ids and the prediction of any chunk of a tile that has been read."""

    ids: Callable[[Box], ChunkIds]
    predict: ChunkPredictor


class IdPixels(Pixels):
    """The `Pixels` of the global ids, as ``(1, 1, ids)``: the context without any smoothing."""

    def __init__(self, frame: LabelledFrame) -> None:
        self._frame = frame

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """The scores ``(classes, ids)``, with 0 for no data and for the edits' classes."""
        scores = self._frame.predictor.scores
        assert scores is not None
        added_classes = len(self._frame.classes) - len(scores)
        return np.pad(scores[:, 1:], [(0, added_classes), (1, 0)])

    def classes(self) -> np.ndarray:
        """Return 1 + each id's position in the class table."""
        return np.r_[0, 1 + self.shares[:, 1:].argmax(axis=0)].astype(np.uint8)[None, None]

    def labels(self) -> np.ndarray:
        """Return each id's class value."""
        return value_table(self._frame.classes)[self.classes()]

    def probabilities(self) -> np.ndarray:
        """Return each id's scores."""
        return self.shares[:, None, None]

    def unfamiliarity(self) -> np.ndarray:
        """Return each id's distance to the nearest scribbled pixel."""
        return self._frame.unfamiliarity_table[None, None]


class TilePixels:
    """The chunks of a tile, from which several quantities can be taken for the work of one."""

    def __init__(self, frame: LabelledFrame, tile: Box) -> None:
        self._frame = frame
        self._tile = tile
        self._lock = threading.Lock()
        self._chunks = list(frame.chunks_in(tile))
        for pixels in self._chunks:
            pixels.classes()

    def __reduce__(self) -> tuple[object, ...]:
        return TilePixels, (self._frame, self._tile)

    def __sizeof__(self) -> int:
        return 16 * self._tile.size  # So that Dask brings tasks to this, and does not move it.

    def compute(self, name: str) -> np.ndarray:
        """Return one quantity over the tile."""
        shape = self._frame.leading_shape(name) + self._tile.shape
        values = np.empty(shape, self._frame.dtype_of(name))
        with self._lock:
            for pixels in self._chunks:
                values[pixels.chunk.within(self._tile).index] = quantity(name).compute(pixels)
        return values


class ChunkPixels(Pixels):
    """The `Pixels` of one chunk. Ids and the prediction are computed when first needed.

    Attributes
    ----------
    chunk : Box
    masks : dict of RegionMask
        That of each region that reaches into the chunk, by its number.
    cleaned : ndarray or None
        The classes after any clean-up, and before the edits.
    """

    def __init__(self, frame: LabelledFrame, chunk: Box, readers: Callable[[], _Readers]) -> None:
        self.chunk = chunk
        self.cleaned: np.ndarray | None = None
        self.masks = frame.regions.masks(chunk) if frame.regions else {}
        self._frame = frame
        self._is_outside = bool(frame.regions and not self.masks)
        self._ids = ids = functools.cache(lambda: readers().ids(chunk))
        self._prediction = functools.cache(lambda: readers().predict(chunk, ids))
        self._classes: np.ndarray | None = None
        self._probabilities: np.ndarray | None = None

    def keep_cleaned(self, classes: np.ndarray) -> None:
        """Take the whole chunk's cleaned classes, before anything else is asked for."""
        self.cleaned = self._within_regions(lambda: classes, np.uint8)

    def ids(self) -> np.ndarray:
        """Return the global id that is nearest to each pixel."""
        return self._within_regions(lambda: self._ids().at_pixels(self.chunk), np.uint16)

    def ids_at(self, pixels: Sequence[np.ndarray]) -> np.ndarray:
        """Return the nearest global ids of some z, y and x, which count from the chunk's corner."""
        ids = self._ids()
        axes = enumerate(zip(pixels, self.chunk.start, strict=True))
        return ids.ids[*(ids.nearest_cells(axis, along + start) for axis, (along, start) in axes)]

    def classes(self) -> np.ndarray:
        """Return 1 + each pixel's position in the class table."""
        if self._classes is None:
            classes = self.cleaned
            if classes is None:
                classes = self._within_regions(self._with_strokes, np.uint8)
            for edits in self._frame.edits:
                classes = _drawn_over(classes, self._drawn(edits))
            self._classes = classes
        return self._classes

    def labels(self) -> np.ndarray:
        """Return each pixel's class value."""
        values = value_table(self._frame.classes)
        is_plain = (values == np.arange(len(values))).all()
        goes_on = self._frame.labels_whole_chunks and self._frame.regions
        classes = self._with_strokes() if goes_on else self.classes()
        return classes if is_plain else look_up(values, classes)

    def probabilities(self) -> np.ndarray:
        """Return ``(classes, z, y, x)``. A pixel that was drawn or cleaned is certain."""
        if self._probabilities is None:
            classes = self.classes()
            shares = self._within_regions(lambda: self._prediction().probabilities(), np.float32)
            shares = shares.reshape(-1, *self.chunk.shape)
            if missing := len(self._frame.classes) - len(shares):
                shares = np.pad(shares, [(0, missing), (0, 0), (0, 0), (0, 0)])
            settled = self.is_settled()
            if settled.any():
                numbers = np.arange(1, 1 + len(shares)).reshape(-1, 1, 1, 1)
                shares = np.where(settled, numbers == classes, shares)
            self._probabilities = shares
        return self._probabilities

    def is_settled(self) -> np.ndarray:
        """Return which pixels were drawn, edited or cleaned."""
        settled = np.zeros(self.chunk.shape, np.bool_)
        for drawn in map(self._drawn, (self._frame.strokes, *self._frame.edits)):
            if drawn is not None:
                settled |= drawn != 0
        if self.cleaned is not None:
            settled |= self.classes() != self._prediction().classes
        return settled

    def unfamiliarity(self) -> np.ndarray:
        """Return the distance, in appearance, to the nearest scribbled pixel."""

        def compute() -> np.ndarray:
            ids = self._ids()
            table = self._frame.unfamiliarity_table
            if len(ids.novel):
                table = np.r_[table, self._frame.unfamiliarity_of(ids.novel)]
            return look_up(table, ids.at_pixels(self.chunk, own=True))

        return self._within_regions(compute, np.float32)

    def _with_strokes(self) -> np.ndarray:
        return _drawn_over(self._prediction().classes, self._drawn(self._frame.strokes))

    def _drawn(self, strokes: Strokes | None) -> np.ndarray | None:
        return strokes.read(self.chunk) if strokes else None

    def _within_regions(self, compute: Callable[[], np.ndarray], dtype: DTypeLike) -> np.ndarray:
        if self._is_outside:
            return np.zeros(self.chunk.shape, dtype)
        if not self.masks:
            return compute()
        return compute() * self.in_any_region

    @functools.cached_property
    def in_any_region(self) -> np.ndarray:
        """The mask of all `masks` together."""
        inside = np.zeros(self.chunk.shape, np.bool_)
        for window, mask in self.masks.values():
            inside[:, *window] |= mask
        return inside


def _drawn_over(classes: np.ndarray, drawn: np.ndarray | None) -> np.ndarray:
    return classes if drawn is None else np.where((drawn != 0) & (classes != 0), drawn, classes)
