"""A cohort's folder under review, and training its model again with the strokes drawn there."""

import itertools
import os
import re
from dataclasses import dataclass, replace

import numpy as np

from tiledseg.classify.calibration import Calibration
from tiledseg.classify.classifier import Classifier
from tiledseg.cohort.apply import apply
from tiledseg.cohort.names import beside_strokes, strokes_beside
from tiledseg.cohort.paths import portable, resolved
from tiledseg.cohort.recipes import remember_training, training_of
from tiledseg.cohort.records import applying_of, finished_images, state_path, worst_row
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.outputs.areas import as_csv
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.jobs.model_file import read_model
from tiledseg.jobs.train import train
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.options.command import command
from tiledseg.progress import Note, Progress

VERDICTS = ("accepted", "rejected")


@dataclass(frozen=True)
class Round:
    """Training a model, and labelling some images with it.

    Attributes
    ----------
    pairs : list of [image, strokes]
    training, applying : dict
        The options of `train` and of `apply`.
    model, folder : str
        Where the model and the labels go.
    images : list of str
    """

    pairs: list[list[str]]
    training: Record
    model: str
    images: list[str]
    folder: str
    applying: Record

    def commands(self) -> str:
        """Return the two commands that do what `run` would."""
        flags = [word for pair in self.pairs for word in ("--pair", *pair)]
        training = ["train", *flags, "-o", self.model]
        applying = ["apply", self.model, *self.images, "-o", self.folder, "--overwrite"]
        return f"{command(training, self.training)}\n{command(applying, self.applying)}"

    def run(self, progress: Progress) -> "Study":
        """Write the model, label the images with it, and return their folder."""
        pairs = [(image, strokes) for image, strokes in self.pairs]
        train(pairs, progress=progress, **self.training).save(self.model)
        remember_training(self.model, self.pairs, self.training)
        return self.label(progress)

    def label(self, progress: Progress) -> "Study":
        """Label those images that the model has not yet labelled with these options."""
        cohort = apply(
            self.model, self.images, self.folder, overwrite=True, progress=progress, **self.applying
        )
        for image, reason in cohort.failed.items():
            progress(Note(f"{image} failed: {reason}", is_warning=True))
        study = Study(self.folder)
        if storage.exists(storage.join(self.folder, "review.csv")):
            study.write_review()  # Verdicts on an earlier model's labels no longer hold.
        return study


def next_version(model: str) -> str:
    """Return the first free one of a model's name, ``NAME-v2``, ``NAME-v3`` and so on."""
    stem, suffix = os.path.splitext(model)
    stem = re.sub(r"-v\d+$", "", stem)
    later = (f"{stem}-v{number}{suffix}" for number in itertools.count(2))
    return next(name for name in itertools.chain([model], later) if not storage.exists(name))


class Study:
    """A cohort with its recipe: what `apply` left in a folder.

    Attributes
    ----------
    folder, model : str
    options : dict
        Those that `apply` was given.
    images : list of (str, float)
        Each image's location and its expected error in percent, the highest first.
    rows : dict
        Each image's rows of ``cohort.csv``.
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
        self.content_hash = read_model(self.model).content_hash
        records = [one for one in finished_images(self.folder) if one["model"] == self.content_hash]
        self.rows: dict[str, list[Record]] = {one["image"]: one["rows"] for one in records}
        checks = (one["checks"] for one in records if "checks" in one)
        self._calibration = next((one["calibration"] for one in checks), None)
        self.images = [
            (image, worst_row(rows)["expected_error_percent"]) for image, rows in self.rows.items()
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

    def calibrated_model(self) -> TrainedModel:
        """Return the model as it has labelled the images."""
        model = read_model(self.model)
        if self._calibration is None or not isinstance(model.solution, Classifier):
            return model
        solution = Calibration(np.array(self._calibration), {}, {}).applied_to(model.solution)
        return replace(model, solution=solution, stored_hash=None)

    def next_round(self) -> Round:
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
        images = sorted(dict(self.images))
        model = next_version(self.model)
        return Round(pairs, recipe["options"], model, images, self.folder, self.applying())

    def has_learned(self, image: str, strokes: str) -> bool:
        """Return whether the model was trained on a file of strokes, as it is now."""
        recipe = training_of(self.model) or {}
        signature = recipe.get("signatures", {}).get(strokes)
        return [image, strokes] in recipe.get("pairs", ()) and signature == storage.signature(
            strokes
        )

    def verdicts(self) -> dict[str, str]:
        """Return what review has said of some images, as this model labelled them."""
        stored = storage.read_record(state_path(self.folder, "review.json")) or {}
        verdicts = stored["verdicts"] if stored.get("model") == self.content_hash else {}
        return {resolved(image, self.folder): said for image, said in verdicts.items()}

    def judge(self, image: str, verdict: str | None) -> None:
        """Record one of `VERDICTS` for an image, or take it back."""
        verdicts = {
            portable(name, self.folder): said
            for name, said in (self.verdicts() | {image: verdict}).items()
            if said
        }
        record = {"model": self.content_hash, "verdicts": verdicts}
        storage.write_record(state_path(self.folder, "review.json"), record)
        self.write_review()

    def write_review(self) -> None:
        """Write ``review.csv``, with a row for each image."""
        verdicts = self.verdicts()
        rows = [
            {
                "image": storage.stem(image),
                "verdict": verdicts.get(image),
                "expected_error_percent": error,
                "model": storage.split(self.model)[1],
            }
            for image, error in self.images
        ]
        storage.write_bytes(storage.join(self.folder, "review.csv"), as_csv(rows))

    def applying(self) -> Record:
        """Return `options`, with the folders of the edits that were drawn in review."""
        given = self.options.get("edits") or []
        if isinstance(given, str):
            given = [given]
        drawn = (beside_strokes(strokes_beside(image), "edits") for image, _ in self.images)
        folders = [storage.split(edits)[0] for edits in drawn if storage.exists(edits)]
        sources = list(dict.fromkeys([*given, *folders]))
        return self.options | {"edits": sources or None}
