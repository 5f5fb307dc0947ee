"""One output folder of a cohort: which images are left to do, doing one, and the summaries."""

import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tiledseg import old_formats
from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.cohort.companions import options_of, with_locations
from tiledseg.cohort.mosaics import mosaics
from tiledseg.cohort.names import output_stem
from tiledseg.cohort.records import (
    as_json,
    finished_images,
    is_finished,
    state_path,
    worst_row,
)
from tiledseg.errors import InputError
from tiledseg.export.outputs import Output, Outputs
from tiledseg.export.save import save
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.image import signature_of
from tiledseg.io.images.ome_zarr import fields_of
from tiledseg.io.locking import locked
from tiledseg.io.outputs import FORMATS, contact_sheet
from tiledseg.io.outputs.areas import area_rows, as_csv
from tiledseg.jobs.input_spec import MismatchError
from tiledseg.jobs.job import Job
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.label.figures import Figures
from tiledseg.options.groups import Options, OutputOptions, ResultOptions
from tiledseg.progress import Note, Progress, Step
from tiledseg.results.result import labelled_image

_MOSAIC_TILES = 24  # Are sampled for its exposure.
_SUMMARIES = ("cohort.csv", "cohort.jpg")
_SPECIAL_NAMES = {"zarr": "labels.ome.zarr", "jpg": "overlay.jpg", "csv": "areas.csv"}


@dataclass(frozen=True)
class Waiting:
    """An image to label, its chunks in all frames, and any exposure of its mosaic."""

    image: str
    chunks: int
    exposure: Exposure | None


@dataclass(frozen=True)
class Triage:
    """Images that are still to do, that are done, and that cannot be read, with the reasons."""

    waiting: list[Waiting]
    finished: list[str]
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
    """

    model: TrainedModel
    location: str
    formats: Sequence[str]
    options: Options
    others: OutputOptions
    overwrite: bool

    def triage(self, images: Sequence[str]) -> Triage:
        """Refuse what is wrong for the whole folder, and sort the images."""
        if unknown := [name for name in self.formats if f".{name}" not in FORMATS]:
            known = ", ".join(suffix[1:] for suffix in FORMATS)
            raise InputError(f"{unknown[0]!r} is not a format; choose among {known}")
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
        for image in images:
            try:
                jobs.append((image, self.job(image)))
            except MismatchError:
                raise
            except InputError as error:
                reason = str(error)
                if storage.is_plain_folder(image):
                    reason += ". For separate images, name the files in it, not the folder"
                triage.failed[image] = reason

        exposures = self._mosaic_exposures(dict(jobs))
        by_stem: dict[str, str] = {}
        for image, job in jobs:
            job = dataclasses.replace(job, exposure=exposures.get(image))
            self._refuse_clash(image, output_stem(job.image), by_stem)
            if self._is_done(job, inputs):
                triage.finished.append(image)
            else:
                chunks = len(job.chunked.chunks) * len(job.times)
                triage.waiting.append(Waiting(image, chunks, job.exposure))
        return triage

    def job(self, image: str, progress: Progress | None = None) -> Job:
        """Return one image's job. Its notes are dropped without `progress`."""
        return Job.of(image, self.model, options_of(image, self.options), progress or _ignore)

    def label(self, waiting: Waiting, progress: Progress) -> None:
        """Write one image's outputs, and then the record that marks it as finished."""
        job = dataclasses.replace(self.job(waiting.image, progress), exposure=waiting.exposure)
        labelled = labelled_image(job.run(progress))
        stem = output_stem(job.image)
        outputs = self._outputs(stem)
        by_name = {storage.split(output.location)[1]: output for output in outputs.files}
        record = {
            "model": self.model.content_hash,
            "image": waiting.image,
            "job": self._record_of(job),
            "settings": self._settings(),
            "contents": {name: output.content for name, output in by_name.items()},
        }
        # Written first too, so that outputs which a killed run had placed are known as its own.
        path = self._state(f"images/{stem}.json")
        storage.write_record(path, record | {"outputs": dict.fromkeys(by_name)})
        areas = save(outputs, labelled, progress)
        by_time = dict(zip(job.image.times or [None], labelled.figures(), strict=True))
        rows = []
        for time, of_frame in itertools.groupby(areas, lambda area: area.time):
            for row in area_rows(list(of_frame), job.image.grid, _percentages(by_time[time])):
                rows.append({"image": stem, **row})
        overlay = storage.read_bytes(f"{self.location}/{stem}.overlay.jpg")
        storage.write_bytes(self._state(f"thumbnails/{stem}.jpg"), contact_sheet.thumbnail(overlay))
        written = {name: storage.signature(output.location) for name, output in by_name.items()}
        storage.write_record(path, record | {"outputs": written, "rows": rows})

    def summarise(self) -> list[Record]:
        """Write the table and the contact sheet, and return the table's rows."""
        with locked(self._state(""), self.location, on_wait=lambda: None):
            records = self._of_this_model(finished_images(self.location))
            tables = [record["rows"] for record in records]
            if not tables:
                return []
            entries = [self._picture(table) for table in tables[: contact_sheet.MOST_PICTURES]]
            rows = [row for table in tables for row in table]
            storage.write_record(self._state("cohort.json"), self.model.content_hash)
            storage.write_record(self._state("applying.json"), self._recipe())
            storage.write_bytes(f"{self.location}/cohort.csv", as_csv(rows))
            storage.write_bytes(f"{self.location}/cohort.jpg", contact_sheet.draw(entries))
        return rows

    def unlike(self, records: Sequence[Record]) -> list[str]:
        """Return this model's `finished_images` that had other settings."""
        settings = self._settings()
        unlike = [r for r in self._of_this_model(records) if r.get("settings") != settings]
        return [record["rows"][0]["image"] for record in unlike]

    def _of_this_model(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if record["model"] == self.model.content_hash]

    def _picture(self, rows: Sequence[Record]) -> tuple[bytes, str, str]:
        """Return an image's thumbnail, title and caption for the contact sheet."""
        worst = worst_row(rows)
        thumbnail = storage.read_bytes(self._state(f"thumbnails/{worst['image']}.jpg"))
        caption = (
            f"{worst['expected_error_percent']:.1f}% error expected, "
            f"{worst['unfamiliar_percent']:.1f}% unfamiliar"
        )
        return thumbnail, worst["image"], caption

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
        outputs.check(job.image, job.finishing.classes, [*inputs, *job.finishing.files])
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
            }
        )

    def _settings(self) -> Record:
        """Return the options that make two images' figures unlike."""
        # Regions and edits are each image's own, and colours change no figure.
        finishing = self.options.part(ResultOptions).updated(regions=None, edits=None, colours=None)
        settings = finishing.given()
        settings |= {name: getattr(self.options, name) for name in ("region", "nodata", "spacing")}
        settings["has_regions"] = self.options.regions is not None
        settings["adapt"] = self.options.adapt or self.model.adapt
        return as_json(settings | {"split": self.others.split})

    def _recipe(self) -> Record | None:
        """Return how to do this again, if all that it takes is in files."""
        options = with_locations(self.options.updated(tile=None))
        if not self.model.location or options is None:
            return None
        keywords = options.given() | self.others.given() | {"formats": self.formats}
        return {"model": self.model.location, "options": as_json(keywords)}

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
        for content, endings in ({"places": ["geojson"]} | self.others.files()).items():
            for ending in endings:
                contents[f"{stem}.{_full_ending(ending, content)}"] = content
        record = self._record(stem)
        for name in record.get("outputs", ()):
            if name not in contents and storage.exists(f"{self.location}/{name}"):
                contents[name] = record.get("contents", {}).get(name, "labels")
        files = [Output(f"{self.location}/{name}", content) for name, content in contents.items()]
        return Outputs(
            files, overwrite=True, split=self.others.split or (), sharded=self.others.sharded
        )

    def _is_output(self, path: str) -> bool:
        folder, name = storage.split(path)
        stem = storage.stem(path).rpartition(".")[0]
        return folder == self.location and name in self._record(stem).get("outputs", ())

    def _refuse_clash(self, image: str, stem: str, by_stem: dict[str, str]) -> None:
        key = stem.casefold()  # Some file systems do not tell upper from lower case.
        earlier = self._record(stem).get("image", image)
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


def _percentages(figures: Figures) -> dict[str, float]:
    return {
        "unfamiliar_percent": round(100 * figures.unfamiliar_share, 3),
        "expected_error_percent": round(100 * figures.expected_error, 3),
    }


def _full_ending(given: str, content: str) -> str:
    """Return ``NAME.SUFFIX``, from a suffix alone or from the end of a file's name."""
    if "." not in given:
        return f"{content}.{given}"
    name, _, suffix = os.path.basename(given).partition(".")
    return f"{name or content}.{suffix}"
