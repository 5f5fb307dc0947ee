"""Named polygons, outside which nothing is labelled. In a volume they reach through all planes."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.box import Box, Tiling, Triple
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.io.scribbles import is_document, require_raster
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import list_skipped
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.io.scribbles.placement import Placement
from tiledseg.io.scribbles.shapes import Parts, footprint, paint, window_of
from tiledseg.options.groups import RegionOptions
from tiledseg.progress import Note, Progress


class RegionMask(NamedTuple):
    """The rows and columns of a box that a region spans, and which of those pixels it holds."""

    window: tuple[slice, ...]
    mask: np.ndarray


@dataclass(frozen=True)
class Regions:
    """Areas in the working grid's ``(x, y)``. A pixel belongs to each that holds its centre.

    `skipped` counts the file's other objects, by reason.
    """

    names: tuple[str, ...]
    areas: tuple[shapely.Geometry, ...]
    location: str | None = None
    skipped: dict[str, int] = field(default_factory=dict, compare=False)

    @classmethod
    def read(cls, document: object, image: Image, field: str | None = None) -> "Regions":
        """Read a file or parsed GeoJSON, or refuse it. `Regions` are returned as they are."""
        if isinstance(document, Regions):
            return document
        if not is_document(document):
            require_raster(document)
            raise InputError(
                "`regions=` must be polygons, such as GeoJSON; a mask cannot name them"
            )
        annotations = read_annotations(document, field, are_regions=True, image_name=image.name)
        polygons = _polygons_by_feature(annotations, image.grid)
        features = {shape.feature for shape in annotations.shapes}
        without_area = features - {feature for feature, _ in polygons}
        skipped = annotations.skipped + collections.Counter({"lines or points": len(without_area)})
        if not polygons:
            besides = f" (skipped: {list_skipped(skipped)})" if skipped else ""
            raise InputError(f"{annotations.name} holds no polygon to use as a region{besides}")
        regions = cls(
            names=tuple(name for _, name in polygons),
            areas=tuple(map(shapely.union_all, polygons.values())),
            location=annotations.name if storage.is_path(document) else None,
            skipped=dict(skipped),
        )
        _require_usable(regions, annotations.name, image.grid)
        return regions

    def notes(self) -> Iterator[Note]:
        """Say which objects are not regions."""
        if self.skipped:
            yield Note(f"Not measured as regions: {list_skipped(self.skipped)}.")

    @cached_property
    def content_hash(self) -> str:
        """A hash of the names and the shapes."""
        return digest(self.names, [area.wkb_hex for area in self.areas])

    def touches(self, box: Box) -> bool:
        """Return whether any region reaches into a box."""
        return bool(self._parts.touching(box))

    def masks(self, box: Box) -> dict[int, RegionMask]:
        """Return, by number, the mask of each region that reaches into a box."""
        masks = {}
        for number, parts in self._parts.touching(box).items():
            window = window_of(parts, box)
            mask = np.zeros(window.shape[1:], np.bool_)
            for part in parts:
                paint(mask, part, window)
            masks[number] = RegionMask(window.within(box).slices[1:], mask)
        return masks

    def chunks_near(self, chunks: Tiling, margin: Triple) -> list[int]:
        """Return the numbers of the chunks within `margin` of any region."""
        candidates: set[int] = set()
        for left, top, right, bottom in shapely.bounds(self.areas).astype(int).tolist():
            bounds = Box((0, top, left), (chunks.shape[0], bottom + 1, right + 1))
            candidates.update(chunks.touching(bounds.grown(margin)))
        return [n for n in sorted(candidates) if self.touches(chunks[n].grown(margin))]

    def hold(self, box: Box, stride: Sequence[int]) -> np.ndarray:
        """Return the ``(y, x)`` mask of all regions, for a box on the grid of every `stride`."""
        steps = np.array(stride[:0:-1])
        mask = np.zeros(box.shape[1:], np.bool_)
        for parts in self._parts.touching(box.scaled(stride)).values():
            for part in parts:
                paint(mask, shapely.transform(part, lambda xy: (xy - 0.5) / steps + 0.5), box)
        return mask

    def holding(self, pixel: Sequence[int]) -> list[int]:
        """Return the numbers of the regions that hold a pixel ``(z, y, x)``."""
        _, y, x = pixel
        parts = self._parts.tree.query(shapely.Point(x + 0.5, y + 0.5), "intersects")
        return np.unique(self._parts.owners[parts]).tolist()

    def of_points(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return sorted ``(2, n)`` pairs of a pixel and a region that holds it, or the nearest."""
        points, parts = self._parts.tree.query_nearest(shapely.points(x + 0.5, y + 0.5))
        pairs = np.unique(points * len(self.areas) + self._parts.owners[parts])
        return np.array(np.divmod(pairs, len(self.areas)))

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.areas)


def _polygons_by_feature(
    annotations: Annotations, grid: Grid
) -> dict[tuple[int | None, str], list[shapely.Geometry]]:
    """Return the areas on a grid, by the position and the name of their feature."""
    to_grid = Placement.of(annotations, grid).to_grid
    polygons = collections.defaultdict(list)
    for shape in annotations.shapes:
        if shapely.get_dimensions(shape.geometry) == 2:
            area = footprint(shapely.transform(shape.geometry, to_grid), grid)
            polygons[shape.feature, shape.key.name].append(area)
    return polygons


def _require_usable(regions: Regions, document: str, grid: Grid) -> None:
    name, count = collections.Counter(regions.names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{document} has {count} regions named {name!r}; give each its own name, merge "
            "them into one object, or name the property that tells them apart: `region_field=`"
        )
    for name, area in zip(regions.names, regions.areas, strict=True):
        if not area.area:
            within = " or outside `region=`" if grid.is_cut else ""
            raise InputError(
                f"the region {name!r} in {document} lies off the image{within}; check that it "
                f"was drawn on this image, of shape {grid.level_shapes[0][1:]}"
            )


def regions_of(options: RegionOptions, image: Image, progress: Progress) -> Regions | None:
    """Read the regions that some options name, and say what is left out of them."""
    if options.regions is None:
        if options.region_field:
            raise InputError("`region_field=` needs `regions=`")
        return None
    regions = Regions.read(options.regions, image, options.region_field)
    for note in regions.notes():
        progress(note)
    return regions
