"""From the candidates of one or many images to their check points."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.survey.design import LEVELS, Pool
from tiledseg.drawn.checks import grid_hash, image_hash, region_hashes, regions_hash, tones_at
from tiledseg.errors import InputError
from tiledseg.io.check_points import CheckPoint, short_hash
from tiledseg.io.image import Image
from tiledseg.json_types import Record
from tiledseg.label.findings import ADDED
from tiledseg.label.finishing import Finishing
from tiledseg.label.sampling import pool_from_record, pool_record
from tiledseg.measuring.areas import WHOLE
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.indexing.records import pack, unpack

_PLACES_PER_TASK = 32


@dataclass(frozen=True)
class Candidates:
    """An image's pool, and its pixels ``(frames, regions + 1, classes)`` in the pool's classes."""

    pool: Pool
    pixels: np.ndarray

    @classmethod
    def of(cls, pool: Pool, pixels: np.ndarray, sampled_classes: Sequence[int]) -> "Candidates":
        """Take the pixels of a result's classes, and add them up by `Finishing.sampled_classes`."""
        is_in = np.array(sampled_classes[1:])[:, None] == 1 + np.arange(len(pool.sizes))
        return cls(pool, pixels.astype(np.int64) @ is_in)

    @property
    def record(self) -> Record:
        """It as JSON."""
        return {"pool": pool_record(self.pool), "pixels": pack(self.pixels)}

    @classmethod
    def from_record(cls, record: Record) -> "Candidates":
        """Undo `record`."""
        return cls(pool_from_record(record["pool"]), unpack(record["pixels"]))


@dataclass(frozen=True)
class Sampled:
    """An image, what was done to its labels, and its candidates."""

    image: Image
    finishing: Finishing
    candidates: Candidates


class _Strata(NamedTuple):
    """Their pixels and their points, as ``(classes, LEVELS)``."""

    sizes: np.ndarray
    drawn: np.ndarray


def draw_points(images: Sequence[Sampled], size: int, executor: Executor) -> list[list[CheckPoint]]:
    """Draw one sample over all frames of some images, and return each image's points."""
    firsts = np.cumsum([0, *(len(one.candidates.pixels) for one in images)])
    pools = []
    for one, first in zip(images, firsts, strict=False):
        candidates = one.candidates.pool.candidates.copy()
        candidates["frame"] += first
        pools.append(dataclasses.replace(one.candidates.pool, candidates=candidates))
    pool = Pool.joined(pools, size)
    chosen = pool.sample(size)
    if not len(chosen):
        raise InputError("no pixel is labelled, so there is nothing to check")
    names = [image_hash(one.image.name, one.image.options.series) for one in images]
    sample = short_hash(names, pool.sizes.tolist(), float(chosen["lot"][0]))
    counts = np.bincount(chosen["stratum"], minlength=pool.sizes.size).reshape(pool.sizes.shape)
    # A small stratum's size is itself from a sample, and may have come out as less.
    strata = _Strata(pool.sizes, np.minimum(counts, pool.sizes))
    by_image = []
    for one, first, stop in zip(images, firsts, firsts[1:], strict=False):
        (numbers,) = np.nonzero((chosen["frame"] >= first) & (chosen["frame"] < stop))
        own = chosen[numbers]
        own["frame"] -= first
        by_image.append(_points_of(one, own, numbers + 1, sample, strata, executor))
    return by_image


def _points_of(
    sampled: Sampled,
    chosen: np.ndarray,
    numbers: np.ndarray,
    sample: int,
    strata: _Strata,
    executor: Executor,
) -> list[CheckPoint]:
    image, finishing, pixels = sampled.image, sampled.finishing, sampled.candidates.pixels
    times = np.array(image.times or [image.time])
    places = np.c_[times[chosen["frame"]], chosen["pixel"]].tolist()
    names = [*(entry.name for entry in finishing.predicted), ADDED]
    values = [*(entry.value for entry in finishing.predicted), 0]
    sizes = strata.sizes
    channel, tones = _tones(image, places, executor)
    regions = region_hashes(finishing.regions)
    of_image = {
        "image": image_hash(image.name, image.options.series),
        "grid": grid_hash(image.grid),
        "regions": regions_hash(finishing.regions),
        "origin": finishing.origin,
        "channel": channel,
    }
    points = []
    for number, candidate, place, tone in zip(numbers, chosen, places, tones, strict=True):
        time, z, y, x = place
        position, level = divmod(int(candidate["stratum"]), LEVELS)
        by_region = pixels[candidate["frame"], :, position]
        region = finishing.regions.holding((z, y, x))[0] if finishing.regions else None
        points.append(
            CheckPoint(
                sample=sample,
                number=int(number),
                time=time,
                z=z,
                y=y,
                x=x,
                tone=tone,
                mapped=short_hash(names[position]),
                valued=short_hash(names[position], values[position]),
                level=level,
                drawn=int(strata.drawn[position, level]),
                stratum_pixels=int(sizes[position, level]),
                class_pixels=int(sizes[position].sum()),
                all_pixels=int(sizes.sum()),
                frame_pixels=int(by_region[WHOLE]),
                region=0 if region is None else regions[region],
                region_pixels=0 if region is None else int(by_region[region]),
                answer=None,
                **of_image,
            )
        )
    return points


def _tones(image: Image, places: list[list[int]], executor: Executor) -> tuple[int, list[float]]:
    """Return the channel that best tells this image from others, and its values at some places."""
    if image.location is None or not places:  # An array is not sent to a cluster for a few pixels.
        tones = tones_at(image, places)
    else:
        starts = range(0, len(places), _PLACES_PER_TASK)
        batches = [places[start : start + _PLACES_PER_TASK] for start in starts]
        tones = np.concatenate(list(executor.map("Sampling", tones_at, image, batches)), axis=1)
    best = int(np.argmax([len(np.unique(values)) + values.any() for values in tones]))
    return image.channels[best], tones[best].tolist()
