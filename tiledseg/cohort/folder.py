"""One output folder of a cohort: which images are left to do, and doing one."""

import collections
import contextlib
import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg import old_formats
from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.classify.calibration import Calibration
from tiledseg.cohort.companions import options_of, with_locations
from tiledseg.cohort.mosaics import mosaics
from tiledseg.cohort.names import file_and_series, of_series, output_stem
from tiledseg.cohort.paths import portable, resolved, with_paths
from tiledseg.cohort.patterns import members_of
from tiledseg.cohort.records import (
    as_json,
    findings_record,
    finished_images,
    is_finished,
    state_path,
)
from tiledseg.drawn.checks import image_hash
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.export.check_points import Candidates
from tiledseg.export.outputs import Output, Outputs, SampleRequest, request_of
from tiledseg.export.save import save, unsaved
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.hashing import digest
from tiledseg.io.image import signature_of
from tiledseg.io.images.ome_zarr import fields_of
from tiledseg.io.outputs import FORMATS, contact_sheet
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.jobs.input_spec import MismatchError
from tiledseg.jobs.job import Job
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.label.findings import CheckedFrames, calibration_by
from tiledseg.options.groups import (
    FOR_APPLYING,
    CellOptions,
    ObjectOptions,
    Options,
    OutputOptions,
    ResultOptions,
)
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note, Progress, Step
from tiledseg.results.result import labelled_image

_MOSAIC_TILES = 24  # Are sampled for its exposure.
_SUMMARIES = ("cohort.csv", "cohort.jpg", "cohort.html", "cohort.xlsx")
_SPECIAL_NAMES = {
    "zarr": "labels.ome.zarr",
    "jpg": "overlay.jpg",
    "csv": "areas.csv",
    "xlsx": "areas.xlsx",
    "html": "report.html",
}


@dataclass(frozen=True)
class Entry:
    """An image, its chunks in all frames, any exposure of its mosaic, and any calibration."""

    image: str
    chunks: int
    exposure: Exposure | None
    calibration: Calibration | None


@dataclass(frozen=True)
class Triage:
    """Images that are still to do, that are done, and that cannot be read, with the reasons."""

    waiting: list[Entry]
    finished: list[Entry]
    failed: dict[str, str]


@dataclass(frozen=True)
class CohortFolder:
    """A model, its output folder, and the settings that all images share.

    Attributes
    ----------
    model : TrainedModel
    location : str
    formats : sequence of str
        Of the labels.
    options : Options
        Its regions and edits may be folders with a file for each image.
    others : OutputOptions
        Its paths are suffixes, or the ends of file names.
    overwrite : bool
    request : SampleRequest or None
        For check points over all images.
    """

    model: TrainedModel
    location: str
    formats: Sequence[str]
    options: Options
    others: OutputOptions
    overwrite: bool
    request: SampleRequest | None = None

    @classmethod
    def of(
        cls,
        model: TrainedModel,
        location: storage.PathLike,
        formats: Sequence[str],
        keywords: Mapping[str, object],
        overwrite: bool,
        images: int,
    ) -> "CohortFolder":
        """Take the options of `apply` from some keywords, and read the checks for all images."""
        options = Options.among(keywords).only(*FOR_APPLYING)
        others = OutputOptions.among(keywords)
        if options.checks is not None:
            checks = dataclasses.replace(CheckFile.read(options.checks), is_for_many=True)
            checks.require_answers()
            options = options.updated(checks=checks)
        request = request_of(others)
        request = request._replace(images=max(images, 1)) if request else None
        return cls(model, storage.locate(location), formats, options, others, overwrite, request)

    def triage(self, images: Sequence[str]) -> Triage:
        """Refuse what is wrong for the whole folder, and sort the images."""
        if unknown := [name for name in self.formats if f".{name}" not in FORMATS]:
            known = ", ".join(suffix[1:] for suffix in FORMATS)
            raise InputError(f"{unknown[0]!r} is not a format; choose among {known}")
        images = [
            member for image in images for member in members_of(image, self.model, self.options)
        ]
        # A wildcard over the output folder also matches what an earlier run wrote.
        images = [image for image in images if not self._is_output(image)]
        images = [field for image in images for field in fields_of(image)]
        is_ours = storage.read_record(self._state("cohort.json")) == self.model.content_hash
        # A folder that is no image fails below for that reason, even if the outputs lie in it.
        inputs = [image for image in images if not storage.is_plain_folder(image)]
        for name in _SUMMARIES:
            Destination(f"{self.location}/{name}").check(self.overwrite or is_ours, inputs)

        triage = Triage(waiting=[], finished=[], failed={})
        jobs = []
        unopened = collections.deque(images)
        while unopened:
            image = unopened.popleft()
            try:
                jobs.append((image, self.job(image)))
            except MismatchError:
                raise
            except InputError as error:
                choices = error.series if isinstance(error, ChoiceNeededError) else ()
                _, chosen = file_and_series(image)
                is_file = chosen is None and not storage.is_plain_folder(image)
                if choices and self.options.series is None and is_file:
                    unopened.extend(of_series(image, series) for series in choices)
                    continue
                reason = str(error)
                if storage.is_plain_folder(image):
                    reason += ". For separate images, name the files in it, not the folder"
                triage.failed[image] = reason

        exposures = self._mosaic_exposures(dict(jobs))
        by_stem: dict[str, str] = {}
        for image, job in jobs:
            self._refuse_clash(image, output_stem(job.image), by_stem)
        exposed = [dataclasses.replace(job, exposure=exposures.get(image)) for image, job in jobs]
        calibration = self._calibration(exposed)
        for (image, _), job in zip(jobs, exposed, strict=True):
            entry = Entry(
                image, len(job.chunked.chunks) * len(job.times), job.exposure, calibration
            )
            is_done = self._is_done(_for_entry(job, entry), inputs)
            if is_done:
                self._note_place(output_stem(job.image), image)
            (triage.finished if is_done else triage.waiting).append(entry)
        return triage

    def job(self, image: str, progress: Progress | None = None) -> Job:
        """Return one image's job. Its notes are dropped without `progress`."""
        location, series = file_and_series(image)
        options = options_of(location, self.options)
        options = options if series is None else options.updated(series=series)
        return Job.of(location, self.model, options, progress or _ignore)

    def job_of(self, entry: Entry, progress: Progress | None = None) -> Job:
        """Return one image's job, with what it shares with the others."""
        return _for_entry(self.job(entry.image, progress), entry)

    def label(self, entry: Entry, progress: Progress) -> None:
        """Write one image's outputs, and then the record that marks it as finished."""
        job = self.job_of(entry, progress)
        labelled = labelled_image(job.run(progress))
        stem = output_stem(job.image)
        outputs = dataclasses.replace(self._outputs(stem), sample=self._request_of(job))
        by_name = {storage.split(output.location)[1]: output for output in outputs.files}
        record: Record = {
            "model": self.model.content_hash,
            "image": portable(entry.image, self.location),
            "job": self._record_of(job),
            "settings": self._settings(),
            "contents": {name: output.content for name, output in by_name.items()},
        }
        # Written first too, so that outputs which a killed run had placed are known as its own.
        path = self._state(f"images/{stem}.json")
        storage.write_record(path, record | {"outputs": dict.fromkeys(by_name)})
        measured = save(outputs, labelled, progress)
        if measured.candidates:
            self._keep(job, measured.candidates)
        overlay = storage.read_bytes(f"{self.location}/{stem}.overlay.jpg")
        storage.write_bytes(self._state(f"thumbnails/{stem}.jpg"), contact_sheet.thumbnail(overlay))
        record["outputs"] = {name: storage.signature(one.location) for name, one in by_name.items()}
        record["is_training"] = self.model.was_trained_on(job.image)
        storage.write_record(path, record | findings_record(stem, labelled, measured))

    def candidates(self, entry: Entry, progress: Progress) -> Candidates:
        """Return a finished image's candidates for check points. Without any, label it again."""
        job = self.job_of(entry)
        stored = storage.read_record(self._candidates_path(job))
        if stored and stored["for"] == self._candidates_key(job):
            return Candidates.from_record(stored)
        with unsaved(labelled_image(job.run(progress)), self._request_of(job), progress) as staged:
            assert staged.measured.candidates
            return self._keep(job, staged.measured.candidates)

    def mark_summarised(self) -> None:
        """Record whose summaries the folder holds, and how to make them again."""
        storage.write_record(self._state("cohort.json"), self.model.content_hash)
        storage.write_record(self._state("applying.json"), self._recipe())

    def unlike(self, records: Sequence[Record]) -> list[str]:
        """Return this model's `finished_images` that had other settings."""
        settings = self._settings()
        unlike = [r for r in self.of_this_model(records) if r.get("settings") != settings]
        return [record["rows"][0]["image"] for record in unlike]

    def of_this_model(self, records: Sequence[Record]) -> list[Record]:
        """Return those of some `finished_images` that this model has labelled."""
        return [record for record in records if record["model"] == self.model.content_hash]

    def _calibration(self, jobs: Sequence[Job]) -> Calibration | None:
        """Calibrate the model once, by the checks of all images, so that all are labelled alike.

        Images of earlier batches take part too, or each batch would get its own calibration.
        """
        if not (isinstance(self.options.checks, CheckFile) and jobs):
            return None
        by_stem = self._earlier_jobs() | {output_stem(job.image): job for job in jobs}
        checked = []
        for _, job in sorted(by_stem.items()):
            if (checks := job.finishing.checks) and checks.answers:
                bare = dataclasses.replace(job.finishing, checks=None)
                result = dataclasses.replace(job, finishing=bare).run(_ignore)
                checked.append(CheckedFrames(labelled_image(result).frames, checks))
        if not checked:
            raise InputError(f"{self.options.checks.name} has no answered point in these images")
        return calibration_by(checked, Executor())

    def _earlier_jobs(self) -> dict[str, Job]:
        """Return, by stem, those of the folder's finished images that can still be read."""
        jobs = {}
        for record in self.of_this_model(finished_images(self.location)):
            stored = record["job"].get("exposure") if isinstance(record["job"], dict) else None
            exposure = (
                Exposure(np.array(stored["gain"]), np.array(stored["offset"])) if stored else None
            )
            with contextlib.suppress(InputError):
                job = dataclasses.replace(self.job(record["image"]), exposure=exposure)
                jobs[output_stem(job.image)] = job
        return jobs

    def _request_of(self, job: Job) -> SampleRequest | None:
        seed = image_hash(job.image.name, job.image.options.series)
        return self.request._replace(seed=seed) if self.request else None

    def _keep(self, job: Job, candidates: Candidates) -> Candidates:
        record = candidates.record | {"for": self._candidates_key(job)}
        storage.write_record(self._candidates_path(job), record)
        return candidates

    def _candidates_path(self, job: Job) -> str:
        return self._state(f"candidates/{output_stem(job.image)}.json")

    def _candidates_key(self, job: Job) -> str:
        return digest(self._record_of(job), self._request_of(job))

    def _is_done(self, job: Job, inputs: Sequence[str]) -> bool:
        """Return whether an image's outputs are there. If not, refuse any that are taken."""
        stem = output_stem(job.image)
        record = self._record(stem)
        outputs = self._outputs(stem)
        wanted = self._record_of(job)
        is_same = record.get("job") == wanted
        if isinstance(record.get("job"), str) and not self.overwrite:
            earlier = old_formats.cohort_job(wanted, job.image.name, job.finishing.classes)
            is_same = record["job"] == earlier
        written = record["outputs"] if is_same else {}
        names = {path: storage.split(path)[1] for path in outputs.locations}
        is_complete = all(name in written and storage.exists(path) for path, name in names.items())
        if is_finished(record) and is_complete:
            return True
        outputs.check(job.image, job.finishing, [*inputs, *job.finishing.files])
        for path in filter(storage.exists, names):
            # A killed run has recorded its outputs with no signature.
            is_ours = written.get(names[path], "") in (None, storage.signature(path))
            if not is_ours:
                Destination(path).check(self.overwrite, ())
        return False

    def _record_of(self, job: Job) -> Record:
        """Return all that decides an image's outputs."""
        exposure = job.exposure if job.exposure and not job.exposure.is_identity else None
        adapt = self.options.adapt if self.options.adapt != self.model.adapt else None
        return as_json(
            {
                "model": self.model.content_hash,
                "signature": signature_of(job.image),
                "reading": job.image.options.given(),
                "finishing": job.finishing.record,
                "adapt": adapt,
                "exposure": vars(exposure) if exposure else None,
                "split": self.others.split or [],
                "sharded": self.others.sharded,
                **CellOptions.among(vars(self.others)).given(),
            }
        )

    def _settings(self) -> Record:
        """Return the options that make two images' figures unlike."""
        # Regions and edits are each image's own, and colours change no figure.
        finishing = self.options.part(ResultOptions).updated(regions=None, edits=None, colours=None)
        settings = finishing.updated(checks=None).given()
        if isinstance(self.options.checks, CheckFile):
            settings["checks"] = digest(
                [(p.key, p.answer) for p in self.options.checks.points if p.answer]
            )
        settings |= {name: getattr(self.options, name) for name in ("region", "nodata", "spacing")}
        settings["has_regions"] = self.options.regions is not None
        settings["adapt"] = self.options.adapt or self.model.adapt
        settings |= CellOptions.among(vars(self.others)).given()
        return as_json(settings | {"split": self.others.split})

    def _recipe(self) -> Record | None:
        """Return how to do this again, if all that it takes is in files."""
        options = with_locations(self.options.updated(tile=None))
        if not self.model.location or options is None:
            return None
        others = self.others.updated(sample=None, sample_size=None)  # A sample is drawn once.
        keywords = options.given() | others.given() | {"formats": self.formats}
        options_there = with_paths(as_json(keywords), portable, self.location)
        return {"model": portable(self.model.location, self.location), "options": options_there}

    def _mosaic_exposures(self, jobs: Mapping[str, Job]) -> dict[str, Exposure]:
        """Decide once for each group of tiles, so that labels do not change at their seams."""
        exposures: dict[str, Exposure] = {}
        stills = {name: job.image.grid for name, job in jobs.items() if not job.image.times}
        for names in mosaics(stills):
            step = math.ceil(len(names) / _MOSAIC_TILES)
            tiles = [jobs[name].chunked for name in names[::step]]
            with contextlib.suppress(InputError):  # A corrupt tile fails later, and alone.
                exposure = self.model.shared_exposure(tiles, self.options.adapt)
                exposures |= dict.fromkeys(names, exposure)
        return exposures

    def _outputs(self, stem: str) -> Outputs:
        """Name the outputs that are asked for, and earlier ones, which must not be left stale."""
        contents = {}
        for suffix in (*self.formats, "jpg"):
            ending = _SPECIAL_NAMES.get(suffix, f"labels.{suffix}")
            contents[f"{stem}.{ending}"] = "labels"
        of_each_image = self.others.updated(sample=None).files()
        for content, endings in ({"places": ["geojson"]} | of_each_image).items():
            for ending in endings:
                contents[f"{stem}.{_full_ending(ending, content)}"] = content
        record = self._record(stem)
        for name in record.get("outputs", ()):
            if name not in contents and storage.exists(f"{self.location}/{name}"):
                contents[name] = record.get("contents", {}).get(name, "labels")
        files = [Output(f"{self.location}/{name}", content) for name, content in contents.items()]
        return Outputs(
            files,
            overwrite=True,
            objects=ObjectOptions.among(vars(self.others)),
            sharded=self.others.sharded,
        )

    def _note_place(self, stem: str, image: str) -> None:
        """Keep a finished image's record true, if the image or this folder has moved alone."""
        record = self._record(stem)
        if resolved(record["image"], self.location) != image:
            record["image"] = portable(image, self.location)
            storage.write_record(self._state(f"images/{stem}.json"), record)

    def _is_output(self, path: str) -> bool:
        folder, name = storage.split(path)
        stem = storage.stem(path).rpartition(".")[0]
        return folder == self.location and name in self._record(stem).get("outputs", ())

    def _refuse_clash(self, image: str, stem: str, by_stem: dict[str, str]) -> None:
        key = stem.casefold()  # Some file systems do not tell upper from lower case.
        earlier = resolved(self._record(stem).get("image", image), self.location)
        if earlier != image and storage.exists(earlier):
            by_stem.setdefault(key, earlier)
        if key in by_stem:
            raise InputError(
                f"{by_stem[key]} and {image} would write the same outputs; "
                "rename one, or give each its own folder"
            )
        by_stem[key] = image

    def _record(self, stem: str) -> Record:
        return storage.read_record(self._state(f"images/{stem}.json")) or {}

    def _state(self, name: str) -> str:
        return state_path(self.location, name)


def _ignore(event: Step | Note) -> None:
    pass


def _for_entry(job: Job, entry: Entry) -> Job:
    finishing = dataclasses.replace(job.finishing, calibration=entry.calibration)
    return dataclasses.replace(job, exposure=entry.exposure, finishing=finishing)


def _full_ending(given: str, content: str) -> str:
    """Return ``NAME.SUFFIX``, from a suffix alone or from the end of a file's name."""
    if "." not in given:
        return f"{content}.{given}"
    name, _, suffix = os.path.basename(given).partition(".")
    return f"{name or content}.{suffix}"
