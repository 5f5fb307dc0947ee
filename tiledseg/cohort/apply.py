"""Applying a model to many images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiledseg.cohort.batch import Batch, Waiting, finished_images
from tiledseg.errors import InputError
from tiledseg.export.outputs import as_names
from tiledseg.io import storage
from tiledseg.jobs.estimate import SERIAL_SECONDS, estimate
from tiledseg.jobs.model import Model, open_model
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import thread_count
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.progress import Note, Progress, Step, silent
from tiledseg.quantities import other_outputs

_CHUNKS_PER_THREAD = 32
_TIMED_IMAGES = 3


@dataclass(frozen=True)
class Cohort:
    """How a batch went.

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


def make_batch(
    model: Model, folder: storage.PathLike, formats: Sequence[str], overwrite: bool, options: Any
) -> Batch:
    """Sort `apply`'s keywords."""
    options = {name: value for name, value in options.items() if value is not None}
    others = {name: as_names(options.pop(name)) for name in other_outputs() if name in options}
    split = as_names(options.pop("split", None))
    sharded = bool(options.pop("sharded", False))
    return Batch(model, storage.locate(folder), formats, others, split, sharded, overwrite, options)


def apply(
    model: Model | storage.PathLike,
    images: Sequence[storage.PathLike],
    folder: storage.PathLike,
    *,
    formats: Sequence[str] = ("zarr",),
    overwrite: bool = False,
    tile: int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Cohort:
    """Label many image files. Finished ones are skipped, and a corrupt one stops no other.

    Parameters
    ----------
    model : Model, or its path
    images : sequence of paths or URLs
    folder : path or URL
        Gets each image's labels, overlay and places, and ``cohort.csv`` and ``cohort.jpg``.
    formats : sequence of {"zarr", "tif", "png", "geojson", "gpkg", "csv", "jpg"}
    overwrite : bool
        Replace outputs that came from another model, other settings or an older image.
    tile, progress
        See `Model.apply`.
    **options
        Those of `Model.apply`, where `regions` and `edits` may also be folders with a file named
        after each image. And those of `Result.save`, with a suffix in place of a path, as in
        ``instances="csv"``.

    Returns
    -------
    Cohort
    """
    model = model if isinstance(model, Model) else open_model(model)
    if storage.is_path(images) or isinstance(formats, str):
        raise InputError("images and formats must be lists")
    batch = make_batch(model, folder, formats, overwrite, options)
    if model.input_spec.network:
        model.input_spec.network.fetch()
    waiting, skipped, failed = batch.check([*map(storage.locate, images)])
    # An image with too few chunks to occupy the workers is one task, beside others like it.
    threads = thread_count()
    small = [one for one in waiting.values() if one.chunks < _CHUNKS_PER_THREAD * threads]
    small = small if len(small) >= threads > 1 else []
    if small:
        require_shared(f"{batch.folder}/.tiledseg", [small[0].image])
    reasons = {}
    outcomes = Executor(progress).map("Images", _label_in_task, (batch, tile), small)
    for one, (reason, notes) in zip(small, outcomes, strict=True):
        reasons[one.image] = reason
        for note in notes:
            progress(note)
    for number, image in enumerate([one for one in waiting if one not in reasons], len(small) + 1):
        progress(Note(f"Image {number} of {len(waiting)}: {image}"))
        reasons[image] = _label(batch, waiting[image], tile, progress)
    failed |= {image: reason for image in waiting if (reason := reasons[image])}
    applied = [image for image in waiting if image not in failed]
    records = finished_images(batch.folder)
    known = [*waiting, *failed, *(record["image"] for record in records)]
    for names, text in (
        (
            batch.unlike(records),
            "cohort.csv also has images that were labelled with other settings",
        ),
        (batch.unused_edits(known), "These edits are named after no image"),
    ):
        if names:
            progress(
                Note(f"{text}: {', '.join(names[:5])}{', ...' * (len(names) > 5)}", is_warning=True)
            )
    return Cohort(batch.summarise() if applied or skipped else [], applied, skipped, failed)


def _label_in_task(shared: tuple[Batch, int | None], waiting: Waiting) -> tuple[str, list[Note]]:
    """Do `_label`, and return its notes too, since a worker's reach nobody."""
    (batch, tile), events = shared, list[Step | Note]()
    reason = _label(batch, waiting, tile, events.append)
    return reason, [event for event in events if isinstance(event, Note)]


def _label(batch: Batch, waiting: Waiting, tile: int | None, progress: Progress) -> str:
    """Label one image, and return why that failed, if it did."""
    try:
        batch.label(waiting, tile, progress)
    except InputError as error:
        return str(error)
    return ""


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
