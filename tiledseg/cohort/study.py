"""A cohort's folder under review, and training its model again with the strokes drawn there."""

import itertools
import os
import re
from typing import Any

from tiledseg.cohort.apply import apply
from tiledseg.cohort.names import beside_strokes, strokes_beside
from tiledseg.cohort.recipes import remember_training, training_of
from tiledseg.cohort.records import applying_of, finished_images, worst_row
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.jobs.model import open_model
from tiledseg.jobs.train import train
from tiledseg.options.command import command
from tiledseg.progress import Note, Progress


class Study:
    """What `apply` left in a folder.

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
        if not (recipe := applying_of(self.folder)):
            raise InputError(
                f"{self.folder} was not written by `tiledseg apply` with a saved model"
            )
        self.model, self.options = recipe["model"], recipe["options"]
        own = open_model(self.model).content_hash
        records = [record for record in finished_images(self.folder) if record["model"] == own]
        self.images = [
            (r["image"], worst_row(r["rows"])["expected_error_percent"]) for r in records
        ]
        if not self.images:
            raise InputError(
                f"{self.folder} has no image that {self.model}, as it is now, labelled"
            )

    @property
    def class_field(self) -> str | None:
        """The property that holds the training strokes' class, if not the usual one."""
        return (training_of(self.model) or {"options": {}})["options"].get("class_field")

    def retraining(self) -> tuple[list[list[str]], dict[str, Any], str]:
        """Return the pairs with those drawn since, the options, and a free name for the model."""
        if not (recipe := training_of(self.model)):
            raise InputError(
                f"the pairs of {self.model} are not known, since `tiledseg train` did not write it "
                "there; train it with that command"
            )
        drawn = ([image, strokes_beside(image)] for image, _ in self.images)
        new = [
            pair
            for pair in drawn
            if pair not in recipe["pairs"]
            and storage.exists(pair[1])
            and read_annotations(pair[1]).shapes
        ]
        stem, suffix = os.path.splitext(self.model)
        stem = re.sub(r"-v\d+$", "", stem)
        names = (f"{stem}-v{number}{suffix}" for number in itertools.count(2))
        return (
            recipe["pairs"] + new,
            recipe["options"],
            next(n for n in names if not storage.exists(n)),
        )

    def applying(self) -> dict[str, Any]:
        """Return `options`, with the folders of the edits that were drawn in review."""
        given = self.options.get("edits") or []
        drawn = (beside_strokes(strokes_beside(image), "edits") for image, _ in self.images)
        folders = [storage.split(edits)[0] for edits in drawn if storage.exists(edits)]
        sources = list(dict.fromkeys([*([given] if isinstance(given, str) else given), *folders]))
        return self.options | {"edits": sources or None}

    def commands(self) -> str:
        """Return the two commands that do what `retrain` would."""
        pairs, options, location = self.retraining()
        words = ["train", *(word for pair in pairs for word in ("--pair", *pair)), "-o", location]
        applying = ["apply", location, *sorted(dict(self.images)), "-o", self.folder, "--overwrite"]
        return f"{command(words, options)}\n{command(applying, self.applying())}"

    def retrain(self, progress: Progress) -> "Study":
        """Write a new model beside the old one, label the folder with it, and return the folder."""
        pairs, options, location = self.retraining()
        train([(a, b) for a, b in pairs], progress=progress, **options).save(location)
        remember_training(location, pairs, options)
        images = sorted(dict(self.images))
        cohort = apply(
            location, images, self.folder, overwrite=True, progress=progress, **self.applying()
        )
        for image, reason in cohort.failed.items():
            progress(Note(f"{image} failed: {reason}"))
        return Study(self.folder)
