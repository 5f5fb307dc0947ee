"""What the commands check before any work, and what they print in place of it in a dry run."""

from collections.abc import Sequence
from typing import Any

from tiledseg.export.outputs import Outputs
from tiledseg.io.image import Image
from tiledseg.jobs.build import check_delta
from tiledseg.jobs.estimate import estimate
from tiledseg.jobs.index import check_method, stride_for
from tiledseg.jobs.info import describe_classes
from tiledseg.jobs.job import Task
from tiledseg.jobs.train import TrainingSet
from tiledseg.pipeline.features.choice import network_for
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress

__all__ = [
    "Outputs",
    "Task",
    "index_settings",
    "plan_image",
    "plan_training",
]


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
