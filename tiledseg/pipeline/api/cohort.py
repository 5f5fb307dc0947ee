"""Applying a model to many images, into one folder that remembers which are finished."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.hashing import digest
from tiledseg.io.locking import locked
from tiledseg.io.options import ImageOptions
from tiledseg.io.outputs import FORMATS, contact_sheet
from tiledseg.io.outputs.areas import area_rows, as_csv
from tiledseg.pipeline.api.input_spec import MismatchError
from tiledseg.pipeline.api.model import Model, open_model
from tiledseg.pipeline.export.outputs import Outputs
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Note, Progress, silent

_SUMMARIES = ("cohort.csv", "cohort.jpg")


@dataclass(frozen=True)
class Cohort:
    """How a batch went.

    Attributes
    ----------
    rows : list of dict
        Those of ``cohort.csv``: every image in the folder that this model finished, the most
        unfamiliar first.
    applied, skipped : list of str
        Images that were labelled now, and that had been before.
    failed : dict
        The reason for each image that could not be labelled.
    """

    rows: list[dict[str, Any]]
    applied: list[str]
    skipped: list[str]
    failed: dict[str, str]


@dataclass(frozen=True)
class Batch:
    """A model, its output folder, and the settings that all images share."""

    model: Model
    folder: str
    formats: Sequence[str]
    min_area: float
    overwrite: bool
    options: ImageOptions

    def check(self, images: Sequence[str]) -> tuple[list[str], list[str], dict[str, str]]:
        """Refuse what is wrong with the batch; sort the images into to do, done and unreadable."""
        if unknown := [name for name in self.formats if f".{name}" not in FORMATS]:
            known = ", ".join(suffix[1:] for suffix in FORMATS)
            raise InputError(f"{unknown[0]!r} is not a format; choose among {known}")
        # A wildcard over the output folder also matches what an earlier run wrote.
        images = [image for image in images if not self._is_output(image)]
        self._refuse_clashes(images)
        is_ours = storage.read_record(self._state("cohort.json")) == self.model.content_hash
        # A folder that is no image fails below for that reason, even if the outputs lie in it.
        inputs = [image for image in images if not self._is_plain_folder(image)]
        for name in _SUMMARIES:
            Destination(f"{self.folder}/{name}").check(self.overwrite or is_ours, inputs)
        waiting, finished, failed = [], [], {}
        for image in images:
            try:
                chunked = self.open(image)
            except MismatchError:
                raise
            except InputError as error:
                failed[image] = str(error)
                continue
            record, outputs = self._record(image), self._outputs(image)
            written = record["outputs"] if record.get("job") == self._job(image) else {}
            names = {path: storage.split(path)[1] for path in outputs.locations}
            if "rows" in record and all(
                n in written and storage.exists(p) for p, n in names.items()
            ):
                finished.append(image)
                continue
            outputs.check(chunked.image.grid, self.model.classes, inputs)
            for path in filter(storage.exists, names):
                if written.get(names[path], "") not in (None, storage.signature(path)):
                    Destination(path).check(self.overwrite, ())
            waiting.append(image)
        return waiting, finished, failed

    def open(self, image: str) -> ChunkedImage:
        """Open an image as the model will see it."""
        return self.model.input_spec.open(image, self.options)

    def label(self, image: str, tile: int | None, progress: Progress) -> None:
        """Write one image's outputs, and then the record that marks it as finished."""
        outputs, stem = self._outputs(image), storage.stem(image)
        names = {storage.split(location)[1]: location for location in outputs.locations}
        record = {"model": self.model.content_hash, "image": image, "job": self._job(image)}
        # Written first too, so that outputs which a killed run had placed are known as its own.
        storage.write_record(
            self._state(f"images/{stem}.json"), record | {"outputs": dict.fromkeys(names)}
        )
        result = self.model.apply(image, tile=tile, **self.options)
        areas = result.save(
            *outputs.locations[:-1],
            places=outputs.locations[-1],
            overwrite=True,
            min_area=self.min_area,
            progress=progress,
        )
        share = {"unfamiliar_percent": round(100 * result.unfamiliar_share, 3)}
        rows = [{"image": stem, **row, **share} for row in area_rows(areas, result.grid)]
        thumbnail = contact_sheet.thumbnail(storage.read_bytes(f"{self.folder}/{stem}.overlay.jpg"))
        storage.write_bytes(self._state(f"thumbnails/{stem}.jpg"), thumbnail)
        written = {name: storage.signature(location) for name, location in names.items()}
        storage.write_record(
            self._state(f"images/{stem}.json"), record | {"outputs": written, "rows": rows}
        )

    def summarise(self) -> list[dict[str, Any]]:
        """Write the table and the contact sheet, and return the table's rows."""
        with locked(self._state(""), self.folder, on_wait=lambda: None):
            names = [n for n in storage.names_in(self._state("images")) if n.endswith(".json")]
            records = [storage.read_record(self._state(f"images/{name}")) or {} for name in names]
            tables = [
                r["rows"] for r in records if "rows" in r and r["model"] == self.model.content_hash
            ]
            tables.sort(key=lambda rows: -rows[0]["unfamiliar_percent"])
            if not tables:
                return []
            entries = [
                (
                    storage.read_bytes(self._state(f"thumbnails/{first['image']}.jpg")),
                    first["image"],
                    f"{first['unfamiliar_percent']:.2f}% unfamiliar",
                )
                for first, *_ in tables[: contact_sheet.MOST_PICTURES]
            ]
            rows = [row for table in tables for row in table]
            storage.write_record(self._state("cohort.json"), self.model.content_hash)
            storage.write_bytes(f"{self.folder}/cohort.csv", as_csv(rows))
            storage.write_bytes(f"{self.folder}/cohort.jpg", contact_sheet.draw(entries))
        return rows

    def _outputs(self, image: str) -> Outputs:
        """Name the formats that are asked for, and earlier ones, which must not be left stale."""
        suffixes = {"zarr": "labels.ome.zarr", "jpg": "overlay.jpg", "csv": "areas.csv"}
        stem, places = storage.stem(image), f"{self.folder}/{storage.stem(image)}.places.geojson"
        names = [
            f"{stem}.{suffixes.get(kind, f'labels.{kind}')}" for kind in (*self.formats, "jpg")
        ]
        earlier = (f"{self.folder}/{name}" for name in self._record(image).get("outputs", ()))
        paths = [*(f"{self.folder}/{name}" for name in names), *filter(storage.exists, earlier)]
        labels = (path for path in dict.fromkeys(paths) if path != places)
        return Outputs.of(*labels, overwrite=True, min_area=self.min_area, places=places)

    def _is_plain_folder(self, path: str) -> bool:
        markers = (".zarray", ".zgroup", "zarr.json")
        return storage.is_folder(path) and not set(markers) & set(storage.names_in(path))

    def _is_output(self, path: str) -> bool:
        folder, name = storage.split(path)
        record = self._record(f"{storage.stem(path).rpartition('.')[0]}.any")
        return folder == self.folder and name in record.get("outputs", ())

    def _refuse_clashes(self, images: Sequence[str]) -> None:
        seen: dict[str, str] = {}
        for image in images:
            # Some file systems do not tell upper from lower case.
            stem, earlier = storage.stem(image).casefold(), self._record(image).get("image", image)
            if earlier != image and storage.exists(earlier):
                seen.setdefault(stem, earlier)
            if stem in seen:
                raise InputError(
                    f"{seen[stem]} and {image} would write the same outputs; "
                    "rename one, or give each its own folder"
                )
            seen[stem] = image

    def _job(self, image: str) -> str:
        given = {name: value for name, value in self.options.items() if value is not None}
        return digest(
            self.model.content_hash, image, self.open(image).image.signature(), given, self.min_area
        )

    def _record(self, image: str) -> dict[str, Any]:
        return storage.read_record(self._state(f"images/{storage.stem(image)}.json")) or {}

    def _state(self, name: str) -> str:
        return f"{self.folder}/.tiledseg/{name}".rstrip("/")


def apply(
    model: Model | storage.PathLike,
    images: Sequence[storage.PathLike],
    folder: storage.PathLike,
    *,
    formats: Sequence[str] = ("zarr",),
    min_area: float = 0.0,
    overwrite: bool = False,
    tile: int | None = None,
    progress: Progress = silent,
    **options: Unpack[ImageOptions],
) -> Cohort:
    """Label many image files. Finished ones are skipped, and a corrupt one stops no other.

    Parameters
    ----------
    model : Model, or its path
    images : sequence of paths or URLs
    folder : path or URL
        Gets each image's labels, overlay and places, and ``cohort.csv`` and ``cohort.jpg``.
    formats : sequence of {"zarr", "tif", "png", "geojson", "csv", "jpg"}
    min_area : float
        See `Result.save`.
    overwrite : bool
        Replace outputs that came from another model, other settings or an older image.
    tile, progress, **options
        See `Model.apply`.

    Returns
    -------
    Cohort
    """
    model = model if isinstance(model, Model) else open_model(model)
    if storage.is_path(images) or isinstance(formats, str):
        raise InputError("images and formats must be lists")
    batch = Batch(model, storage.locate(folder), formats, float(min_area), overwrite, options)
    waiting, skipped, failed = batch.check([storage.locate(image) for image in images])
    for number, image in enumerate(waiting, 1):
        progress(Note(f"Image {number} of {len(waiting)}: {image}"))
        try:
            batch.label(image, tile, progress)
        except InputError as error:
            failed[image] = str(error)
    applied = [image for image in waiting if image not in failed]
    return Cohort(batch.summarise() if applied or skipped else [], applied, skipped, failed)
