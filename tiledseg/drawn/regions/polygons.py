"""Regions that are polygons. In a volume they reach through all planes."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from tiledseg.box import Box
from tiledseg.drawn.regions.base import RegionMask
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import list_skipped
from tiledseg.io.scribbles.shapes import Parts, paint, polygons_on, window_of
from tiledseg.json_types import Json


@dataclass(frozen=True)
class Polygons:
    """The `Extents` of areas in the working grid's ``(x, y)``, on so many planes."""

    areas: tuple[shapely.Geometry, ...]
    planes: int

    @classmethod
    def of(
        cls, annotations: Annotations, grid: Grid
    ) -> tuple[tuple[str, ...], "Polygons", dict[str, int]]:
        """Return a document's names, its regions, and its other objects by reason; or refuse it."""
        polygons = _polygons_by_feature(annotations, grid)
        features = {shape.feature for shape in annotations.shapes}
        without_area = features - {feature for feature, _ in polygons}
        skipped = annotations.skipped + collections.Counter({"lines or points": len(without_area)})
        if not polygons:
            besides = f" (skipped: {list_skipped(skipped)})" if skipped else ""
            raise InputError(f"{annotations.name} holds no polygon to use as a region{besides}")
        names = tuple(name for _, name in polygons)
        areas = tuple(map(shapely.union_all, polygons.values()))
        _require_usable(names, areas, annotations.name, grid)
        return names, cls(areas, grid.shape[0]), dict(skipped)

    @property
    def content(self) -> Json:
        """The shapes as text."""
        return [area.wkb_hex for area in self.areas]

    @property
    def marks(self) -> Sequence[Json]:
        """Each one's bounds, in whole pixels."""
        return np.rint(shapely.bounds(self.areas)).tolist()

    @cached_property
    def polygons(self) -> Mapping[int, shapely.Geometry]:
        """All of them."""
        return dict(enumerate(self.areas))

    def bounds(self) -> Iterable[Box]:
        """Yield each one's."""
        for left, top, right, bottom in shapely.bounds(self.areas).astype(int).tolist():
            yield Box((0, top, left), (self.planes, bottom + 1, right + 1))

    def touches(self, box: Box) -> bool:
        """Return whether any reaches into a box."""
        return bool(self._parts.touching(box))

    def masks(self, box: Box) -> dict[int, RegionMask]:
        """Paint each in as little of the box as it spans."""
        masks = {}
        for number, parts in self._parts.touching(box).items():
            window = window_of(parts, box)
            mask = np.zeros(window.shape[1:], np.bool_)
            for part in parts:
                paint(mask, part, window)
            masks[number] = RegionMask(window.within(box).slices[1:], mask)
        return masks

    def hold(self, box: Box, stride: Sequence[int], only: int | None = None) -> np.ndarray:
        """Paint them smaller, as ``(y, x)``."""
        steps = np.array(stride[:0:-1])
        mask = np.zeros(box.shape[1:], np.bool_)
        for number, parts in self._parts.touching(box.scaled(stride)).items():
            for part in parts if only in (None, number) else ():
                paint(mask, shapely.transform(part, lambda xy: (xy - 0.5) / steps + 0.5), box)
        return mask

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Ask which parts hold the pixels' centres."""
        centres = shapely.points(pixels[:, :0:-1] + 0.5)
        rows, parts = self._parts.tree.query(centres, "intersects")
        return np.array([rows, self._parts.owners[parts]])

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.areas)


def _polygons_by_feature(
    annotations: Annotations, grid: Grid
) -> dict[tuple[int | None, str], list[shapely.Geometry]]:
    """Return the areas on a grid, by the position and the name of their feature."""
    polygons = collections.defaultdict(list)
    for shape, area in polygons_on(annotations, grid):
        polygons[shape.feature, shape.key.name].append(area)
    return polygons


def _require_usable(
    names: Sequence[str], areas: Sequence[shapely.Geometry], document: str, grid: Grid
) -> None:
    name, count = collections.Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{document} has {count} regions named {name!r}; give each its own name, merge "
            "them into one object, or name the property that tells them apart: `region_field=`"
        )
    for name, area in zip(names, areas, strict=True):
        if not area.area:
            within = " or outside `region=`" if grid.is_cut else ""
            raise InputError(
                f"the region {name!r} in {document} lies off the image{within}; check that it "
                f"was drawn on this image, of shape {grid.level_shapes[0][1:]}"
            )
