"""Named regions, outside which nothing is labelled. A pixel is in each that holds its centre."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely

from tiledseg.box import Box, Tiling, Triple
from tiledseg.classes import plain_spelling
from tiledseg.drawn.regions.base import Extents, RegionMask
from tiledseg.drawn.regions.margins import Margin
from tiledseg.drawn.regions.polygons import Polygons
from tiledseg.drawn.regions.raster import ClassRaster
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image
from tiledseg.io.scribbles import is_document
from tiledseg.io.scribbles.base import list_skipped
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.json_types import Json
from tiledseg.options.groups import RegionOptions
from tiledseg.progress import Note, Progress


@dataclass(frozen=True)
class Regions:
    """Those that were given, followed by the margins of some.

    Attributes
    ----------
    given : tuple of str
        The names of the former.
    extents : Extents
    location : str or None
    skipped : dict
        The file's other objects, by reason.
    margins : tuple of Margin
        One of no width is no region, and only gives distances.
    """

    given: tuple[str, ...]
    extents: Extents
    location: str | None = None
    skipped: dict[str, int] = field(default_factory=dict, compare=False)
    margins: tuple[Margin, ...] = ()

    @classmethod
    def read(
        cls, given: object, image: Image, name_field: str | None, progress: Progress
    ) -> "Regions":
        """Read polygons, labels or a result, or refuse them. `Regions` are returned as they are."""
        if isinstance(given, Regions):
            return given
        location = storage.locate(given) if storage.is_path(given) else None
        if is_document(given):
            given = annotations = read_annotations(
                given, name_field, are_regions=True, image_name=image.name
            )
            location = annotations.name if location else None
            if not annotations.is_own:
                names, polygons, skipped = Polygons.of(annotations, image.grid)
                return cls(names, polygons, location, skipped)
        elif name_field:
            raise InputError("`region_field=` is for polygons; a raster's regions are its classes")
        return cls(*ClassRaster.read(given, image, progress), location)

    def with_margins(self, widths: Mapping[str, float], grid: Grid) -> "Regions":
        """Return these regions with other margins."""
        numbers = {plain_spelling(name): number for number, name in enumerate(self.given)}
        margins = []
        for name, width in widths.items():
            if plain_spelling(name) not in numbers:
                known = ", ".join(self.given[:12])
                raise InputError(f"`margin=` names {name!r}, but the regions are {known}")
            margins.append(Margin.of(self.extents, numbers[plain_spelling(name)], width, grid))
        return dataclasses.replace(self, margins=tuple(margins))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those of all regions."""
        return (
            *self.given,
            *(f"{self.given[band.region]} margin" for band in self._bands.values()),
        )

    @property
    def marks(self) -> list[Json]:
        """For each region, what tells it from others, though a tool has saved it again."""
        own = self.extents.marks
        return [*own, *([own[band.region], band.width] for band in self._bands.values())]

    @property
    def polygons(self) -> dict[str, shapely.Geometry]:
        """Those of the regions that were given as such, by name."""
        return {self.given[number]: area for number, area in self.extents.polygons.items()}

    @cached_property
    def content_hash(self) -> str:
        """A hash of the names and the shapes."""
        widths = [(margin.region, margin.width) for margin in self.margins]
        return digest(self.given, self.extents.content, *widths)

    def notes(self) -> Iterator[Note]:
        """Say which objects are not regions."""
        if self.skipped:
            yield Note(f"Not measured as regions: {list_skipped(self.skipped)}.")

    def touches(self, box: Box) -> bool:
        """Return whether any region may reach into a box."""
        return self.extents.touches(box) or any(band.touches(box) for band in self._beyond)

    def masks(self, box: Box) -> dict[int, RegionMask]:
        """Return, by number, the mask of each region that may reach into a box."""
        masks = self.extents.masks(box)
        for number, band in self._bands.items():
            if band.touches(box):
                mask = band.hold(box, (1, 1, 1)) & ~self.extents.hold(box, (1, 1, 1), band.region)
                if not self._beyond:
                    mask &= self.extents.hold(box, (1, 1, 1))
                if mask.any():
                    masks[number] = RegionMask((slice(None), slice(None)), mask)
        return masks

    def chunks_near(self, chunks: Tiling, margin: Triple) -> list[int]:
        """Return the numbers of the chunks within `margin` of any region."""
        bounds = [Box.of_shape(chunks.shape)] if self._beyond else self.extents.bounds()
        candidates = {number for box in bounds for number in chunks.touching(box.grown(margin))}
        return [n for n in sorted(candidates) if self.touches(chunks[n].grown(margin))]

    def hold(self, box: Box, stride: Sequence[int]) -> np.ndarray:
        """Return the mask of all regions, for a box on the grid of every `stride`-th pixel."""
        mask = self.extents.hold(box, stride)
        for band in self._beyond:
            if band.touches(box.scaled(stride)):
                mask = mask | band.hold(box, stride)
        return mask

    def at(self, pixels: np.ndarray) -> np.ndarray:
        """Return sorted ``(2, pairs)``: one of ``(n, 3)`` pixels, and a region that holds it."""
        own = self.extents.at(pixels)
        pairs = [own]
        for number, band in self._bands.items():
            is_in = band.distances_at(pixels) <= band.width
            is_in[own[0, own[1] == band.region]] = False
            if not self._beyond:
                is_in &= np.isin(np.arange(len(pixels)), own[0])
            pairs.append(np.array([np.flatnonzero(is_in), np.full(is_in.sum(), number)]))
        rows, numbers = np.concatenate(pairs, axis=1)
        return np.array(np.divmod(np.unique(rows * len(self.names) + numbers), len(self.names)))

    def holding(self, pixel: Sequence[int]) -> list[int]:
        """Return the numbers of the regions that hold a pixel ``(z, y, x)``."""
        return self.at(np.array([pixel]))[1].tolist()

    @property
    def _bands(self) -> dict[int, Margin]:
        return dict(enumerate((one for one in self.margins if one.width), len(self.given)))

    @property
    def _beyond(self) -> list[Margin]:
        """The bands that reach past the given regions. Among classes, one stays in the tissue."""
        return list(self._bands.values()) if self.extents.polygons else []


def regions_of(options: RegionOptions, image: Image, progress: Progress) -> Regions | None:
    """Read the regions that some options name, and say what is left out of them."""
    if options.regions is None:
        if idle := [name for name in ("region_field", "margin") if getattr(options, name)]:
            raise InputError(f"`{idle[0]}=` needs `regions=`")
        return None
    regions = Regions.read(options.regions, image, options.region_field, progress)
    for note in regions.notes():
        progress(note)
    return regions.with_margins(options.margin, image.grid) if options.margin else regions
