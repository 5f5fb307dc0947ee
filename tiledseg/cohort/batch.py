"""One output folder of a cohort, which remembers the images that are finished."""

import contextlib
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.exposure.tones import Patches
from tiledseg.classify.exposure import Decision
from tiledseg.cohort.mosaics import mosaics
from tiledseg.cohort.names import companion, orphans
from tiledseg.drawn.edits import is_file_list
from tiledseg.errors import InputError
from tiledseg.export.outputs import Outputs
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.hashing import checksum, digest
from tiledseg.io.image import Image
from tiledseg.io.images.ome_zarr import fields_of
from tiledseg.io.locking import locked
from tiledseg.io.outputs import FORMATS, contact_sheet
from tiledseg.io.outputs.areas import area_rows, as_csv
from tiledseg.jobs.input_spec import MismatchError
from tiledseg.jobs.model import Model
from tiledseg.label.figures import Figures
from tiledseg.label.finishing import Finishing
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress

_MOSAIC_TILES = 24  # Are sampled for its exposure.
_SUMMARIES = ("cohort.csv", "cohort.jpg")
_OWN_NAMES = {"zarr": "labels.ome.zarr", "jpg": "overlay.jpg", "csv": "areas.csv"}


@dataclass(frozen=True)
class Waiting:
    """An image to label, the name of its outputs, its chunks, and any exposure of its mosaic."""

    image: str
    stem: str
    chunks: int
    decided: Decision | None


@dataclass(frozen=True)
class Batch:
    """A model, its output folder, and the settings that all images share.

    Attributes
    ----------
    model : Model
    folder : str
    formats : sequence of str
        Of the labels.
    others : mapping
        For each of `other_outputs` that is wanted: suffixes, or the ends of file names.
    split : sequence of str
    sharded, overwrite : bool
    options : mapping
        See `Model.apply`. ``regions`` and ``edits`` may be folders with a file for each image.
    """

    model: Model
    folder: str
    formats: Sequence[str]
    others: Mapping[str, Sequence[str]]
    split: Sequence[str]
    sharded: bool
    overwrite: bool
    options: Mapping[str, Any]

    def check(
        self, images: Sequence[str]
    ) -> tuple[dict[str, "Waiting"], list[str], dict[str, str]]:
        """Refuse what is wrong with the batch, and sort its images.

        Returns those to do, those that are done, and those that
        cannot be read with the reasons.
        """
        if unknown := [name for name in self.formats if f".{name}" not in FORMATS]:
            known = ", ".join(suffix[1:] for suffix in FORMATS)
            raise InputError(f"{unknown[0]!r} is not a format; choose among {known}")
        # A wildcard over the output folder also matches what an earlier run wrote.
        images = [f for image in images if not self._is_output(image) for f in fields_of(image)]
        is_ours = storage.read_record(self._state("cohort.json")) == self.model.content_hash
        # A folder that is no image fails below for that reason, even if the outputs lie in it.
        inputs = [image for image in images if not storage.is_plain_folder(image)]
        for name in _SUMMARIES:
            Destination(f"{self.folder}/{name}").check(self.overwrite or is_ours, inputs)
        waiting, finished, failed, owners = {}, [], {}, dict[str, str]()
        checked = []
        for image in images:
            try:
                checked.append((image, *self.model.open(image, self._options_of(image))))
            except MismatchError:
                raise
            except InputError as error:
                advice = ". For separate images, name the files in it, not the folder"
                failed[image] = str(error) + advice * storage.is_plain_folder(image)
        shared = self._mosaic_exposures({image: chunked for image, chunked, _ in checked})
        for image, chunked, finishing in checked:
            opened, decided = chunked.image, shared.get(image)
            self._refuse_clash(image, stem := _stem(opened), owners)
            record, outputs = self._record(stem), self._outputs(stem)
            is_same = record.get("job") == self._job(opened, finishing, decided)
            if self.overwrite and record.get("settings") != self._settings():
                is_same = False  # An earlier release matched every exposure.
            written = record["outputs"] if is_same else {}
            names = {path: storage.split(path)[1] for path in outputs.locations}
            if _is_finished(record) and all(
                n in written and storage.exists(p) for p, n in names.items()
            ):
                finished.append(image)
                continue
            outputs.check(opened, finishing.classes, [*inputs, *finishing.files])
            for path in filter(storage.exists, names):
                if written.get(names[path], "") not in (None, storage.signature(path)):
                    Destination(path).check(self.overwrite, ())
            waiting[image] = Waiting(
                image, stem, len(chunked.chunks) * len(opened.times or [0]), decided
            )
        return waiting, finished, failed

    def open(self, image: str) -> ChunkedImage:
        """Open an image as the model will see it."""
        return self.model.open(image, self._options_of(image))[0]

    def label(self, waiting: Waiting, tile: int | None, progress: Progress) -> None:
        """Write one image's outputs, and then the record that marks it as finished."""
        image, stem = waiting.image, waiting.stem
        result = self.model.label(image, self._options_of(image), tile, progress, waiting.decided)
        outputs = self._outputs(stem)
        job = self._job(result.image, result.finishing, waiting.decided)
        names = {storage.split(location)[1]: location for location in outputs.locations}
        record: dict[str, Any] = {"model": self.model.content_hash, "image": image, "job": job}
        record["settings"] = self._settings()
        record["contents"] = {storage.split(at)[1]: content for at, content in outputs.contents}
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
        thumbnail = contact_sheet.thumbnail(storage.read_bytes(f"{self.folder}/{stem}.overlay.jpg"))
        storage.write_bytes(self._state(f"thumbnails/{stem}.jpg"), thumbnail)
        written = {name: storage.signature(location) for name, location in names.items()}
        storage.write_record(path, record | {"outputs": written, "rows": rows})

    def summarise(self) -> list[dict[str, Any]]:
        """Write the table and the contact sheet, and return the table's rows."""
        with locked(self._state(""), self.folder, on_wait=lambda: None):
            tables = [
                r["rows"]
                for r in finished_images(self.folder)
                if r["model"] == self.model.content_hash
            ]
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
            storage.write_bytes(f"{self.folder}/cohort.csv", as_csv(rows))
            storage.write_bytes(f"{self.folder}/cohort.jpg", contact_sheet.draw(entries))
        return rows

    def unlike(self, records: Sequence[dict[str, Any]]) -> list[str]:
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

    def _settings(self) -> str:
        """Return a hash of the options that make two images' figures unlike."""
        names = ("min_area", "fill_holes", "region", "nodata", "spacing")
        given = _as_json([self.options.get(name) for name in names])
        adapt = self.options.get("adapt") or self.model.adapt
        return digest(given, "regions" in self.options, adapt, list(self.split))

    def _recipe(self) -> dict[str, Any] | None:
        files = [self.options["regions"]] if "regions" in self.options else []
        if not self.model.location or not all(map(storage.is_path, files + self._edit_sources())):
            return None
        options = {**self.options, **self.others}
        if "regions" in options:
            options["regions"] = storage.locate(options["regions"])
        if "edits" in options:
            options["edits"] = [storage.locate(source) for source in self._edit_sources()]
        options |= {"formats": self.formats, "split": self.split or None, "sharded": self.sharded}
        return {"model": self.model.location, "options": _as_json(options)}

    def _mosaic_exposures(self, images: Mapping[str, ChunkedImage]) -> dict[str, Decision]:
        """Decide once for each group of tiles, so that labels do not change at their seams."""
        adapt = self.options.get("adapt")
        decided: dict[str, Decision] = {}
        stills = {name: one.image.grid for name, one in images.items() if not one.image.times}
        for names in mosaics(stills):
            tiles = [images[name] for name in names[:: -(-len(names) // _MOSAIC_TILES)]]
            with contextlib.suppress(InputError):  # A corrupt tile fails later, and alone.
                samples = list(filter(None, self.model.sample(tiles, adapt, Executor())))
                pooled = Patches.joined(samples) if samples else None
                decided |= dict.fromkeys(names, *self.model.decide([pooled], tiles[0].image, adapt))
        return decided

    def _edit_sources(self) -> list[Any]:
        given = self.options.get("edits")
        return [] if given is None else list(given) if is_file_list(given) else [given]

    def _options_of(self, image: str) -> Any:
        options = dict(self.options)
        if _is_folder(folder := options.get("regions")):
            options["regions"] = companion(image, storage.locate(options["regions"]), "regions")
            if options["regions"] is None:
                raise InputError(f"{folder} has no regions named after {storage.stem(image)}")
        if any(map(_is_folder, sources := self._edit_sources())):
            own = (
                companion(image, storage.locate(source), "edits") if _is_folder(source) else source
                for source in sources
            )
            options["edits"] = list(filter(None, own)) or None
        return options

    def _outputs(self, stem: str) -> Outputs:
        """Name the outputs that are asked for, and earlier ones, which must not be left stale."""
        contents = {
            f"{stem}.{_OWN_NAMES.get(kind, f'labels.{kind}')}": "labels"
            for kind in (*self.formats, "jpg")
        }
        for content, endings in {"places": ["geojson"], **self.others}.items():
            for ending in endings:
                name, _, suffix = (
                    os.path.basename(ending).partition(".") if "." in ending else ("", "", ending)
                )
                contents[f"{stem}.{name or content}.{suffix}"] = content
        record = self._record(stem)
        for name in record.get("outputs", ()):
            if name not in contents and storage.exists(f"{self.folder}/{name}"):
                contents[name] = record.get("contents", {}).get(name, "labels")
        return Outputs(
            [(f"{self.folder}/{n}", content) for n, content in contents.items()],
            True,
            self.split,
            self.sharded,
        )

    def _is_output(self, path: str) -> bool:
        folder, name = storage.split(path)
        stem = storage.stem(path).rpartition(".")[0]
        return folder == self.folder and name in self._record(stem).get("outputs", ())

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

    def _job(self, image: Image, finishing: Finishing, decided: Decision | None) -> str:
        pixels = image.handle.location, image.signature(), image.options
        parts = [self.model.content_hash, *pixels, finishing.content_hash, self.split, self.sharded]
        if (adapt := self.options.get("adapt", self.model.adapt)) != self.model.adapt:
            parts.append(adapt)
        if decided and not decided.exposure.is_identity:
            parts.append(checksum(decided.exposure.gain, decided.exposure.offset))
        return digest(*parts)

    def _record(self, stem: str) -> dict[str, Any]:
        return storage.read_record(self._state(f"images/{stem}.json")) or {}

    def _state(self, name: str) -> str:
        return f"{self.folder}/.tiledseg/{name}".rstrip("/")


def applying_of(folder: str) -> dict[str, Any] | None:
    """Return the ``model`` and the ``options`` of the last `apply` to a folder, if it had files."""
    record = f"{folder}/.tiledseg/applying.json"
    return storage.read_record(record) if storage.exists(record) else None


def finished_images(folder: str) -> list[dict[str, Any]]:
    """Return the records of a cohort's finished images, with those that most need review first."""
    state = f"{folder}/.tiledseg/images"
    records = (
        storage.read_record(f"{state}/{n}") for n in storage.names_in(state) if n.endswith(".json")
    )
    finished = [record for record in records if record and _is_finished(record)]
    return sorted(finished, key=lambda record: -worst_row(record["rows"])["expected_error_percent"])


def worst_row(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the row of an image's frame with the highest expected error."""
    return max(rows, key=lambda row: row["expected_error_percent"])


def _percentages(figures: Figures) -> dict[str, float]:
    return {
        "unfamiliar_percent": round(100 * figures.unfamiliar_share, 3),
        "expected_error_percent": round(100 * figures.expected_error, 3),
    }


def _is_folder(given: Any) -> bool:
    return storage.is_path(given) and storage.is_plain_folder(storage.locate(given))


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=lambda array: np.asarray(array).tolist()))


def _is_finished(record: dict[str, Any]) -> bool:
    return "expected_error_percent" in record.get("rows", [{}])[0]


def _stem(image: Image) -> str:
    """Name an image's outputs after its file, and after the part of the file that it is."""
    stem, series, times = (
        storage.stem(image.handle.name),
        image.options.get("series"),
        image.times or [image.time],
    )
    span = f"{times[0]}-{times[-1]}" if len(times) > 1 else times[0]
    return stem + f".s{series}" * bool(series) + f".t{span}" * (len(times) < image.frame_count)
