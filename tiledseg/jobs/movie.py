"""Labelling a movie from strokes on any of its frames."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.classify.exposure import (
    Adapt,
    Adaptation,
    class_colours,
    doubts,
    sample_images,
)
from tiledseg.drawn.strokes import Strokes
from tiledseg.errors import InputError
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.image import Image
from tiledseg.jobs.learning import learn
from tiledseg.label.segmentation import Segmentation
from tiledseg.pipeline.execution import staging
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage

_FRAMES_SAMPLED = 4  # Besides those with strokes, so that the embedding knows what appears later.


def segment_movie(
    image: Image,
    strokes: Mapping[int, Strokes],
    solver: str,
    adapt: Adapt,
    executor: Executor,
    *,
    delta: float | None,
    stride: int | None,
    features: Any,
    tile: int | None,
) -> list[Segmentation]:
    """Return a segmentation for each of the image's `times`, from strokes with one class table.

    Exposures are judged against the first frame that has strokes.
    """
    wanted, name = image.times or (), staging.identity(image)
    times = sorted({*wanted, *strokes})
    shared = staging.shareable(image.at_times(times))
    first = ChunkedImage.of(shared.at_time(times[0]), features, stride)
    if first.features.inputs:
        raise InputError("ready-made features are of one frame; for a movie, give a function")
    frames = [dataclasses.replace(first, image=shared.at_time(time)) for time in times]
    samples, reference = sample_images(frames, executor), times.index(min(strokes))
    if (patches := samples[reference]) is None:
        raise InputError(f"time point {min(strokes)} has strokes, but no pixel with data")
    drawn = [one.on_chunks(first.chunks) for one in strokes.values()]
    same = Exposure.uniform(len(image.channels))
    colours = class_colours([frames[times.index(t)] for t in strokes], drawn, [same] * len(drawn))
    adaptation = Adaptation.of([patches], colours)
    decisions = adaptation.decide(samples, same, adapt, reference)
    for note in doubts(decisions, image.at_times(times)):
        executor.progress(note)
    at = {
        time: dataclasses.replace(frame, exposure=decision.exposure)
        for time, frame, decision in zip(times, frames, decisions, strict=True)
    }
    spread = (wanted[n] for n in np.linspace(0, len(wanted) - 1, _FRAMES_SAMPLED, dtype=int))
    sampled = [at[t] for t in dict.fromkeys([*strokes, *spread]) if samples[times.index(t)]]
    learned = learn(sampled, drawn, solver, delta, tile, executor)
    # Strokes favour their class around them. Among frames, that would look like a change.
    by_time = dict(zip(strokes, drawn, strict=True)) if len(wanted) == 1 else {}
    name = digest(name, learned.pilot.content_hash, checksum(learned.representatives))
    return [learned.on(at[time], digest(name, time), by_time.get(time)) for time in wanted]
