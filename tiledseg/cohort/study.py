"""A cohort's folder under review, and training its model again with the strokes drawn there."""

from dataclasses import replace

import numpy as np

from tiledseg.classify.calibration import Calibration
from tiledseg.classify.classifier import Classifier
from tiledseg.cohort.names import beside_strokes, strokes_beside
from tiledseg.cohort.outputs import was_copied, was_replaced
from tiledseg.cohort.paths import portable, resolved
from tiledseg.cohort.recipes import training_of
from tiledseg.cohort.records import applying_of, finished_images, state_path, worst_row
from tiledseg.cohort.rounds import Labelling, Round, next_version
from tiledseg.cohort.upgrade import upgrade
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.outputs.areas import as_csv
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.jobs.model_file import read_model
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.progress import Progress

VERDICTS = ("accepted", "rejected")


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
    is_copy : bool
        Whether files have lost their times, which then say nothing of what is newer.
    has_replaced_images : bool
        Whether any image has changed since it was labelled.
    """

    def __init__(self, folder: storage.PathLike) -> None:
        self.folder = storage.locate(folder)
        upgrade(self.folder)
        recipe = applying_of(self.folder)
        if not recipe:
            raise InputError(
                f"{self.folder} was not written by `tiledseg apply` with a saved model"
            )
        self.model = recipe["model"]
        self.options = recipe["options"]
        self.content_hash = read_model(self.model).content_hash
        records = finished_images(self.folder, self.content_hash)
        self.is_copy = all(was_copied(self.folder, record) for record in records)
        self.has_replaced_images = any(was_replaced(self.folder, record) for record in records)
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

    @classmethod
    def after(cls, work: Round | Labelling, progress: Progress) -> "Study":
        """Do some work, and return its folder as it then is."""
        work.run(progress)
        study = cls(work.labelling.folder if isinstance(work, Round) else work.folder)
        if storage.exists(storage.join(study.folder, "review.csv")):
            study.write_review()  # Verdicts on an earlier model's labels no longer hold.
        return study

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
        labelling = Labelling(next_version(self.model), images, self.folder, self.applying())
        return Round(pairs, recipe["options"], labelling)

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
                "image": self.rows[image][0]["image"],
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
