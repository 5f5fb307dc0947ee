"""Applying a model to many images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.pipeline.api.batch import Batch
from tiledseg.pipeline.api.model import Model, open_model
from tiledseg.pipeline.export.outputs import as_names
from tiledseg.progress import Note, Progress, silent
from tiledseg.quantities import other_outputs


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
    return Batch(model, storage.locate(folder), formats, others, split, overwrite, options)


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
    formats : sequence of {"zarr", "tif", "png", "geojson", "csv", "jpg"}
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
    waiting, skipped, failed = batch.check([storage.locate(image) for image in images])
    for number, image in enumerate(waiting, 1):
        progress(Note(f"Image {number} of {len(waiting)}: {image}"))
        try:
            batch.label(image, waiting[image], tile, progress)
        except InputError as error:
            failed[image] = str(error)
    applied = [image for image in waiting if image not in failed]
    return Cohort(batch.summarise() if applied or skipped else [], applied, skipped, failed)
