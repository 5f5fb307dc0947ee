"""Applying a model to many images."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiledseg.cohort.companions import unused_edits
from tiledseg.cohort.folder import CohortFolder, Entry
from tiledseg.cohort.outputs import OUTDATED, set_aside
from tiledseg.cohort.records import finished_images, image_records, is_finished, state_path
from tiledseg.cohort.sample import CohortSample
from tiledseg.cohort.summary import Summary, check_reports, summarise
from tiledseg.cohort.triage import Triage
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.names import file_and_series
from tiledseg.io.outputs.measures import Checked
from tiledseg.jobs.estimate import SERIAL_SECONDS, estimate
from tiledseg.jobs.model import Model, unwrapped
from tiledseg.jobs.model_file import read_model
from tiledseg.json_types import Record
from tiledseg.options.declare import refuse_unknown, takes
from tiledseg.options.groups import FOR_APPLYING, OutputOptions
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.resources import thread_count
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.progress import Note, Progress, Step, reporter, silent

_CHUNKS_PER_THREAD = 32
_TIMED_IMAGES = 3
_NAMES_SHOWN = 5
_LEFT_OUT = "cohort.csv lacks images that another model labelled, or that were replaced or renamed"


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
    checked : Checked or None
        With `checks=`: the accuracy and the estimated areas of all images together.
    """

    rows: list[Record]
    applied: list[str]
    skipped: list[str]
    failed: dict[str, str]
    checked: Checked | None = None

    def __repr__(self) -> str:
        return (
            f"<tiledseg.Cohort: {len(self.applied):,} labelled, {len(self.skipped):,} skipped, "
            f"{len(self.failed):,} failed>"
        )


@takes(*FOR_APPLYING, OutputOptions)
def apply(
    model: Model | storage.PathLike,
    images: Sequence[storage.PathLike],
    folder: storage.PathLike,
    *,
    formats: Sequence[str] = ("zarr",),
    overwrite: bool = False,
    progress: Progress | bool = silent,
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
        Gets each image's labels, overlay and places, and ``cohort.csv``, ``cohort.html`` and
        ``cohort.jpg``.
    formats : sequence of {"zarr", "tif", "png", "geojson", "gpkg", "csv", "xlsx", "html", "jpg"}
    overwrite : bool
        Replace outputs that came from another model, other settings or an older image.
    progress : callable or True, optional

    Returns
    -------
    Cohort

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
    >>> scribbles = image * np.eye(64, dtype=int)
    >>> np.save("a.npy", image)
    >>> cohort = tiledseg.apply(tiledseg.train([(image, scribbles)]), ["a.npy"], "results")
    >>> cohort
    <tiledseg.Cohort: 1 labelled, 0 skipped, 0 failed>
    >>> [(row["image"], row["name"], row["pixels"]) for row in cohort.rows]
    [('a', '1', 2048), ('a', '2', 2048)]
    """
    progress = reporter(progress)
    refuse_unknown(options, *FOR_APPLYING, OutputOptions)
    if storage.is_path(images) or isinstance(formats, str):
        raise InputError("images and formats must be lists")
    if not all(map(storage.is_path, images)):
        raise InputError(
            "each image must be a path or a URL, or a pattern for the files of its bands"
        )
    trained = unwrapped(model) if isinstance(model, Model) else read_model(model)
    cohort = CohortFolder.of(trained, folder, formats, options, overwrite, len(images))
    done, _ = label_all(cohort, [storage.locate(image) for image in images], progress)
    for image, reason in done.failed.items():
        progress(Note(f"{image} failed: {reason}", is_warning=True))
    return done


def label_all(
    folder: CohortFolder, images: Sequence[str], progress: Progress, reports: Sequence[str] = ()
) -> tuple[Cohort, Summary]:
    """Do `apply`'s work, and also write any further `reports`."""
    check_reports(reports, folder.overwrite, images)
    if folder.model.input_spec.network:
        folder.model.input_spec.network.fetch()
    triage = Triage.of(folder, images)
    sample = CohortSample.of(folder, [*triage.waiting, *triage.finished])
    reasons = _label_waiting(folder, triage.waiting, progress)
    labelled = [entry for entry in triage.waiting if not reasons[entry.image]]
    failed = triage.failed | {e.image: reasons[e.image] for e in triage.waiting if reasons[e.image]}
    done = [*triage.finished, *labelled]
    model_hash = folder.model.content_hash
    # If nothing is done, the summaries stay the earlier model's, and so must the outputs.
    if failed and done and folder.overwrite:
        moved = set_aside(folder.location, failed, model_hash)
        _warn_of(moved, f"The earlier outputs of failed images are now in {OUTDATED}/", progress)
    records = finished_images(folder.location, model_hash)
    unlike = "cohort.csv also has images that were labelled with other settings"
    _warn_of(folder.unlike(records), unlike, progress)
    known = [*reasons, *failed, *(record["image"] for record in records)]
    _warn_of(unused_edits(known, folder.options), "These edits are named after no image", progress)
    summary = summarise(folder, reports) if done else Summary([])
    if done:
        _warn_of(_left_out(folder, summary), _LEFT_OUT, progress)
    if sample and done:
        sample.draw(done, progress)
    applied = [entry.image for entry in labelled]
    skipped = [entry.image for entry in triage.finished]
    return Cohort(summary.rows, applied, skipped, failed, summary.checked), summary


def _left_out(folder: CohortFolder, summary: Summary) -> list[str]:
    """Return the stems of images that have outputs in the folder, and no rows in its tables."""
    listed = {row["image"] for row in summary.rows}
    return [
        stem
        for stem, record in image_records(folder.location).items()
        if stem not in listed
        and is_finished(record)
        and any(storage.exists(f"{folder.location}/{name}") for name in record["outputs"])
    ]


def _label_waiting(
    folder: CohortFolder, images: Sequence[Entry], progress: Progress
) -> dict[str, str]:
    """Label some images, and return by image what `_label` does."""
    # An image with too few chunks to occupy the workers is one task, beside others like it.
    threads = thread_count()
    small = [waiting for waiting in images if waiting.chunks < _CHUNKS_PER_THREAD * threads]
    reasons = {}
    if len(small) >= threads > 1:
        require_shared(state_path(folder.location), [file_and_series(small[0].image)[0]])
        outcomes = Executor(progress).map("Images", _label_in_task, folder, small)
        for waiting, (reason, notes) in zip(small, outcomes, strict=True):
            reasons[waiting.image] = reason
            for note in notes:
                progress(note)
    large = [waiting for waiting in images if waiting.image not in reasons]
    for number, waiting in enumerate(large, len(reasons) + 1):
        progress(Note(f"Image {number} of {len(images)}: {waiting.image}"))
        reasons[waiting.image] = _label(folder, waiting, progress)
    return reasons


def _warn_of(names: Sequence[str], text: str, progress: Progress) -> None:
    if names:
        shown = [*names[:_NAMES_SHOWN], "..."] if len(names) > _NAMES_SHOWN else names
        progress(Note(f"{text}: {', '.join(shown)}", is_warning=True))


def _label_in_task(folder: CohortFolder, waiting: Entry) -> tuple[str, list[Note]]:
    """Do `_label`, and return its notes too, since a worker's reach nobody."""
    events: list[Step | Note] = []
    reason = _label(folder, waiting, events.append)
    return reason, [event for event in events if isinstance(event, Note)]


def _label(folder: CohortFolder, waiting: Entry, progress: Progress) -> str:
    """Label one image, and return why that failed, if it did."""
    try:
        folder.label(waiting, progress)
    except InputError as error:
        return str(error)
    return ""


def plan(folder: CohortFolder, images: Sequence[str]) -> Record:
    """Check the images, time the first few, and scale by the chunks of all."""
    triage = Triage.of(folder, images)
    timed = triage.waiting[:_TIMED_IMAGES]
    chunks = sum(waiting.chunks for waiting in triage.waiting)
    scale = chunks / max(sum(waiting.chunks for waiting in timed), 1)
    plans = [
        estimate(folder.job(waiting.image).chunked, folder.options.tile, len(folder.model.classes))
        for waiting in timed
    ]
    parallel_seconds = sum(facts["seconds"] - SERIAL_SECONDS for facts in plans)
    return {
        "warning": next((facts["warning"] for facts in plans if facts["warning"]), None),
        "images_to_label": len(triage.waiting),
        "already_finished": len(triage.finished),
        "failed": triage.failed,
        "chunks": chunks,
        "memory_per_worker_mb": max((facts["memory_per_worker_mb"] for facts in plans), default=0),
        "labels_mb": scale * sum(facts["labels_mb"] for facts in plans),
        "seconds": SERIAL_SECONDS + scale * parallel_seconds,
    }
