"""An error matrix, and the figures that are reported from it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from tiledseg.accuracy.pairing import Pair
from tiledseg.accuracy.weighted import Weighted
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.outputs.areas import as_csv, interval_cells
from tiledseg.io.outputs.workbook import as_workbook
from tiledseg.json_types import Record

_BY_CLASS = ("producers_accuracy", "users_accuracy", "dice", "iou")
_OVERALL = ("overall_accuracy", "kappa", "mean_iou")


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
    weighted : Weighted or None
        If the truth is all points: the accuracy and the areas of the whole map, with intervals. The
        other figures count each point once, and so depend on where the points are dense.

    Examples
    --------
    >>> scores = Evaluation(["Tumour", "Stroma"], np.array([[30, 10], [0, 40]]))
    >>> scores.iou
    {'Tumour': 0.75, 'Stroma': 0.8}
    >>> scores.overall_accuracy, scores.kappa
    (0.875, 0.75)
    """

    names: list[str]
    confusion: np.ndarray
    images: dict[str, "Evaluation"] = field(default_factory=dict)
    pairing: list[Pair] = field(default_factory=list)
    weighted: Weighted | None = None

    @property
    def iou(self) -> dict[str, float]:
        """Intersection over union, for each class that the truth has."""
        unions = self._in_truth + self._in_result - self.confusion.diagonal()
        return self._shares(unions, self._in_truth)

    @property
    def mean_iou(self) -> float:
        """The mean of `iou`."""
        return float(np.mean(list(self.iou.values())))

    @property
    def dice(self) -> dict[str, float]:
        """Dice's coefficient, or F1, for each class that the truth has."""
        return self._shares((self._in_truth + self._in_result) / 2, self._in_truth)

    @property
    def producers_accuracy(self) -> dict[str, float]:
        """Recall, for each class that the truth has."""
        return self._shares(self._in_truth, self._in_truth)

    @property
    def users_accuracy(self) -> dict[str, float]:
        """Precision, for each class that the result has there."""
        return self._shares(self._in_result, self._in_result)

    @property
    def overall_accuracy(self) -> float:
        """The share that is right."""
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa; None if both hold one and the same class throughout."""
        total = self.confusion.sum()
        chance = float((self._in_truth / total) @ (self._in_result / total))
        return (self.overall_accuracy - chance) / (1 - chance) if chance < 1 else None

    def summary(self) -> Record:
        """Return all figures as JSON.

        Returns
        -------
        dict
            The attributes and the figures, by name.

        Examples
        --------
        >>> scores = Evaluation(["Tumour", "Stroma"], np.array([[30, 10], [0, 40]]))
        >>> scores.summary()["users_accuracy"]
        {'Tumour': 1.0, 'Stroma': 0.8}
        """
        summary = {name: getattr(self, name) for name in (*_OVERALL, *_BY_CLASS, "names")}
        summary["confusion"] = self.confusion.tolist()
        summary["pairing"] = [asdict(pair) for pair in self.pairing]
        if self.weighted:
            summary["weighted"] = self._weighted_overall() | {"classes": self.weighted.cells()}
        if self.images:
            summary["images"] = {image: scores.summary() for image, scores in self.images.items()}
        return summary

    def rows(self) -> list[Record]:
        """Return the matrix with each class's figures, and a last row of totals.

        Returns
        -------
        list of dict
            For a table such as a DataFrame. Counts are of pixels and check points.

        Examples
        --------
        >>> scores = Evaluation(["Tumour", "Stroma"], np.array([[30, 10], [0, 40]]))
        >>> [(row["truth"], row["as Stroma"], row["iou"]) for row in scores.rows()]
        [('Tumour', 10, 0.75), ('Stroma', 40, 0.8), ('total', 50, None)]
        """
        by_class = {figure: getattr(self, figure) for figure in _BY_CLASS}
        weighted = self.weighted.cells() if self.weighted else {}
        by_truth = dict(zip(self.names, self.confusion, strict=True))
        for name in weighted:  # A raster without a class table may have values under no point.
            by_truth.setdefault(name, np.zeros(len(self.names), np.int64))
        rows = []
        for name, counts in by_truth.items():
            figures = {figure: values.get(name) for figure, values in by_class.items()}
            rows.append(self._row(name, counts) | figures | weighted.get(name, {}))
        overall = {figure: getattr(self, figure) for figure in _OVERALL} | self._weighted_overall()
        rows.append(self._row("total", self._in_result) | dict.fromkeys(_BY_CLASS) | overall)
        return rows

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Write `rows`; for a folder, those of all images together and then of each.

        Parameters
        ----------
        path : path or URL
            It must end in ``.csv`` or ``.xlsx``.
        overwrite : bool

        Examples
        --------
        >>> from pathlib import Path
        >>> Evaluation(["Tumour", "Stroma"], np.array([[30, 10], [0, 40]])).save("accuracy.csv")
        >>> Path("accuracy.csv").read_text()[:31]
        'truth,as Tumour,as Stroma,total'
        """
        location = storage.locate(path)
        check_report(location, overwrite)
        rows = self.rows()
        if self.images:
            rows = [{"image": "all images"} | row for row in rows]
            for image, scores in self.images.items():
                rows += [{"image": image} | row for row in scores.rows()]
        is_csv = location.lower().endswith(".csv")
        storage.write_bytes(location, as_csv(rows) if is_csv else as_workbook({"Accuracy": rows}))

    def _weighted_overall(self) -> Record:
        if self.weighted is None:
            return {}
        return interval_cells("weighted_overall_accuracy", self.weighted.overall_accuracy)

    def _row(self, truth: str, counts: np.ndarray) -> Record:
        cells = {f"as {name}": int(count) for name, count in zip(self.names, counts, strict=True)}
        return {"truth": truth, **cells, "total": int(counts.sum())}

    @property
    def _in_truth(self) -> np.ndarray:
        return self.confusion.sum(axis=1)

    @property
    def _in_result(self) -> np.ndarray:
        return self.confusion.sum(axis=0)

    def _shares(self, totals: np.ndarray, present: np.ndarray) -> dict[str, float]:
        """Return what share of its total is right, for each class that is present."""
        right = self.confusion.diagonal()
        return {self.names[k]: float(right[k] / totals[k]) for k in np.flatnonzero(present)}


def pooled(images: Mapping[str, Evaluation]) -> Evaluation:
    """Add up several images' matrices, joining classes by name."""
    pairing = list(dict.fromkeys(pair for scores in images.values() for pair in scores.pairing))
    renamed = [_named_as_elsewhere(scores, pairing) for scores in images.values()]
    names = list(dict.fromkeys(name for scores in renamed for name in scores.names))
    confusion = np.zeros((len(names), len(names)), np.int64)
    for scores in renamed:
        places = [names.index(name) for name in scores.names]
        confusion[np.ix_(places, places)] += scores.confusion
    parts = [scores.weighted for scores in renamed if scores.weighted]
    weighted = Weighted.joined(parts) if len(parts) == len(images) else None
    return Evaluation(names, confusion, dict(images), pairing, weighted)


def _named_as_elsewhere(scores: Evaluation, pairing: list[Pair]) -> Evaluation:
    """Give the classes that this result lacks the names that they have in the other results."""
    alone = {pair.truth for pair in scores.pairing if not pair.result}
    names = list(scores.names)
    for pair in pairing:
        if pair.truth in alone and pair.result and pair.result not in names:
            names[names.index(pair.truth)] = pair.result
            alone.remove(pair.truth)
    weighted = scores.weighted
    if weighted:
        new_names = dict(zip(scores.names, names, strict=True))
        truths = [new_names.get(name, name) for name in weighted.truths.tolist()]
        weighted = replace(weighted, truths=np.array(truths))
    return replace(scores, names=names, weighted=weighted)


def check_report(location: str, overwrite: bool) -> None:
    """Refuse a place that a report cannot be written to."""
    if not location.lower().endswith((".csv", ".xlsx")):
        raise InputError(f"{location}: an accuracy report is written as .csv or .xlsx")
    Destination(location).check(overwrite, ())
