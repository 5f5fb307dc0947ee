"""Before any image of a cohort is labelled: refusals, what images share, and which are done."""

import collections
import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg import old_formats
from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.classify.calibration import Calibration
from tiledseg.cohort.edited import require_unedited
from tiledseg.cohort.folder import CohortFolder, Entry, ignore
from tiledseg.cohort.mosaics import shared_exposures
from tiledseg.cohort.names import output_stem
from tiledseg.cohort.outputs import is_unedited, was_copied
from tiledseg.cohort.patterns import members_of
from tiledseg.cohort.records import finished_images, is_finished, read_image_record
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.images.ome_zarr import fields_of
from tiledseg.io.names import file_and_series, of_series
from tiledseg.io.outputs import FORMATS
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.jobs.input_spec import MismatchError
from tiledseg.jobs.job import Job
from tiledseg.json_types import Record
from tiledseg.label.findings import CheckedFrames, calibration_by
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.results.result import labelled_image

_SUMMARIES = ("cohort.csv", "cohort.jpg", "cohort.html", "cohort.xlsx")


@dataclass(frozen=True)
class Triage:
    """Images that are still to do, that are done, and that cannot be read, with the reasons."""

    waiting: list[Entry]
    finished: list[Entry]
    failed: dict[str, str]

    @classmethod
    def of(cls, folder: CohortFolder, images: Sequence[str]) -> "Triage":
        """Refuse what is wrong for the whole folder, and sort the images."""
        if unknown := [name for name in folder.formats if f".{name}" not in FORMATS]:
            known = ", ".join(suffix[1:] for suffix in FORMATS)
            raise InputError(f"{unknown[0]!r} is not a format; choose among {known}")
        images = _expanded(folder, images)
        # A folder that is no image fails below for that reason, even if the outputs lie in it.
        inputs = [file_and_series(one)[0] for one in images if not storage.is_plain_folder(one)]
        may_replace = folder.overwrite or folder.has_own_summaries
        for name in _SUMMARIES:
            Destination(f"{folder.location}/{name}").check(may_replace, inputs)
            if not folder.overwrite:
                require_unedited(folder.location, name)

        jobs, failed = _opened(folder, images)
        exposures = shared_exposures(folder.model, jobs, folder.options.adapt)
        for image, exposure in exposures.items():
            jobs[image] = dataclasses.replace(jobs[image], exposure=exposure)
        calibration = _calibration(folder, jobs)

        triage = cls(waiting=[], finished=[], failed=failed)
        for image, job in jobs.items():
            chunks = len(job.chunked.chunks) * len(job.times)
            entry = Entry(image, chunks, job.exposure, calibration)
            if _is_done(folder, entry.applied_to(job), inputs):
                folder.refresh(output_stem(job.image), image)
                triage.finished.append(entry)
            else:
                triage.waiting.append(entry)
        return triage


def _expanded(folder: CohortFolder, images: Sequence[str]) -> list[str]:
    """Put a wildcard's files and a plate's fields in their places."""
    files = [file for image in images for file in members_of(image, folder.model, folder.options)]
    # A wildcard over the output folder also matches what an earlier run wrote.
    files = [file for file in files if not _is_output(folder, file)]
    return [field for file in files for field in fields_of(file)]


def _is_output(folder: CohortFolder, path: str) -> bool:
    parent, name = storage.split(path)
    stem = storage.stem(path).rpartition(".")[0]
    return parent == folder.location and name in read_image_record(parent, stem).get("outputs", ())


def _opened(folder: CohortFolder, images: Sequence[str]) -> tuple[dict[str, Job], dict[str, str]]:
    """Return the job of each image or series that can be read, and why the others cannot."""
    jobs, failed = {}, {}
    by_stem: dict[str, str] = {}
    unopened = collections.deque(images)
    while unopened:
        image = unopened.popleft()
        try:
            jobs[image] = folder.job(image)
        except MismatchError:
            raise
        except InputError as error:
            choices = error.series if isinstance(error, ChoiceNeededError) else ()
            is_chosen = folder.options.series is not None or file_and_series(image)[1] is not None
            if storage.is_plain_folder(image):
                failed[image] = (
                    f"{error}. For separate images, name the files in it, not the folder"
                )
            elif choices and not is_chosen:
                unopened.extend(of_series(image, series) for series in choices)
            else:
                failed[image] = str(error)
        else:
            _claim(folder, image, output_stem(jobs[image].image), by_stem)
    return jobs, failed


def _claim(folder: CohortFolder, image: str, stem: str, by_stem: dict[str, str]) -> None:
    """Refuse a stem that another image has, in this batch or in an earlier one."""
    key = stem.casefold()  # Some file systems do not tell upper from lower case.
    earlier, _ = file_and_series(read_image_record(folder.location, stem).get("image", image))
    if earlier != file_and_series(image)[0] and storage.exists(earlier):
        by_stem.setdefault(key, earlier)
    if key in by_stem:
        raise InputError(
            f"{by_stem[key]} and {image} would write the same outputs; "
            "rename one, or give each its own folder"
        )
    by_stem[key] = image


def _calibration(folder: CohortFolder, jobs: Mapping[str, Job]) -> Calibration | None:
    """Calibrate the model once, by the checks of all images, so that all are labelled alike.

    Images of earlier batches take part too, or each batch would get its own calibration.
    """
    if not (isinstance(folder.options.checks, CheckFile) and jobs):
        return None
    by_stem = _earlier_jobs(folder) | {output_stem(job.image): job for job in jobs.values()}
    checked = []
    for _, job in sorted(by_stem.items()):
        if (checks := job.finishing.checks) and checks.answers:
            bare = dataclasses.replace(job.finishing, checks=None)
            result = dataclasses.replace(job, finishing=bare).run(ignore)
            checked.append(CheckedFrames(labelled_image(result).frames, checks))
    if not checked:
        raise InputError(f"{folder.options.checks.name} has no answered point in these images")
    return calibration_by(checked, Executor())


def _earlier_jobs(folder: CohortFolder) -> dict[str, Job]:
    """Return, by stem, those of the folder's finished images that can still be read."""
    jobs = {}
    for record in finished_images(folder.location, folder.model.content_hash):
        exposure = None
        if isinstance(record["job"], dict) and (stored := record["job"].get("exposure")):
            exposure = Exposure(np.array(stored["gain"]), np.array(stored["offset"]))
        with contextlib.suppress(InputError):
            job = dataclasses.replace(folder.job(record["image"]), exposure=exposure)
            jobs[output_stem(job.image)] = job
    return jobs


def _is_done(folder: CohortFolder, job: Job, inputs: Sequence[str]) -> bool:
    """Return whether an image's outputs are there. If not, refuse any that are taken."""
    stem = output_stem(job.image)
    record = read_image_record(folder.location, stem)
    outputs = folder.outputs(stem)
    wanted = folder.record_of(job)
    is_same = record.get("job") == wanted
    if isinstance(record.get("job"), str) and not folder.overwrite:
        location = record.get("hashed_image", job.image.name)
        is_same = record["job"] == old_formats.cohort_job(wanted, location, job.finishing.classes)
    if is_same and is_finished(record):
        paths = outputs.locations
        if all(storage.split(p)[1] in record["outputs"] and storage.exists(p) for p in paths):
            return True
    outputs.check(job.image, job.finishing, [*inputs, *job.finishing.files])
    # In a copy, new times do not show whether an image has changed, so it is labelled again.
    may_be_same = is_same or (
        _differs_only_in_times(record, wanted) and was_copied(folder.location, record)
    )
    for path in filter(storage.exists, outputs.locations):
        if not (folder.overwrite or may_be_same) and (cause := _what_changed(record, wanted)):
            raise InputError(
                f"{path} exists, and {cause}; choose another folder, or give `overwrite=True`"
            )
        Destination(path).check(folder.overwrite or (may_be_same and is_unedited(path, record)), ())
    return False


def _what_changed(record: Record, wanted: Record) -> str | None:
    """Say why an image's outputs are out of date, if its record tells."""
    stored = record.get("job")
    if not isinstance(stored, dict):
        return None
    if stored["model"] != wanted["model"]:
        return "another model made it"
    if stored["signature"] != wanted["signature"]:
        return "its image has changed since"
    if stored["finishing"].get("checks") != wanted["finishing"].get("checks"):
        return "the study's checks have changed since"
    return "the settings, regions or edits have changed since"


def _differs_only_in_times(record: Record, wanted: Record) -> bool:
    stored = record.get("job")
    return isinstance(stored, dict) and stored | {"signature": wanted["signature"]} == wanted
