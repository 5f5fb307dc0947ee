"""Rasterising scribbles, on the workers and only in the chunks that they touch."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tiledseg.box import Tiling
from tiledseg.classes import MAX_CLASSES
from tiledseg.drawn.raster import ChunkStrokes, StrokeRaster
from tiledseg.errors import InputError
from tiledseg.io.scribbles.base import UNSCRIBBLED, Scribbles
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.source.tile_size import choose_tiles

_FEW_CLASSES = 8  # A mask with no more is never taken for the work of a soft brush.
_BLENDED_SHARE = 0.9

RasterCache = dict[tuple[int, Hashable], ChunkStrokes]
"""Rasters by chunk number and shapes, so that a correction draws only what it changed."""


class _Rasterized(NamedTuple):
    """Some chunks' strokes, and how many pixels of each key lie beside another key."""

    chunks: dict[int, ChunkStrokes]
    contacts: Counter[int]


def rasterize(
    source: Scribbles, chunked: ChunkedImage, executor: Executor, cache: RasterCache
) -> tuple[StrokeRaster, Counter[int]]:
    """Return the strokes on an image's chunks, and the pixels of each class key.

    Afterwards, `cache` holds these strokes and no others.
    """
    tiles = choose_tiles(chunked, None)
    cells = source.cells(chunked.chunks)
    cached = _Rasterized({}, Counter())
    by_tile = defaultdict(list)
    for number, shapes in cells.items():
        if (number, shapes) in cache:
            cached.chunks[number] = cache[number, shapes]
        else:
            by_tile[tiles.number(chunked.chunks[number].start)].append(number)
    tasks = list(by_tile.values())
    results = executor.map("Reading strokes", _rasterize_chunks, (source, chunked.chunks), tasks)
    chunks: dict[int, ChunkStrokes] = {}
    pixels = Counter[int]()
    contacts = Counter[int]()
    for result in itertools.chain([cached], results):
        chunks |= result.chunks
        contacts += result.contacts
        for strokes in result.chunks.values():
            pixels.update(_by_key(strokes.keys, strokes.pixels))
        if len(pixels) > MAX_CLASSES:
            raise _too_many(source)
    if isinstance(source, MaskScribbles) and _has_blended_shades(pixels, contacts):
        raise _too_many(source)
    cache.clear()
    for number, strokes in chunks.items():
        if cells[number] is not None:
            cache[number, cells[number]] = strokes
    return StrokeRaster(chunked.chunks, dict(sorted(chunks.items()))), pixels


def _by_key(keys: np.ndarray, counts: np.ndarray) -> dict[int, int]:
    return dict(zip(keys.tolist(), counts.tolist(), strict=True))


def _has_blended_shades(pixels: Counter[int], contacts: Counter[int]) -> bool:
    """A soft brush leaves in-between shades, nearly all of whose pixels touch another value."""
    blended = sum(contacts[key] >= _BLENDED_SHARE * count for key, count in pixels.items())
    return len(pixels) > _FEW_CLASSES and 2 * blended > len(pixels)


def _too_many(source: Scribbles) -> InputError:
    return InputError(
        f"{source.name} has very many colours or values, as an anti-aliased or JPEG mask does; "
        f"draw with a hard brush, in at most {MAX_CLASSES} classes"
    )


def _rasterize_chunks(shared: tuple[Scribbles, Tiling], numbers: list[int]) -> _Rasterized:
    source, tiling = shared
    span = tiling.around(numbers)
    # One read of a mask beats many, but a shape is drawn faster chunk by chunk.
    all_keys = source.read(span) if isinstance(source, MaskScribbles) else None
    result = _Rasterized({}, Counter())
    for number in numbers:
        box = tiling[number]
        keys = source.read(box) if all_keys is None else all_keys[box.within(span).slices]
        is_drawn = keys != UNSCRIBBLED
        if not is_drawn.any():
            continue
        raster = is_drawn.astype(np.uint8, "C")
        values = keys[is_drawn]
        if values.min() == values.max():  # As in most chunks, which then need no sorting.
            present = values[:1].copy()
            counts = np.array([len(values)])
        else:
            present, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
            if len(present) > MAX_CLASSES:
                raise _too_many(source)
            drawn = np.flatnonzero(is_drawn)
            raster.ravel()[drawn] = inverse + 1
            contacts = np.bincount(inverse[_beside_another(raster, drawn)], minlength=len(present))
            result.contacts.update(_by_key(present, contacts))
        result.chunks[number] = ChunkStrokes.of(raster, present, counts)
    return result


def _beside_another(raster: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return which of the pixels at the flat positions `drawn` have a neighbour of another key."""
    flat = raster.ravel()
    width = raster.shape[2]
    others = flat.take(drawn + np.array([[-1], [1], [-width], [width]]), mode="clip")
    return ((others != 0) & (others != flat[drawn])).any(axis=0)
