"""Rasterising scribbles, into one compressed raster for each chunk that they touch."""

import collections
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import imagecodecs
import numpy as np

from tiledseg.box import Tiling
from tiledseg.classes import MAX_CLASSES
from tiledseg.errors import InputError
from tiledseg.io.hashing import checksum
from tiledseg.io.scribbles.base import UNSCRIBBLED, Scribbles
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles

_FEW_CLASSES = 8
_BLENDED_SHARE = 0.9


@dataclass(frozen=True)
class ChunkStrokes:
    """The strokes in one chunk.

    Attributes
    ----------
    raster : bytes
        Compressed uint8: 0, or 1 + a position in `keys`.
    keys : ndarray of shape (n,)
        Class keys as read, and later 1 + positions in the class table.
    pixels : ndarray of shape (n,)
    """

    raster: bytes
    keys: np.ndarray
    pixels: np.ndarray

    @classmethod
    def of(cls, raster: Any, keys: np.ndarray, pixels: np.ndarray) -> "ChunkStrokes":
        """Compress a raster."""
        return cls(bytes(imagecodecs.zstd_encode(raster, 1)), keys, pixels)

    def unpack(self, shape: Sequence[int]) -> np.ndarray:
        """Return the raster."""
        return np.frombuffer(imagecodecs.zstd_decode(self.raster), np.uint8).reshape(shape)

    @cached_property
    def content_hash(self) -> str:
        """A checksum of the raster."""
        return checksum(np.frombuffer(self.raster, np.uint8))


RasterCache = dict[tuple[int, Hashable], ChunkStrokes]
"""Rasters by chunk number and shapes, so that a correction draws only what it changed."""


def rasterize(
    source: Scribbles, chunked: ChunkedImage, executor: Executor, cache: RasterCache
) -> tuple[dict[int, ChunkStrokes], collections.Counter[int]]:
    """Return each chunk's strokes, and the pixels of each class key."""
    tiles, groups = choose_tiles(chunked, None), collections.defaultdict(list)
    cells, known = source.cells(chunked.chunks), {}
    for number, shapes in cells.items():
        if (number, shapes) in cache:
            known[number] = cache[number, shapes]
        else:
            groups[tiles.number(chunked.chunks[number].start)].append(number)
    results = executor.map(
        "Reading strokes", _rasterize_chunks, (source, chunked.chunks), list(groups.values())
    )
    chunks: dict[int, ChunkStrokes] = {}
    pixels, touching = collections.Counter[int](), collections.Counter[int]()
    for found, contacts in itertools.chain([(known, collections.Counter[int]())], results):
        chunks |= found
        touching += contacts
        for part in found.values():
            pixels.update(dict(zip(part.keys.tolist(), part.pixels.tolist(), strict=True)))
        if len(pixels) > MAX_CLASSES:
            raise _too_many(source)
    # A soft brush leaves in-between shades, nearly all of whose pixels touch another value.
    blended = sum(touching[key] >= _BLENDED_SHARE * count for key, count in pixels.items())
    if (
        isinstance(source, MaskScribbles)
        and len(pixels) > _FEW_CLASSES
        and 2 * blended > len(pixels)
    ):
        raise _too_many(source)
    cache.clear()
    cache.update({(n, cells[n]): part for n, part in chunks.items() if cells[n] is not None})
    return dict(sorted(chunks.items())), pixels


def _too_many(source: Scribbles) -> InputError:
    return InputError(
        f"{source.name} has very many colours or values, as an anti-aliased or JPEG mask does; "
        f"draw with a hard brush, in at most {MAX_CLASSES} classes"
    )


def _rasterize_chunks(
    shared: tuple[Scribbles, Tiling], numbers: list[int]
) -> tuple[dict[int, ChunkStrokes], collections.Counter[int]]:
    """Return the chunks' strokes, and how many pixels of each key lie beside another key."""
    source, tiling = shared
    boxes = [tiling[number] for number in numbers]
    span = tiling.around(numbers)
    # One read of a mask beats many, but a shape is drawn faster chunk by chunk.
    all_keys = source.read(span) if isinstance(source, MaskScribbles) else None
    found, touching = {}, collections.Counter[int]()
    for number, box in zip(numbers, boxes, strict=True):
        keys = source.read(box) if all_keys is None else all_keys[box.within(span).slices]
        is_drawn = keys != UNSCRIBBLED
        if not is_drawn.any():
            continue
        raster, values = is_drawn.astype(np.uint8, "C"), keys[is_drawn]
        present, counts = values[:1], np.array([len(values)])
        if values.min() != values.max():
            present, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
            if len(present) > MAX_CLASSES:
                raise _too_many(source)
            drawn = np.flatnonzero(is_drawn)
            raster.ravel()[drawn] = inverse + 1
            contacts = np.bincount(inverse[_beside_another(raster, drawn)], minlength=len(present))
            touching.update(dict(zip(present.tolist(), contacts.tolist(), strict=True)))
        found[number] = ChunkStrokes.of(raster, present.copy(), counts)
    return found, touching


def _beside_another(raster: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return which of the pixels at the flat positions `drawn` have a neighbour of another key."""
    flat, width = raster.ravel(), raster.shape[2]
    others = flat.take(drawn + np.array([[-1], [1], [-width], [width]]), mode="clip")
    return ((others != 0) & (others != flat[drawn])).any(axis=0)
