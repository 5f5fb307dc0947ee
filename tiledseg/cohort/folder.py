"""One output folder of a cohort: its settings, and labelling an image into it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.classify.calibration import Calibration
from tiledseg.cohort.companions import options_of, with_locations
from tiledseg.cohort.names import output_stem
from tiledseg.cohort.outputs import (
    checksum_of,
    contents_by_name,
    is_unedited,
    was_copied,
)
from tiledseg.cohort.records import (
    as_json,
    findings_record,
    read_image_record,
    state_path,
    version_of,
    write_applying,
    write_image_record,
)
from tiledseg.cohort.upgrade import upgrade
from tiledseg.drawn.checks import image_hash
from tiledseg.export.check_points import Candidates
from tiledseg.export.outputs import Output, Outputs, SampleRequest, request_of
from tiledseg.export.save import save, unsaved
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import signature_of
from tiledseg.io.outputs import contact_sheet
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.jobs.job import Job
from tiledseg.jobs.trained import TrainedModel, fingerprint
from tiledseg.json_types import Record
from tiledseg.options.groups import (
    FOR_APPLYING,
    CellOptions,
    ObjectOptions,
    Options,
    OutputOptions,
    ResultOptions,
)
from tiledseg.progress import Note, Progress, Step
from tiledseg.results.result import labelled_image


@dataclass(frozen=True)
class Entry:
    """An image, its chunks in all frames, any exposure of its mosaic, and any calibration."""

    image: str
    chunks: int
    exposure: Exposure | None
    calibration: Calibration | None

    def applied_to(self, job: Job) -> Job:
        """Return the image's job, with what it shares with the others."""
        finishing = dataclasses.replace(
            job.finishing, calibration=self.calibration, calibrates_alone=False
        )
        return dataclasses.replace(job, exposure=self.exposure, finishing=finishing)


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
        location = storage.locate(location)
        upgrade(location)
        return cls(model, location, formats, options, others, overwrite, request)

    @property
    def has_own_summaries(self) -> bool:
        """Whether ``cohort.csv`` and the like are this model's."""
        return storage.read_record(self._state("cohort.json")) == self.model.content_hash

    def job(self, image: str, progress: Progress | None = None) -> Job:
        """Return one image's job. Its notes are dropped without `progress`."""
        return Job.of(image, self.model, options_of(image, self.options), progress or ignore)

    def job_of(self, entry: Entry, progress: Progress | None = None) -> Job:
        """Return one image's job, with what it shares with the others."""
        return entry.applied_to(self.job(entry.image, progress))

    def label(self, entry: Entry, progress: Progress) -> None:
        """Write one image's outputs, and then the record that marks it as finished."""
        job = self.job_of(entry, progress)
        labelled = labelled_image(job.run(progress))
        stem = output_stem(job.image)
        outputs = dataclasses.replace(self.outputs(stem), sample=self._request_of(job))
        by_name = {storage.split(output.location)[1]: output for output in outputs.files}
        record: Record = {
            "model": self.model.content_hash,
            "image": entry.image,
            "version": version_of(entry.image),
            "job": self.record_of(job),
            "settings": self._settings(),
            "contents": {name: output.content for name, output in by_name.items()},
        }
        # Written first too, so that outputs which a killed run had placed are known as its own.
        write_image_record(self.location, stem, record | {"outputs": dict.fromkeys(by_name)})
        measured = save(outputs, labelled, progress)
        if measured.candidates:
            self._keep(job, measured.candidates)
        overlay = storage.read_bytes(f"{self.location}/{stem}.overlay.jpg")
        storage.write_bytes(self._state(f"thumbnails/{stem}.jpg"), contact_sheet.thumbnail(overlay))
        record["outputs"] = {name: storage.signature(one.location) for name, one in by_name.items()}
        record["checksums"] = {name: checksum_of(one.location) for name, one in by_name.items()}
        record["fingerprint"] = fingerprint(job.image)
        record["is_training"] = self.model.was_trained_on(job.image)
        write_image_record(self.location, stem, record | findings_record(stem, labelled, measured))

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
        options = with_locations(self.options.updated(tile=None))
        if not self.model.location or options is None:  # Not all that it takes is in files.
            storage.remove(self._state("applying.json"))
            return
        others = self.others.updated(sample=None, sample_size=None)  # A sample is drawn once.
        keywords = options.given() | others.given() | {"formats": self.formats}
        write_applying(self.location, self.model.location, as_json(keywords))

    def unlike(self, records: Sequence[Record]) -> list[str]:
        """Return the stems of those of some `finished_images` that had other settings."""
        settings = self._settings()
        return [one["rows"][0]["image"] for one in records if one.get("settings") != settings]

    def record_of(self, job: Job) -> Record:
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

    def outputs(self, stem: str) -> Outputs:
        """Name the outputs that are asked for, and earlier ones, which must not be left stale."""
        contents = contents_by_name(stem, self.formats, self.others)
        record = read_image_record(self.location, stem)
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

    def refresh(self, stem: str, image: str) -> None:
        """Keep a finished image's record true, if it has moved or suits other settings too."""
        stored = read_image_record(self.location, stem)
        record = stored | {"image": image}
        if isinstance(stored["job"], dict):  # An earlier release's labels are not like today's.
            record["settings"] = self._settings()
        if was_copied(self.location, stored):
            paths = {name: f"{self.location}/{name}" for name in stored["outputs"]}
            record["outputs"] = stored["outputs"] | {
                name: storage.signature(path)
                for name, path in paths.items()
                if is_unedited(path, stored)
            }
        if record != stored:
            write_image_record(self.location, stem, record)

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
        return digest(self.record_of(job), self._request_of(job))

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

    def _state(self, name: str) -> str:
        return state_path(self.location, name)


def ignore(event: Step | Note) -> None:
    """Drop an event. Unlike `silent`, make no Python warning of a note."""
