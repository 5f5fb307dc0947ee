"""The pilot stage: find where the image has content, and fit the pilot set to a sample of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.filters import BINOMIAL, IDENTITY, blur
from tiledseg.algorithms.features.pyramid import activity, sample_features
from tiledseg.algorithms.pretrained.token_space import fit_display
from tiledseg.algorithms.selection.embedding import MOST_COLOURS
from tiledseg.algorithms.selection.pilot import fit_pilot_set
from tiledseg.box import Box, Triple
from tiledseg.errors import InputError
from tiledseg.io.block import Block
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.records import Pilot
from tiledseg.pipeline.indexing.tokens import fit_token_space
from tiledseg.pipeline.source.chunked_image import ChunkedImage

_SAMPLED_CHUNKS = 32
_BLANK_CHUNKS = 6
_BLANK_WEIGHT = 0.02
_POOL_SIZE = 64_000
_FIRST_SURVEY = 64
_SURVEY_BATCH = 16
_SURVEY_HALVINGS = 2  # Averaging over patches tells structure from noise.
_MIN_CONTRAST = 0.01  # Of a chunk's brightness.
_BUSY_SHARE = 0.1  # Of the greatest contrast in the survey.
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


class _Sample(NamedTuple):
    """A chunk's checksum, and some pixels' features ``(n, features)`` and contrast ``(n,)``."""

    checksum: str
    features: np.ndarray
    contrast: np.ndarray


def fit_pilot(images: Sequence[ChunkedImage], delta: float | None, executor: Executor) -> Pilot:
    """Fit one channel mix, embedding and pilot set to some images."""
    quota = max(_SAMPLED_CHUNKS // len(images), 8)
    picks = [pick for chunked in images for pick in find_content(chunked, quota, executor)]
    return fit_to_chunks(picks, delta, executor)


def fit_to_chunks(picks: Sequence[SampledChunk], delta: float | None, executor: Executor) -> Pilot:
    """Fit the pilot to a sample of the given chunks."""
    first = picks[0].chunked
    share = _POOL_SIZE / sum(pick.weight * pick.chunk.size for pick in picks)
    by_chunk = list(executor.map("Sampling", _sample_values, share, picks))
    values = np.concatenate(by_chunk, axis=1)
    with threadpool_limits(1):  # LAPACK's bits depend on its thread count.
        mix = ChannelMix.fit(values, first.image.rgb)
    samples = list(executor.map("Pilot", _sample_features, (share, mix), picks))
    has_colour = first.features.starts_with_colour
    with threadpool_limits(1):
        chosen = fit_pilot_set(
            features=np.concatenate([sample.features for sample in samples]),
            contrast=np.concatenate([sample.contrast for sample in samples]),
            colours=min(len(mix.matrix), MOST_COLOURS) if has_colour else 0,
            noise=_BANK_NOISE if has_colour else 0.0,
            delta=delta,
        )
    checksums = {pick.number: sample.checksum for pick, sample in zip(picks, samples, strict=True)}
    pilot = Pilot(mix, chosen, checksums)
    if first.features.network is None:
        return pilot
    chunks = [(pick.chunked, pick.chunk) for pick in picks]
    tokens = fit_token_space(first.features.network, fit_display(mix, values), chunks, executor)
    return replace(pilot, tokens=tokens)


def find_content(chunked: ChunkedImage, quota: int, executor: Executor) -> list[SampledChunk]:
    """Choose chunks at random, but mostly among those with content, however few they are.

    The survey reads level 0 and not an overview, so that every file format gives the same choice.
    """
    order = np.random.default_rng(0).permutation(len(chunked.chunks))
    blanks = quota * _BLANK_CHUNKS // _SAMPLED_CHUNKS
    contrast: np.ndarray = np.empty(0)
    busy = np.empty(0, np.bool_)
    while len(contrast) < len(order) and busy.sum() < quota - blanks:
        numbers = order[len(contrast) : max(4 * len(contrast), _FIRST_SURVEY)]
        batches = np.array_split(numbers, math.ceil(len(numbers) / _SURVEY_BATCH))
        surveyed = executor.map("Surveying", _contrasts, chunked, batches)
        contrast = np.concatenate([contrast, *surveyed])
        busy = contrast > max(_MIN_CONTRAST, _BUSY_SHARE * contrast.max())
    usable = order[: len(contrast)][contrast != _NO_DATA]
    if not len(usable):
        raise InputError(
            f"{chunked.image.name} has no pixel with data; if it has, try `nodata='none'`"
        )
    busy = busy[contrast != _NO_DATA]
    content = usable[busy][: max(quota - blanks, quota - (~busy).sum())]
    picks = [SampledChunk(chunked, int(number), 1.0) for number in content]
    blank = usable[~busy][: quota - len(picks)]
    return picks + [SampledChunk(chunked, int(number), _BLANK_WEIGHT) for number in blank]


def _contrasts(chunked: ChunkedImage, numbers: np.ndarray) -> list[float]:
    return [_contrast(chunked.image.read(chunked.chunks[int(number)])) for number in numbers]


def _contrast(block: Block) -> float:
    """Return how much neighbouring patches of a chunk differ, relative to its brightness.

    Uneven illumination changes too slowly to count.
    """
    if block.is_uniform:
        return 0.0 if block.valid is None else _NO_DATA
    pixels = block.pixels[:, :, ::2, ::2].astype(np.float32)
    if block.valid is not None:
        valid = block.valid[:, ::2, ::2]
        pixels[:, ~valid] = pixels[:, valid].mean(axis=1, keepdims=True) if valid.any() else 0
    for _ in range(_SURVEY_HALVINGS):
        pixels = blur(pixels, (IDENTITY, BINOMIAL, BINOMIAL), steps=(1, 2, 2))
    steps = [np.diff(pixels, axis=axis) for axis in (2, 3)]
    squares = sum(np.square(step, dtype=float).sum(axis=(1, 2, 3)) for step in steps)
    brightness = np.abs(pixels).mean(axis=(1, 2, 3), dtype=float).sum()
    return float(np.sqrt(squares / pixels[0].size).sum() / max(brightness, 1e-300))


def _points(pick: SampledChunk, block: Block, share: float, step: Triple = (1, 1, 1)) -> np.ndarray:
    """Choose pixels with data in a chunk, as ``(n, 3)`` positions on `block`'s grid of `step`."""
    core = pick.chunk.within(block.box)
    cells = core.coarsened(step)
    valid = block.valid_in(pick.chunk)
    usable = cells.size if valid is None else np.flatnonzero(valid[core.every(step)])
    available = usable if isinstance(usable, int) else len(usable)
    count = min(int(np.ceil(share * pick.weight * core.size)), available)
    flat = np.random.default_rng(pick.number).choice(usable, count, replace=False)
    return np.transpose(np.unravel_index(flat, cells.shape)) + cells.start


def _sample_values(share: float, pick: SampledChunk) -> np.ndarray:
    block = pick.chunked.image.read(pick.chunk)
    values = block.pixels[:, *_points(pick, block, share).T]
    return pick.chunked.exposure(values.T).T if pick.chunked.exposure else values


def _sample_features(shared: tuple[float, ChannelMix], pick: SampledChunk) -> _Sample:
    share, mix = shared
    chunked = pick.chunked
    mix = chunked.own_mix(mix)
    block = chunked.read(pick.chunk)
    # The coarser grid is faster, where it has enough pixels to choose from.
    has_enough = share * math.prod(chunked.step) < 0.5 and block.valid is None
    step = chunked.step if has_enough else (1, 1, 1)
    points = _points(pick, block, share, step)
    features = sample_features(chunked.features.pyramid(block, mix, step), points)
    core = block.view(pick.chunk)
    contrast = activity(mix(chunked.picture(core)), core.valid, chunked.scales)
    in_core = points * step - pick.chunk.within(block.box).start
    checksum = chunked.features.checksum(block)
    return _Sample(checksum, features, sample_features(contrast, in_core)[:, 0])
