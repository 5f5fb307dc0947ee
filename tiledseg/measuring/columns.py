"""The measurements of objects, from their sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.cells import hulls, shapes, stains
from tiledseg.algorithms.morphology.outlines import Corners
from tiledseg.classes import LabelClass
from tiledseg.drawn.regions import Regions
from tiledseg.errors import InputError
from tiledseg.io.image import Image
from tiledseg.io.outputs.measures import UNGRADED
from tiledseg.io.outputs.object_table import Columns
from tiledseg.measuring.areas import moment_of
from tiledseg.measuring.sums import Summing, Sums
from tiledseg.options.texts import thresholds
from tiledseg.polygons import Polygons

GRADES = 5
"""Negative, 1+ to 3+, and last `UNGRADED`."""


class Measurements(NamedTuple):
    """The columns that hold numbers, and ``(2, pairs)``: a row, and a region that holds it."""

    numbers: Columns
    regions: np.ndarray


@dataclass(frozen=True)
class Describing:
    """What makes a table of sums.

    Attributes
    ----------
    summing : Summing
    classes : sequence of LabelClass
    regions : Regions or None
    positive : str or None
        That of `CellOptions`.
    are_within_regions : bool
        Whether every object has been counted in the regions.
    """

    summing: Summing
    classes: Sequence[LabelClass]
    regions: Regions | None = None
    positive: str | None = None
    are_within_regions: bool = False

    def __post_init__(self) -> None:
        self.summing.halo  # noqa: B018  It refuses a ring that does not fit.
        self.measurements(self.summing.empty)  # It refuses a threshold on an unknown column.

    @property
    def texts(self) -> list[str]:
        """All the names that the table's cells and titles are made from."""
        regions = self.regions.names if self.regions else ()
        classes = (entry.name for entry in self.classes)
        return [*regions, *classes, *self.summing.image.channel_names]

    def measurements(self, sums: Sums) -> Measurements:
        """Describe the objects of `Sums.total`."""
        table = sums.table
        grid = self.summing.image.grid
        centres = table["sums"][:, :3] / table["pixels"][:, None]
        axes = list(enumerate("zyx"))[-grid.ndim :]
        columns = {"id": table["id"], "value": self._values(table), "pixels": table["pixels"]}
        if grid.measure_name:
            columns[grid.measure_name] = table["totals"][:, 0, 1]
        columns |= {letter: centres[:, axis] for axis, letter in axes}
        for end, field in (("min", "least"), ("max", "greatest")):
            columns |= {f"{letter}_{end}": table[field][:, axis] for axis, letter in axes}
        columns |= self._means(table["totals"][:, 0])
        columns["touches_edge"] = table["at_edge"]
        columns |= self._shapes(sums)
        if self.summing.ring:
            columns |= self._of_cells(table["totals"])
        pairs = np.empty((2, 0), np.intp)
        if self.regions:
            pairs = self._regions_of(centres, table)
            for margin in self.regions.margins:
                name = f"distance_to_{self.regions.given[margin.region]}_{grid.length_unit}"
                columns[name] = margin.distances_at(centres).astype(float)
        if self.positive:
            columns["grade"] = _grades(columns, *thresholds(self.positive))
        return Measurements(columns, pairs)

    def table(self, measured: Measurements, time: int) -> Columns:
        """Add the columns of text, and those of the frame."""
        numbers = measured.numbers
        count = len(numbers["id"])
        names = np.array([entry.name for entry in self.classes], object)
        columns = {"id": numbers["id"], "name": names[self.positions(numbers["value"])]}
        columns["value"] = numbers["value"]
        image = self.summing.image
        if image.times:
            columns["time"] = np.full(count, time)
        if self.regions:
            columns["region"] = _joined_names(self.regions.names, measured.regions, count)
        columns |= numbers
        if image.times:
            _, seconds, date = moment_of(image.at_time(time))
            if seconds is not None:
                columns["time_s"] = np.full(count, float(seconds))
            if date:
                columns["date"] = np.full(count, date, object)
        return columns

    def positions(self, values: np.ndarray) -> np.ndarray:
        """Return the place of each class value in `classes`."""
        known = np.array([entry.value for entry in self.classes])
        order = np.argsort(known)
        return order[np.searchsorted(known[order], values)]

    def _values(self, table: np.ndarray) -> np.ndarray:
        if not self.summing.population:
            return table["value"]
        values = np.array([entry.value for entry in self.summing.population])
        votes = table["votes"]
        return np.where(votes.any(axis=1), values[votes.argmax(axis=1)], table["value"])

    def _means(self, totals: np.ndarray, prefix: str = "") -> Columns:
        with np.errstate(invalid="ignore"):  # A nucleus that others surround has no ring.
            means = totals[:, 2:] / totals[:, :1]
        names = _channel_titles(self.summing.image)
        columns = {f"{prefix}mean_{name}": own for name, own in zip(names, means.T, strict=False)}
        if self.summing.has_stains:
            by_stain = zip(stains.STAINS, stains.unmixed(means[:, -3:]).T, strict=True)
            columns |= {f"{prefix}od_{name}": own for name, own in by_stain}
        return columns

    def _of_cells(self, totals: np.ndarray) -> Columns:
        cell = totals.sum(axis=1)
        columns = {"cell_pixels": cell[:, 0].astype(np.int64)}
        if measure_name := self.summing.image.grid.measure_name:
            columns[f"cell_{measure_name}"] = cell[:, 1]
        return columns | self._means(totals[:, 1], "ring_") | self._means(cell, "cell_")

    def _shapes(self, sums: Sums) -> Columns:
        table = sums.table
        grid = self.summing.image.grid
        unit = grid.length_unit
        lengths = shapes.axis_lengths(
            table["pixels"], table["sums"], self.summing.spacing[-grid.ndim :]
        )
        major, minor = lengths[:, 0], lengths[:, -1]
        columns = {f"perimeter_{unit}" if grid.ndim == 2 else f"surface_{unit}2": table["boundary"]}
        columns |= {f"major_axis_{unit}": major, f"minor_axis_{unit}": minor}
        columns["elongation"] = major / np.where(minor > 0, minor, np.nan)
        points = np.c_[np.searchsorted(table["id"], sums.hulls[:, 0]), sums.hulls[:, 1:]]
        pixels = np.ascontiguousarray(table["pixels"])
        in_hulls = hulls.pixels_in_hulls(points, pixels, grid.ndim == 2) if len(table) else pixels
        return columns | {"solidity": pixels / in_hulls}

    def _regions_of(self, centres: np.ndarray, table: np.ndarray) -> np.ndarray:
        """Return the regions that hold each centroid."""
        assert self.regions
        if not len(centres):
            return np.empty((2, 0), np.intp)
        pairs = self.regions.at(np.floor(centres + 0.5).astype(np.intp))
        if not self.are_within_regions:
            return pairs
        # The centroid of a bent object may lie outside its region. Its first pixel then decides.
        lost = np.setdiff1d(np.arange(len(centres)), pairs[0])
        if len(lost):
            shape = self.summing.image.grid.shape
            firsts = np.unravel_index(table["first"][lost], shape)
            rows, regions = self.regions.at(np.transpose(firsts))
            pairs = np.c_[pairs, [lost[rows], regions]]
        return pairs[:, np.argsort(pairs[0], kind="stable")]


def polygons_of(sums: Sums) -> Polygons:
    """Return each object's outline. That of one in several parts is not valid as it is."""
    owners, y, x, signs = sums.corners.T
    rows = np.searchsorted(sums.table["id"], np.asarray(owners))
    corners = Corners(rows, y, x, signs.astype(np.int8))
    return Corners.summed([corners]).polygons()


def _channel_titles(image: Image) -> list[str]:
    """Return each channel's name; or its number, if it has none that is its own."""
    numbers = [str(channel) for channel in image.channels]
    names = [image.channel_names[n] if image.channel_names else "" for n in image.channels]
    return [
        name if name and names.count(name) == 1 and name not in numbers else number
        for name, number in zip(names, numbers, strict=True)
    ]


def _grades(columns: Columns, name: str, levels: Sequence[float]) -> np.ndarray:
    """Return how many thresholds each object reaches. A channel's name stands for its mean."""
    by_spelling = {title.casefold(): title for title in columns}
    title = name if name in columns else by_spelling.get(name.casefold())
    title = title or by_spelling.get(f"mean_{name.casefold()}")
    if title is None:
        known = ", ".join(list(columns)[2:60])
        hint = (
            "; for a ring's or a cell's, give `ring=`"
            if name.startswith(("ring_", "cell_"))
            else ""
        )
        raise InputError(f"`positive=` names {name!r}, but the measurements are {known}{hint}")
    values = columns[title]
    return np.where(np.isnan(values), UNGRADED, (values[:, None] >= levels).sum(axis=1))


def _joined_names(names: Sequence[str], pairs: np.ndarray, count: int) -> np.ndarray:
    """Return, for each object, the names of all regions that hold it."""
    joined = np.full(count, "", object)
    rows, regions = pairs
    is_first = np.diff(rows, prepend=-1) != 0
    texts = np.array(names, object)[regions]
    texts[~is_first] = "; " + texts[~is_first]
    np.add.at(joined, rows, texts)
    return joined
