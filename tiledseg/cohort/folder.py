"""One output folder of a cohort: which images are left to do, doing one, and the summaries."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tiledseg import old_formats
from tiledseg.algorithms.exposure.tones import Exposure
from tiledseg.cohort.mosaics import mosaics
from tiledseg.cohort.names import companion, orphans, output_stem
from tiledseg.cohort.records import (
    Record,
    as_json,
    finished_images,
    is_finished,
    state_path,
    worst_row,
)
from tiledseg.drawn.edits import is_file_list
from tiledseg.errors import InputError
from tiledseg.export.outputs import Outputs
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.image import signature_of
from tiledseg.io.images.ome_zarr import fields_of
from tiledseg.io.locking import locked
from tiledseg.io.outputs import FORMATS, contact_sheet
from tiledseg.io.outputs.areas import area_rows, as_csv
from tiledseg.jobs.input_spec import MismatchError
from tiledseg.jobs.job import Job
from tiledseg.jobs.model import Model
from tiledseg.label.figures import Figures
from tiledseg.options.groups import Options, OutputOptions
from tiledseg.progress import Note, Progress, Step

_MOSAIC_TILES = 24  # Are sampled for its exposure.
_SUMMARIES = ("cohort.csv", "cohort.jpg")
_OWN_NAMES = {"zarr": "labels.ome.zarr", "jpg": "overlay.jpg", "csv": "areas.csv"}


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
    model : Model
    location : str
    formats : sequence of str
        Of the labels.
    options : Options
        Its regions and edits may be folders with a file for each image.
    others : OutputOptions
        Its paths are suffixes, or the ends of file names.
    overwrite : bool
    """

    model: Model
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
        images = [f for image in images if not self._is_output(image) for f in fields_of(image)]
        is_ours = storage.read_record(self._state("cohort.json")) == self.model.content_hash
        # A folder that is no image fails below for that reason, even if the outputs lie in it.
        inputs = [image for image in images if not storage.is_plain_folder(image)]
        for name in _SUMMARIES:
            Destination(f"{self.location}/{name}").check(self.overwrite or is_ours, inputs)
        found, jobs = Triage([], [], {}), []
        for image in images:
            try:
                jobs.append((image, self.job(image)))
            except MismatchError:
                raise
            except InputError as error:
                found.failed[image] = str(error)
                if storage.is_plain_folder(image):
                    found.failed[image] += (
                        ". For separate images, name the files in it, not the folder"
                    )
        exposures = self._mosaic_exposures(dict(jobs))
        owners: dict[str, str] = {}
        for image, job in jobs:
            job = dataclasses.replace(job, exposure=exposures.get(image))
            self._refuse_clash(image, output_stem(job.image), owners)
            if self._is_done(job, inputs):
                found.finished.append(image)
            else:
                chunks = len(job.chunked.chunks) * len(job.times)
                found.waiting.append(Waiting(image, chunks, job.exposure))
        return found

    def job(self, image: str, progress: Progress | None = None) -> Job:
        """Return one image's job. Its notes are dropped without `progress`."""
        return Job.of(image, self.model, self._options_of(image), progress or _ignore)

    def label(self, waiting: Waiting, progress: Progress) -> None:
        """Write one image's outputs, and then the record that marks it as finished."""
        job = dataclasses.replace(self.job(waiting.image, progress), exposure=waiting.exposure)
        result, stem = job.run(progress), output_stem(job.image)
        outputs = self._outputs(stem)
        names = {storage.split(location)[1]: location for location in outputs.locations}
        record = {
            "model": self.model.content_hash,
            "image": waiting.image,
            "job": self._record_of(job),
            "settings": self._settings(),
            "contents": {storage.split(at)[1]: content for at, content in outputs.contents},
        }
        # Written first too, so that outputs which a killed run had placed are known as its own.
        path = self._state(f"images/{stem}.json")
        storage.write_record(path, record | {"outputs": dict.fromkeys(names)})
        areas = result.write(outputs, progress)
        by_time = dict(zip(result.times or [None], result.figures(), strict=True))
        rows = [
            {"image": stem, **row}
            for time, own in itertools.groupby(areas, lambda area: area.time)
            for row in area_rows(list(own), result.grid, _percentages(by_time[time]))
        ]
        overlay = storage.read_bytes(f"{self.location}/{stem}.overlay.jpg")
        storage.write_bytes(self._state(f"thumbnails/{stem}.jpg"), contact_sheet.thumbnail(overlay))
        written = {name: storage.signature(location) for name, location in names.items()}
        storage.write_record(path, record | {"outputs": written, "rows": rows})

    def summarise(self) -> list[Record]:
        """Write the table and the contact sheet, and return the table's rows."""
        with locked(self._state(""), self.location, on_wait=lambda: None):
            records = finished_images(self.location)
            tables = [one["rows"] for one in records if one["model"] == self.model.content_hash]
            if not tables:
                return []
            entries = [
                (
                    storage.read_bytes(self._state(f"thumbnails/{worst['image']}.jpg")),
                    worst["image"],
                    f"{worst['expected_error_percent']:.1f}% error expected, "
                    f"{worst['unfamiliar_percent']:.1f}% unfamiliar",
                )
                for worst in map(worst_row, tables[: contact_sheet.MOST_PICTURES])
            ]
            rows = [row for table in tables for row in table]
            storage.write_record(self._state("cohort.json"), self.model.content_hash)
            storage.write_record(self._state("applying.json"), self._recipe())
            storage.write_bytes(f"{self.location}/cohort.csv", as_csv(rows))
            storage.write_bytes(f"{self.location}/cohort.jpg", contact_sheet.draw(entries))
        return rows

    def unlike(self, records: Sequence[Record]) -> list[str]:
        """Return this model's `finished_images` that had other settings."""
        settings = self._settings()
        return [
            record["rows"][0]["image"]
            for record in records
            if record["model"] == self.model.content_hash and record.get("settings") != settings
        ]

    def unused_edits(self, images: Sequence[str]) -> list[str]:
        """Return the files in folders of edits that belong to none of these images."""
        folders = filter(_is_folder, self._edit_sources())
        return [name for one in folders for name in orphans(images, storage.locate(one), "edits")]

    def _is_done(self, job: Job, inputs: Sequence[str]) -> bool:
        """Return whether an image's outputs are there. If not, refuse any that are taken."""
        stem = output_stem(job.image)
        record, outputs, wanted = self._record(stem), self._outputs(stem), self._record_of(job)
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
            if written.get(names[path], "") not in (None, storage.signature(path)):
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
                "exposure": exposure and vars(exposure),
                "split": self.others.split or [],
                "sharded": self.others.sharded,
            }
        )

    def _settings(self) -> Record:
        """Return the options that make two images' figures unlike."""
        names = ("min_area", "fill_holes", "region", "nodata", "spacing")
        settings = {name: getattr(self.options, name) for name in names}
        settings["has_regions"] = self.options.regions is not None
        settings["adapt"] = self.options.adapt or self.model.adapt
        return as_json(settings | {"split": self.others.split})

    def _recipe(self) -> Record | None:
        """Return how to do this again, if all that it takes is in files."""
        regions: Any = self.options.regions
        files = self._edit_sources() if regions is None else [regions, *self._edit_sources()]
        if not self.model.location or not all(map(storage.is_path, files)):
            return None
        options = self.options.updated(
            regions=regions and storage.locate(regions),
            edits=[storage.locate(source) for source in self._edit_sources()] or None,
            tile=None,
        )
        keywords = options.given() | self.others.given() | {"formats": self.formats}
        return {"model": self.model.location, "options": as_json(keywords)}

    def _mosaic_exposures(self, jobs: Mapping[str, Job]) -> dict[str, Exposure]:
        """Decide once for each group of tiles, so that labels do not change at their seams."""
        exposures: dict[str, Exposure] = {}
        stills = {name: job.image.grid for name, job in jobs.items() if not job.image.times}
        for names in mosaics(stills):
            tiles = [jobs[name].chunked for name in names[:: -(-len(names) // _MOSAIC_TILES)]]
            with contextlib.suppress(InputError):  # A corrupt tile fails later, and alone.
                exposure = self.model.shared_exposure(tiles, self.options.adapt)
                exposures |= dict.fromkeys(names, exposure)
        return exposures

    def _edit_sources(self) -> list[Any]:
        given: Any = self.options.edits
        if given is None:
            return []
        return list(given) if is_file_list(given) else [given]

    def _options_of(self, image: str) -> Options:
        options = self.options
        regions: Any = options.regions
        if _is_folder(regions):
            if (own := companion(image, storage.locate(regions), "regions")) is None:
                raise InputError(f"{regions} has no regions named after {storage.stem(image)}")
            options = options.updated(regions=own)
        if any(map(_is_folder, sources := self._edit_sources())):
            files = (
                companion(image, storage.locate(source), "edits") if _is_folder(source) else source
                for source in sources
            )
            options = options.updated(edits=list(filter(None, files)) or None)
        return options

    def _outputs(self, stem: str) -> Outputs:
        """Name the outputs that are asked for, and earlier ones, which must not be left stale."""
        contents = {
            f"{stem}.{_OWN_NAMES.get(kind, f'labels.{kind}')}": "labels"
            for kind in (*self.formats, "jpg")
        }
        for content, endings in ({"places": ["geojson"]} | self.others.files()).items():
            for ending in endings:
                name, suffix = content, ending
                if "." in ending:
                    name, _, suffix = os.path.basename(ending).partition(".")
                contents[f"{stem}.{name or content}.{suffix}"] = content
        record = self._record(stem)
        for name in record.get("outputs", ()):
            if name not in contents and storage.exists(f"{self.location}/{name}"):
                contents[name] = record.get("contents", {}).get(name, "labels")
        named = [(f"{self.location}/{name}", content) for name, content in contents.items()]
        return Outputs(named, True, self.others.split or (), self.others.sharded)

    def _is_output(self, path: str) -> bool:
        folder, name = storage.split(path)
        stem = storage.stem(path).rpartition(".")[0]
        return folder == self.location and name in self._record(stem).get("outputs", ())

    def _refuse_clash(self, image: str, stem: str, owners: dict[str, str]) -> None:
        key, earlier = stem.casefold(), self._record(stem).get("image", image)
        if earlier != image and storage.exists(earlier):
            owners.setdefault(key, earlier)
        if key in owners:  # Some file systems do not tell upper from lower case.
            raise InputError(
                f"{owners[key]} and {image} would write the same outputs; "
                "rename one, or give each its own folder"
            )
        owners[key] = image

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


def _is_folder(given: Any) -> bool:
    return storage.is_path(given) and storage.is_plain_folder(storage.locate(given))
