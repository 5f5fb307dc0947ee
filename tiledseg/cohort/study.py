"""A cohort's folder under review, and training its model again with the strokes drawn there."""

import itertools
import os
import re
from typing import NamedTuple

from tiledseg.cohort.apply import apply
from tiledseg.cohort.names import beside_strokes, strokes_beside
from tiledseg.cohort.recipes import remember_training, training_of
from tiledseg.cohort.records import applying_of, finished_images, worst_row
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.jobs.model_file import read_model
from tiledseg.jobs.train import train
from tiledseg.json_types import Record
from tiledseg.options.command import command
from tiledseg.progress import Note, Progress


class Retraining(NamedTuple):
    """The arguments of `train`, and a free name for the new model."""

    pairs: list[list[str]]
    options: Record
    location: str


class Study:
    """A cohort with its recipe: what `apply` left in a folder.

    Attributes
    ----------
    folder, model : str
    options : dict
        Those that `apply` was given.
    images : list of (str, float)
        Each image's location and its expected error in percent, the highest first.
    """

    def __init__(self, folder: storage.PathLike) -> None:
        self.folder = storage.locate(folder)
        recipe = applying_of(self.folder)
        if not recipe:
            raise InputError(
                f"{self.folder} was not written by `tiledseg apply` with a saved model"
            )
        self.model = recipe["model"]
        self.options = recipe["options"]
        content_hash = read_model(self.model).content_hash
        self.images = [
            (record["image"], worst_row(record["rows"])["expected_error_percent"])
            for record in finished_images(self.folder)
            if record["model"] == content_hash
        ]
        if not self.images:
            raise InputError(
                f"{self.folder} has no image that {self.model}, as it is now, labelled"
            )

    @property
    def class_field(self) -> str | None:
        """The property that holds the training strokes' class, if not the usual one."""
        recipe = training_of(self.model)
        return recipe["options"].get("class_field") if recipe else None

    def retraining(self) -> Retraining:
        """Return how to train again, with the pairs that were drawn since."""
        recipe = training_of(self.model)
        if not recipe:
            raise InputError(
                f"the pairs of {self.model} are not known, since `tiledseg train` did not write it "
                "there; train it with that command"
            )
        pairs = list(recipe["pairs"])
        for image, _ in self.images:
            strokes = strokes_beside(image)
            is_new = [image, strokes] not in recipe["pairs"]
            if is_new and storage.exists(strokes) and read_annotations(strokes).shapes:
                pairs.append([image, strokes])
        stem, suffix = os.path.splitext(self.model)
        stem = re.sub(r"-v\d+$", "", stem)
        names = (f"{stem}-v{number}{suffix}" for number in itertools.count(2))
        location = next(name for name in names if not storage.exists(name))
        return Retraining(pairs, recipe["options"], location)

    def applying(self) -> Record:
        """Return `options`, with the folders of the edits that were drawn in review."""
        given = self.options.get("edits") or []
        if isinstance(given, str):
            given = [given]
        drawn = (beside_strokes(strokes_beside(image), "edits") for image, _ in self.images)
        folders = [storage.split(edits)[0] for edits in drawn if storage.exists(edits)]
        sources = list(dict.fromkeys([*given, *folders]))
        return self.options | {"edits": sources or None}

    def commands(self) -> str:
        """Return the two commands that do what `retrain` would."""
        pairs, options, location = self.retraining()
        flags = [word for pair in pairs for word in ("--pair", *pair)]
        training = ["train", *flags, "-o", location]
        applying = ["apply", location, *sorted(dict(self.images)), "-o", self.folder, "--overwrite"]
        return f"{command(training, options)}\n{command(applying, self.applying())}"

    def retrain(self, progress: Progress) -> "Study":
        """Write a new model beside the old one, label the folder with it, and return the folder."""
        pairs, options, location = self.retraining()
        model = train([(image, strokes) for image, strokes in pairs], progress=progress, **options)
        model.save(location)
        remember_training(location, pairs, options)
        images = sorted(dict(self.images))
        cohort = apply(
            location, images, self.folder, overwrite=True, progress=progress, **self.applying()
        )
        for image, reason in cohort.failed.items():
            progress(Note(f"{image} failed: {reason}"))
        return Study(self.folder)
