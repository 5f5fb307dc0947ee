"""The pilot stage: find where the image has content, and fit the pilot set to a sample of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tiledseg.algorithms.channels import ChannelMix
from tiledseg.algorithms.embedding import MOST_COLOURS
from tiledseg.algorithms.features import activity, sample_features
from tiledseg.algorithms.pilot import fit_pilot_set
from tiledseg.box import Box
from tiledseg.errors import InputError
from tiledseg.io.block import Block
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.records import Pilot
from tiledseg.pipeline.source.chunked_image import ChunkedImage

_SAMPLED_CHUNKS = 32
_BLANK_CHUNKS = 6
_BLANK_WEIGHT = 0.02
_POOL_SIZE = 64_000
_FIRST_SURVEY = 128
_SURVEY_BATCH = 16
_SURVEY_PATCH = 8  # Averaging over patches tells structure from noise.
_MIN_CONTRAST = 0.01  # Of a chunk's brightness.
_BANK_NOISE = 0.05  # In the built-in bank's units, where black to white is 100.
_NO_DATA = -1.0


@dataclass(frozen=True)
class SampledChunk:
    """A chunk to sample, and how densely."""

    chunked: ChunkedImage
    number: int
    weight: float

    @property
    def chunk(self) -> Box:
        """The pixels to sample."""
        return self.chunked.chunks[self.number]


def fit_pilot(images: Sequence[ChunkedImage], delta: float | None, executor: Executor) -> Pilot:
    """Fit one channel mix, embedding and pilot set to the images of `images`."""
    quota = max(_SAMPLED_CHUNKS // len(images), 8)
    picks = [pick for chunked in images for pick in _find_content(chunked, quota, executor)]
    return fit_to_chunks(picks, delta, executor)


def fit_to_chunks(picks: Sequence[SampledChunk], delta: float | None, executor: Executor) -> Pilot:
    """Fit the pilot to a sample of the given chunks."""
    first = picks[0].chunked
    share = _POOL_SIZE / sum(pick.weight * pick.chunk.size for pick in picks)
    values = list(executor.map("Sampling", _sample_values, share, picks))
    with threadpool_limits(1):  # LAPACK's bits depend on its thread count.
        mix = ChannelMix.fit(np.concatenate(values, axis=1), first.image.rgb)
    checksums, features, contrast = zip(
        *executor.map("Pilot", _sample_features, (share, mix), picks), strict=True
    )
    with threadpool_limits(1):
        pool = np.concatenate(features), np.concatenate(contrast)
        if first.features.starts_with_colour:
            chosen = fit_pilot_set(*pool, min(len(mix.matrix), MOST_COLOURS), _BANK_NOISE, delta)
        else:
            chosen = fit_pilot_set(*pool, 0, 0.0, delta)
    return Pilot(mix, chosen, {p.number: c for p, c in zip(picks, checksums, strict=True)})


def _find_content(chunked: ChunkedImage, quota: int, executor: Executor) -> list[SampledChunk]:
    """Choose chunks at random, but mostly among those with content, however few they are.

    The survey reads level 0 and not an overview, so that every file format gives the same choice.
    """
    order = np.random.default_rng(0).permutation(len(chunked.chunks))
    blanks = quota * _BLANK_CHUNKS // _SAMPLED_CHUNKS
    contrast, busy = np.empty(0), np.empty(0, np.bool_)
    while len(contrast) < len(order) and busy.sum() < quota - blanks:
        numbers = order[len(contrast) : max(4 * len(contrast), _FIRST_SURVEY)]
        batches = np.array_split(numbers, -(-len(numbers) // _SURVEY_BATCH))
        contrast = np.concatenate(
            [contrast, *executor.map("Surveying", _contrasts, chunked, batches)]
        )
        busy = contrast > _MIN_CONTRAST
    usable = order[: len(contrast)][contrast != _NO_DATA]
    if not len(usable):
        raise InputError(
            f"{chunked.image.handle.name} has no pixel with data; if it has, try `nodata='none'`"
        )
    busy = busy[contrast != _NO_DATA]
    content = usable[busy][: max(quota - blanks, quota - (~busy).sum())]
    picks = [SampledChunk(chunked, int(number), 1.0) for number in content]
    return picks + [
        SampledChunk(chunked, int(n), _BLANK_WEIGHT) for n in usable[~busy][: quota - len(picks)]
    ]


def _contrasts(chunked: ChunkedImage, numbers: np.ndarray) -> list[float]:
    return [_contrast(chunked.image.read(chunked.chunks[int(number)])) for number in numbers]


def _contrast(block: Block) -> float:
    """Return how much the means of a chunk's patches vary, relative to its brightness."""
    if block.is_uniform:
        return 0.0 if block.valid is None else _NO_DATA
    pixels = block.pixels[:, :, ::2, ::2].astype(np.float64)
    if block.valid is not None:
        valid = block.valid[:, ::2, ::2]
        pixels[:, ~valid] = pixels[:, valid].mean(axis=1, keepdims=True) if valid.any() else 0
    for axis in (2, 3):
        starts = np.arange(0, pixels.shape[axis], _SURVEY_PATCH // 2)
        sizes = np.diff(starts, append=pixels.shape[axis]).reshape(-1, *[1] * (3 - axis))
        pixels = np.add.reduceat(pixels, starts, axis) / sizes
    return float(
        pixels.std(axis=(1, 2, 3)).sum() / max(np.abs(pixels).mean(axis=(1, 2, 3)).sum(), 1e-300)
    )


def _points(pick: SampledChunk, block: Block, share: float) -> np.ndarray:
    """Choose pixels with data in a chunk, as ``(n, 3)`` positions in `block`."""
    core = pick.chunk.within(block.box)
    usable = core.size if block.valid is None else np.flatnonzero(block.valid[core.slices])
    available = usable if isinstance(usable, int) else len(usable)
    count = min(int(np.ceil(share * pick.weight * core.size)), available)
    flat = np.random.default_rng(pick.number).choice(usable, count, replace=False)
    return np.transpose(np.unravel_index(flat, core.shape)) + core.start


def _sample_values(share: float, pick: SampledChunk) -> np.ndarray:
    block = pick.chunked.image.read(pick.chunk)
    return block.pixels[:, *_points(pick, block, share).T]


def _sample_features(
    shared: tuple[float, ChannelMix], pick: SampledChunk
) -> tuple[str, np.ndarray, np.ndarray]:
    (share, mix), chunked = shared, pick.chunked
    block = chunked.read(pick.chunk)
    points = _points(pick, block, share)
    contrast = activity(mix(chunked.picture(block)), block.valid, chunked.scales)
    features = sample_features(chunked.features.pyramid(block, mix), points)
    return chunked.features.checksum(block), features, sample_features(contrast, points)[:, 0]
