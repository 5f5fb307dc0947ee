"""Applying a model to many images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiledseg.cohort.folder import CohortFolder, Waiting
from tiledseg.cohort.records import finished_images, state_path
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.jobs.estimate import SERIAL_SECONDS, estimate
from tiledseg.jobs.model import Model, open_model
from tiledseg.options.declare import refuse_unknown, takes
from tiledseg.options.groups import FOR_APPLYING, Options, OutputOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import thread_count
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.progress import Note, Progress, Step, silent

_CHUNKS_PER_THREAD = 32
_TIMED_IMAGES = 3
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Cohort:
    """How a call of `apply` went.

    Attributes
    ----------
    rows : list of dict
        Those of ``cohort.csv``: every image in the folder that this model finished, by falling
        expected error.
    applied, skipped : list of str
        Images that were labelled now, and that had been before.
    failed : dict
        The reason for each image that could not be labelled.
    """

    rows: list[dict[str, Any]]
    applied: list[str]
    skipped: list[str]
    failed: dict[str, str]


@takes(*FOR_APPLYING, OutputOptions)
def apply(
    model: Model | storage.PathLike,
    images: Sequence[storage.PathLike],
    folder: storage.PathLike,
    *,
    formats: Sequence[str] = ("zarr",),
    overwrite: bool = False,
    progress: Progress = silent,
    **options: object,
) -> Cohort:
    """Label many image files. Finished ones are skipped, and a corrupt one stops no other.

    `regions` and `edits` may also be folders with a file named after each image. Other outputs are
    given as suffixes, as in ``instances="csv"``.

    Parameters
    ----------
    model : Model, or its path
    images : sequence of paths or URLs
    folder : path or URL
        Gets each image's labels, overlay and places, and ``cohort.csv`` and ``cohort.jpg``.
    formats : sequence of {"zarr", "tif", "png", "geojson", "gpkg", "csv", "jpg"}
    overwrite : bool
        Replace outputs that came from another model, other settings or an older image.
    progress : callable, optional

    Returns
    -------
    Cohort
    """
    refuse_unknown(options, *FOR_APPLYING, OutputOptions)
    if storage.is_path(images) or isinstance(formats, str):
        raise InputError("images and formats must be lists")
    model = model if isinstance(model, Model) else open_model(model)
    settings = Options.among(options), OutputOptions.among(options)
    cohort = CohortFolder(model, storage.locate(folder), formats, *settings, overwrite)
    return label_all(cohort, [storage.locate(image) for image in images], progress)


def label_all(folder: CohortFolder, images: Sequence[str], progress: Progress) -> Cohort:
    """Do `apply`'s work."""
    if folder.model.input_spec.network:
        folder.model.input_spec.network.fetch()
    triage = folder.triage(images)
    # An image with too few chunks to occupy the workers is one task, beside others like it.
    threads = thread_count()
    small = [one for one in triage.waiting if one.chunks < _CHUNKS_PER_THREAD * threads]
    small = small if len(small) >= threads > 1 else []
    if small:
        require_shared(state_path(folder.location), [small[0].image])
    reasons = {}
    outcomes = Executor(progress).map("Images", _label_in_task, folder, small)
    for one, (reason, notes) in zip(small, outcomes, strict=True):
        reasons[one.image] = reason
        for note in notes:
            progress(note)
    large = [one for one in triage.waiting if one.image not in reasons]
    for number, one in enumerate(large, len(small) + 1):
        progress(Note(f"Image {number} of {len(triage.waiting)}: {one.image}"))
        reasons[one.image] = _label(folder, one, progress)
    failed = triage.failed | {
        one.image: reasons[one.image] for one in triage.waiting if reasons[one.image]
    }
    applied = [one.image for one in triage.waiting if one.image not in failed]
    records = finished_images(folder.location)
    known = [*reasons, *failed, *(record["image"] for record in records)]
    unlike = "cohort.csv also has images that were labelled with other settings"
    _warn_of(folder.unlike(records), unlike, progress)
    _warn_of(folder.unused_edits(known), "These edits are named after no image", progress)
    rows = folder.summarise() if applied or triage.finished else []
    return Cohort(rows, applied, triage.finished, failed)


def _warn_of(names: Sequence[str], text: str, progress: Progress) -> None:
    if names:
        shown = [*names[:_NAMES_SHOWN], "..."] if len(names) > _NAMES_SHOWN else names
        progress(Note(f"{text}: {', '.join(shown)}", is_warning=True))


def _label_in_task(folder: CohortFolder, waiting: Waiting) -> tuple[str, list[Note]]:
    """Do `_label`, and return its notes too, since a worker's reach nobody."""
    events: list[Step | Note] = []
    reason = _label(folder, waiting, events.append)
    return reason, [event for event in events if isinstance(event, Note)]


def _label(folder: CohortFolder, waiting: Waiting, progress: Progress) -> str:
    """Label one image, and return why that failed, if it did."""
    try:
        folder.label(waiting, progress)
    except InputError as error:
        return str(error)
    return ""


def plan(folder: CohortFolder, images: Sequence[str]) -> dict[str, Any]:
    """Check the images, time the first few, and scale by the chunks of all."""
    triage = folder.triage(images)
    timed = triage.waiting[:_TIMED_IMAGES]
    chunks = sum(one.chunks for one in triage.waiting)
    classes, tile = len(folder.model.classes), folder.options.tile
    plans = [estimate(folder.job(one.image).chunked, tile, classes) for one in timed]
    scale = chunks / max(sum(one.chunks for one in timed), 1)
    return {
        "warning": next(filter(None, (one["warning"] for one in plans)), None),
        "images_to_label": len(triage.waiting),
        "already_finished": len(triage.finished),
        "failed": triage.failed,
        "chunks": chunks,
        "memory_per_worker_mb": max((one["memory_per_worker_mb"] for one in plans), default=0),
        "labels_mb": scale * sum(one["labels_mb"] for one in plans),
        "seconds": SERIAL_SECONDS + scale * sum(one["seconds"] - SERIAL_SECONDS for one in plans),
    }
