"""Accuracy and areas from points, each weighed by the area that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.survey.estimator import Survey
from tiledseg.intervals import Estimate
from tiledseg.io.outputs.areas import interval_cells, units_of
from tiledseg.json_types import Record


@dataclass(frozen=True)
class Weighted:
    """What a sample of points says of a whole map, with 95% intervals.

    Attributes
    ----------
    survey : Survey
    truths, labels : ndarray of str, shape (points,)
        The true class and the map's.
    mapped : dict
        By class: its size in the map.
    measure_name : str or None
        The unit of those sizes, as a column's name such as ``area_m2``; None for pixels.
    """

    survey: Survey
    truths: np.ndarray
    labels: np.ndarray
    mapped: dict[str, float]
    measure_name: str | None

    @classmethod
    def by_mapped_class(
        cls,
        truths: Sequence[str],
        labels: Sequence[str],
        mapped: dict[str, float],
        measure_name: str | None = None,
    ) -> "Weighted":
        """Take the map's classes for the strata in which the points were drawn.

        Examples
        --------
        >>> truths, labels = ["a"] * 30 + ["b"] * 10, ["a"] * 20 + ["b"] * 20
        >>> weighted = Weighted.by_mapped_class(truths, labels, {"a": 900, "b": 100})
        >>> round(weighted.areas["b"].value), round(weighted.overall_accuracy.value, 2)
        (50, 0.95)
        """
        shares = np.array([mapped[label] for label in labels]) / sum(mapped.values())
        survey = Survey.stratified(np.array(labels), shares)
        return cls(survey, np.array(truths), np.array(labels), mapped, measure_name)

    @classmethod
    def joined(cls, parts: Sequence["Weighted"]) -> "Weighted | None":
        """Return the estimates for several maps together, if they share their unit."""
        if len({part.measure_name for part in parts}) > 1:
            return None
        total = sum(part._total for part in parts)
        mapped: dict[str, float] = {}
        weights = []
        strata = []
        first_stratum = 0
        for part in parts:
            for name, size in part.mapped.items():
                mapped[name] = mapped.get(name, 0) + size
            weights.append(part.survey.weights * part._total / total)
            strata.append(part.survey.strata + first_stratum)
            first_stratum += part.survey.strata.max() + 1
        return cls(
            Survey(np.concatenate(weights), np.concatenate(strata)),
            np.concatenate([part.truths for part in parts]),
            np.concatenate([part.labels for part in parts]),
            mapped,
            parts[0].measure_name,
        )

    @property
    def overall_accuracy(self) -> Estimate:
        """The share of the map's area that is right."""
        return self._share(self.truths == self.labels)

    @property
    def areas(self) -> dict[str, Estimate]:
        """Each class's true size, in the unit of `mapped`."""
        return {name: self._share(self.truths == name).times(self._total) for name in self._names}

    @property
    def users_accuracy(self) -> dict[str, Estimate | None]:
        """The share of each class's mapped area that is right; None if no point lies there."""
        by_class: dict[str, Estimate | None] = dict.fromkeys(self._names)
        for name in np.unique(self.labels).tolist():
            is_mapped = self.labels == name
            # If the points were drawn on another map, the class has only a part of its strata.
            # How many points fell on that part is chance, which belongs in the interval.
            in_strata = np.isin(self.survey.strata, self.survey.strata[is_mapped])
            is_true = self.truths[in_strata] == name
            by_class[name] = self.survey.within(in_strata).share(is_true, is_mapped[in_strata])
        return by_class

    @property
    def producers_accuracy(self) -> dict[str, Estimate | None]:
        """The share of each class's true area that the map has found."""
        is_right = self.truths == self.labels
        return {name: self.survey.share(is_right, self.truths == name) for name in self._names}

    def cells(self) -> dict[str, Record]:
        """Return, by class, the columns that a table of accuracy gains.

        Examples
        --------
        >>> weighted = Weighted.by_mapped_class(["a", "b"], ["a", "b"], {"a": 900, "b": 100})
        >>> weighted.cells()["b"]["estimated_pixels"]
        100.0
        """
        units = units_of(self.measure_name) if self.measure_name else {"pixels": 1.0}
        users = self.users_accuracy
        producers = self.producers_accuracy
        by_class = {}
        for name, area in self.areas.items():
            cells: Record = {}
            for column, size in units.items():
                cells[f"mapped_{column}"] = float(f"{self.mapped.get(name, 0) / size:.10g}")
                cells |= interval_cells(f"estimated_{column}", area, 1 / size)
            cells |= interval_cells("estimated_percent", area, 100 / self._total)
            cells |= interval_cells("weighted_users_accuracy", users[name])
            by_class[name] = cells | interval_cells("weighted_producers_accuracy", producers[name])
        return by_class

    @property
    def _total(self) -> float:
        return sum(self.mapped.values())

    @property
    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self.mapped, *self.truths.tolist()]))

    def _share(self, is_hit: np.ndarray) -> Estimate:
        share = self.survey.share(is_hit)
        assert share is not None
        return share
