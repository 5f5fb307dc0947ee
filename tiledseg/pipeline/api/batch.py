"""One output folder of a cohort, which remembers the images that are finished."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.io.images.ome_zarr import fields_of
from tiledseg.io.locking import locked
from tiledseg.io.outputs import FORMATS, contact_sheet
from tiledseg.io.outputs.areas import area_rows, as_csv
from tiledseg.pipeline.api.finishing import Finishing
from tiledseg.pipeline.api.input_spec import MismatchError
from tiledseg.pipeline.api.model import Model
from tiledseg.pipeline.export.outputs import Outputs
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress, silent

_SUMMARIES = ("cohort.csv", "cohort.jpg")
_OWN_NAMES = {"zarr": "labels.ome.zarr", "jpg": "overlay.jpg", "csv": "areas.csv"}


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

    def check(self, images: Sequence[str]) -> tuple[dict[str, str], list[str], dict[str, str]]:
        """Refuse what is wrong with the batch, and sort its images.

        Returns those to do with the names of their outputs, those that are done, and those that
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
        for image in images:
            try:
                opened, finishing = self._open(image)
            except MismatchError:
                raise
            except InputError as error:
                advice = ". For separate images, name the files in it, not the folder"
                failed[image] = str(error) + advice * storage.is_plain_folder(image)
                continue
            self._refuse_clash(image, stem := _stem(opened), owners)
            record, outputs = self._record(stem), self._outputs(stem)
            written = record["outputs"] if record.get("job") == self._job(opened, finishing) else {}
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
            waiting[image] = stem
        return waiting, finished, failed

    def open(self, image: str, progress: Progress = silent) -> ChunkedImage:
        """Open an image as the model will see it."""
        return self.model.open(image, self._options_of(image), progress)[0]

    def chunk_count(self, image: str) -> int:
        """Return the chunks in all of an image's frames."""
        chunked = self.open(image)
        return len(chunked.chunks) * len(chunked.image.times or [0])

    def label(self, image: str, stem: str, tile: int | None, progress: Progress) -> None:
        """Write one image's outputs, and then the record that marks it as finished."""
        result = self.model.apply(image, tile=tile, progress=progress, **self._options_of(image))
        outputs, job = self._outputs(stem), self._job(result.image, result.finishing)
        names = {storage.split(location)[1]: location for location in outputs.locations}
        record: dict[str, Any] = {"model": self.model.content_hash, "image": image, "job": job}
        record["settings"] = self._settings()
        record["contents"] = {storage.split(at)[1]: content for at, content in outputs.contents}
        # Written first too, so that outputs which a killed run had placed are known as its own.
        path = self._state(f"images/{stem}.json")
        storage.write_record(path, record | {"outputs": dict.fromkeys(names)})
        areas = result.write(outputs, progress)
        share = {"unfamiliar_percent": round(100 * result.unfamiliar_share, 3)}
        share["expected_error_percent"] = round(100 * result.expected_error, 3)
        rows = [{"image": stem, **row} for row in area_rows(areas, result.grid, share)]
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
                    storage.read_bytes(self._state(f"thumbnails/{first['image']}.jpg")),
                    first["image"],
                    f"{first['expected_error_percent']:.1f}% error expected, "
                    f"{first['unfamiliar_percent']:.1f}% unfamiliar",
                )
                for first, *_ in tables[: contact_sheet.MOST_PICTURES]
            ]
            rows = [row for table in tables for row in table]
            storage.write_record(self._state("cohort.json"), self.model.content_hash)
            storage.write_record(self._state("applying.json"), self._recipe())
            storage.write_bytes(f"{self.folder}/cohort.csv", as_csv(rows))
            storage.write_bytes(f"{self.folder}/cohort.jpg", contact_sheet.draw(entries))
        return rows

    def unlike(self, records: Sequence[dict[str, Any]]) -> list[str]:
        """Return this model's `finished_images` that had another clean-up or split."""
        settings = self._settings()
        return [
            record["rows"][0]["image"]
            for record in records
            if record["model"] == self.model.content_hash and record.get("settings") != settings
        ]

    def unused_edits(self, images: Sequence[str]) -> list[str]:
        """Return the files in a folder of edits that belong to none of these images."""
        if (folder := self._folder_given("edits")) is None:
            return []
        used = set(map(storage.bare_name, images))
        names = (n for n in storage.names_in(folder) if not n.endswith(storage.SIDECARS))
        return [n for n in names if storage.bare_name(n) not in used and not n.startswith(".")]

    def _settings(self) -> str:
        sizes = [self.options.get(name) for name in ("min_area", "fill_holes")]
        return digest(repr(sizes), list(self.split))

    def _recipe(self) -> dict[str, Any] | None:
        paths = {n: self.options[n] for n in ("regions", "edits") if n in self.options}
        if not self.model.location or not all(map(storage.is_path, paths.values())):
            return None
        options = {
            **self.options,
            **self.others,
            **{n: storage.locate(p) for n, p in paths.items()},
        }
        options |= {"formats": self.formats, "split": self.split or None, "sharded": self.sharded}
        plain = json.dumps(options, default=lambda value: np.asarray(value).tolist())
        return {"model": self.model.location, "options": json.loads(plain)}

    def _open(self, image: str) -> tuple[Image, Finishing]:
        chunked, finishing = self.model.open(image, self._options_of(image))
        return chunked.image, finishing

    def _folder_given(self, option: str) -> str | None:
        given: Any = self.options.get(option)
        if storage.is_path(given) and storage.is_plain_folder(folder := storage.locate(given)):
            return folder
        return None

    def _options_of(self, image: str) -> Any:
        options = dict(self.options)
        for name in ("regions", "edits"):
            if folder := self._folder_given(name):
                options[name] = storage.namesake(image, folder)
                if name == "regions" and options[name] is None:
                    raise InputError(f"{folder} has no regions named after {storage.stem(image)}")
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

    def _job(self, image: Image, finishing: Finishing) -> str:
        pixels = image.handle.location, image.signature(), image.options
        return digest(
            self.model.content_hash, *pixels, finishing.content_hash, self.split, self.sharded
        )

    def _record(self, stem: str) -> dict[str, Any]:
        return storage.read_record(self._state(f"images/{stem}.json")) or {}

    def _state(self, name: str) -> str:
        return f"{self.folder}/.tiledseg/{name}".rstrip("/")


def applying_of(folder: str) -> dict[str, Any] | None:
    """Return the ``model`` and the ``options`` of the last `apply` to a folder, if it had files."""
    return storage.read_record(f"{folder}/.tiledseg/applying.json")


def finished_images(folder: str) -> list[dict[str, Any]]:
    """Return the records of a cohort's finished images, with those that most need review first."""
    state = f"{folder}/.tiledseg/images"
    records = (
        storage.read_record(f"{state}/{n}") for n in storage.names_in(state) if n.endswith(".json")
    )
    finished = [record for record in records if record and _is_finished(record)]
    return sorted(finished, key=lambda record: -record["rows"][0]["expected_error_percent"])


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
