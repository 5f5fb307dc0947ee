"""An error matrix, and the figures that are reported from it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tiledseg.accuracy.pairing import Pair
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.outputs.areas import as_csv


@dataclass(frozen=True)
class Evaluation:
    """Agreement over the pixels and check points that have both a truth and a label.

    Attributes
    ----------
    names : list of str
        The result's classes, and then any that only the truth has.
    confusion : ndarray of shape (len(names), len(names))
        Counts, with the truth in rows and the result in columns.
    images : dict of Evaluation
        For a folder: each image's own, by name. This one is then of all of them together.
    pairing : list of Pair
        For each class of the truth, the result's class that it was scored against, and why.
    """

    names: list[str]
    confusion: np.ndarray
    images: dict[str, "Evaluation"] = field(default_factory=dict)
    pairing: list[Pair] = field(default_factory=list)

    @classmethod
    def pooled(cls, images: Mapping[str, "Evaluation"]) -> "Evaluation":
        """Add up several images' matrices, joining classes by name."""
        names = list(dict.fromkeys(name for one in images.values() for name in one.names))
        confusion = np.zeros((len(names), len(names)), np.int64)
        for one in images.values():
            places = [names.index(name) for name in one.names]
            confusion[np.ix_(places, places)] += one.confusion
        pairing = list(dict.fromkeys(pair for one in images.values() for pair in one.pairing))
        return cls(names, confusion, dict(images), pairing)

    @property
    def iou(self) -> dict[str, float]:
        """Intersection over union, for each class that the truth has."""
        return self._shares(self._true + self._found - self.confusion.diagonal(), self._true)

    @property
    def mean_iou(self) -> float:
        """The mean of `iou`."""
        return float(np.mean(list(self.iou.values())))

    @property
    def dice(self) -> dict[str, float]:
        """Dice's coefficient, or F1, for each class that the truth has."""
        return self._shares((self._true + self._found) / 2, self._true)

    @property
    def producers_accuracy(self) -> dict[str, float]:
        """Recall, for each class that the truth has."""
        return self._shares(self._true, self._true)

    @property
    def users_accuracy(self) -> dict[str, float]:
        """Precision, for each class that the result has there."""
        return self._shares(self._found, self._found)

    @property
    def overall_accuracy(self) -> float:
        """The share that is right."""
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa; None if both hold one and the same class throughout."""
        chance = float((self._true / self._true.sum()) @ (self._found / self._found.sum()))
        return (self.overall_accuracy - chance) / (1 - chance) if chance < 1 else None

    def summary(self) -> dict[str, Any]:
        """Return all figures as JSON."""
        facts = {name: getattr(self, name) for name in (*_OVERALL, *_BY_CLASS, "names")}
        facts["confusion"] = self.confusion.tolist()
        facts["pairing"] = [asdict(pair) for pair in self.pairing]
        if self.images:
            facts["images"] = {name: one.summary() for name, one in self.images.items()}
        return facts

    def rows(self) -> list[dict[str, Any]]:
        """Return the matrix with each class's figures, and a last row of totals."""
        by_class, rows = {name: getattr(self, name) for name in _BY_CLASS}, []
        for name, counts in zip(
            [*self.names, "total"], [*self.confusion, self._found], strict=True
        ):
            cells = {
                f"as {other}": int(count) for other, count in zip(self.names, counts, strict=True)
            }
            rows.append({"truth": name, **cells, "total": int(counts.sum())})
            rows[-1] |= {figure: values.get(name) for figure, values in by_class.items()}
        rows[-1] |= dict.fromkeys(_BY_CLASS) | {name: getattr(self, name) for name in _OVERALL}
        return rows

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Write `rows` as CSV; for a folder, those of all images together and then of each."""
        check_report(location := storage.locate(path), overwrite)
        parts = [("all images", self), *self.images.items()]
        rows = [{"image": name} | row for name, one in parts for row in one.rows()]
        storage.write_bytes(location, as_csv(rows if self.images else self.rows()))

    @property
    def _true(self) -> np.ndarray:
        return self.confusion.sum(axis=1)

    @property
    def _found(self) -> np.ndarray:
        return self.confusion.sum(axis=0)

    def _shares(self, totals: np.ndarray, present: np.ndarray) -> dict[str, float]:
        return {
            self.names[k]: float(self.confusion[k, k] / totals[k]) for k in np.flatnonzero(present)
        }


_BY_CLASS = ("producers_accuracy", "users_accuracy", "dice", "iou")
_OVERALL = ("overall_accuracy", "kappa", "mean_iou")


def check_report(location: str, overwrite: bool) -> None:
    """Refuse a place that a report cannot be written to."""
    if not location.lower().endswith(".csv"):
        raise InputError(f"{location}: an accuracy report is written as .csv")
    Destination(location).check(overwrite, ())
