"""Bringing up to date a cohort's folder whose records hold whole paths, as those of format 2 do."""

import contextlib
from pathlib import Path

from tiledseg.cohort.paths import with_paths
from tiledseg.cohort.recipes import training_of, write_training
from tiledseg.cohort.records import applying_of, image_records, write_applying, write_image_record
from tiledseg.io import storage
from tiledseg.jobs.model_file import model_record


def upgrade(folder: str) -> None:
    """Make the paths relative, and lead those of a study that has moved to where it is now."""
    recipe = applying_of(folder)
    if not recipe or storage.is_remote(folder):
        return
    records = {
        stem: record
        for stem, record in image_records(folder).items()
        if isinstance(record["job"], str) and "hashed_image" not in record
    }
    if not records:
        return
    root = Path(folder).parent
    former = _former_root(recipe["model"], root, {record["model"] for record in records.values()})

    def moved(path: str, _: str = "") -> str:
        if not Path(path).is_relative_to(former):
            return path
        here = root / Path(path).relative_to(former)
        return str(here) if here.exists() else path

    model = moved(recipe["model"])
    options = with_paths(recipe["options"], moved, folder)
    # A folder that cannot be written still opens in its own place.
    with contextlib.suppress(OSError):
        if training := training_of(model):
            pairs = [[moved(path) for path in pair] for pair in training["pairs"]]
            write_training(model, training | {"pairs": pairs})
        for stem, record in records.items():
            paths = {"image": moved(record["image"]), "hashed_image": record["image"]}
            write_image_record(folder, stem, record | paths)
        write_applying(folder, model, options)


def _former_root(model: str, root: Path, hashes: set[str]) -> Path:
    """Return the folder that a study was in, by finding its model below the present one."""
    path = Path(model)
    for former in reversed(path.parents):
        found = model_record(str(root / path.relative_to(former)))
        if found and found["name"] in hashes:
            return former
    return root
