"""What the commands check before any work, and what they print in place of it in a dry run."""

from collections.abc import Sequence
from typing import Any

from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.pipeline.api.accuracy import check_report
from tiledseg.pipeline.api.build import check_delta
from tiledseg.pipeline.api.cohort import make_batch
from tiledseg.pipeline.api.index import check_method, stride_for
from tiledseg.pipeline.api.model import Model
from tiledseg.pipeline.api.task import Task
from tiledseg.pipeline.api.train import TrainingSet
from tiledseg.pipeline.export.outputs import Outputs
from tiledseg.pipeline.features.choice import network_for
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.tools.estimate import SERIAL_SECONDS, estimate
from tiledseg.pipeline.tools.info import describe_classes
from tiledseg.progress import Progress

__all__ = [
    "Outputs",
    "Task",
    "check_report",
    "index_settings",
    "plan_apply",
    "plan_image",
    "plan_training",
]

_TIMED_IMAGES = 3


def plan_image(
    image: Image,
    settings: dict[str, Any],
    tile: int | None,
    classes: int = 0,
    mode: str = "classes",
) -> dict[str, Any]:
    """Estimate the run of ``segment`` or, with no `classes`, of ``index``."""
    return estimate(
        ChunkedImage.of(image, settings["features"], settings["stride"]), tile, classes, mode
    )


def index_settings(
    delta: float | None,
    stride: int | None,
    features: str | None,
    mode: str = "classes",
    solver: str = "guided",
) -> dict[str, Any]:
    """Check the options that decide an index, and return them as `build_index`'s keywords."""
    check_delta(delta)
    check_method(mode, solver, network := network_for(features))
    return {"delta": delta, "stride": stride_for(solver, stride), "features": network}


def plan_training(
    pairs: Sequence[Any], options: Any, settings: dict[str, Any], progress: Progress
) -> dict[str, Any]:
    """Open and check the pairs, and return their classes."""
    found = TrainingSet.of(pairs, options, settings["stride"], settings["features"], progress)
    return {"classes": describe_classes(found.classes)}


def plan_apply(
    model: Model,
    images: Sequence[str],
    folder: str,
    tile: int | None,
    formats: Sequence[str],
    overwrite: bool,
    **options: Any,
) -> dict[str, Any]:
    """Check a batch, time its first few images, and scale by the chunks of all."""
    batch = make_batch(model, folder, formats, overwrite, options)
    waiting, skipped, failed = batch.check([storage.locate(image) for image in images])
    chunks = sum(len(batch.open(image).chunks) for image in waiting)
    plans = [
        estimate(batch.open(image), tile, len(model.classes))
        for image in list(waiting)[:_TIMED_IMAGES]
    ]
    scale = chunks / max(sum(one["chunks"] for one in plans), 1)
    return {
        "warning": next(filter(None, (one["warning"] for one in plans)), None),
        "images_to_label": len(waiting),
        "already_finished": len(skipped),
        "failed": failed,
        "chunks": chunks,
        "memory_per_worker_mb": max((one["memory_per_worker_mb"] for one in plans), default=0),
        "labels_mb": scale * sum(one["labels_mb"] for one in plans),
        "seconds": SERIAL_SECONDS + scale * sum(one["seconds"] - SERIAL_SECONDS for one in plans),
    }
