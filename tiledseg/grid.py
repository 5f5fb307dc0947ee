"""Where the pixels being worked on lie: in the full-resolution image, and in the world."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tiledseg.box import Triple
from tiledseg.json_types import Json, Record

_SHOWN_UNITS = {"area_um2": "µm²", "area_m2": "m²", "volume_um3": "µm³", "volume_m3": "m³"}


class Coordinates(NamedTuple):
    """Along one axis: the position of the first pixel's centre, the signed step, and their unit."""

    first: float
    step: float
    unit: str | None


@dataclass(frozen=True)
class Georeference:
    """A map position for level 0.

    Attributes
    ----------
    crs : str or None
        Well-known text.
    transform : tuple of float
        ``a, b, c, d, e, f``, where the corner (x, y) lies at ``(ax + by + c, dx + ey + f)``.
    """

    crs: str | None
    transform: tuple[float, ...]

    @property
    def matrix(self) -> np.ndarray:
        """The 3 by 3 matrix from level 0's ``(x, y, 1)`` to the map's."""
        return _as_matrix(self.transform)


@dataclass(frozen=True)
class ScannerPosition:
    """Where a NIfTI volume lies. Its two forms may differ, and programs prefer one or the other.

    Attributes
    ----------
    sform, qform : tuple of float
        4 by 4 matrices, row by row, from a voxel's ``(x, y, z, 1)``. A missing one is the other.
    unit : str or None
    """

    sform: tuple[float, ...]
    qform: tuple[float, ...]
    unit: str | None


@dataclass(frozen=True)
class Grid:
    """The working grid: a pyramid level or a resampling of an image, perhaps cut to a region.

    Tuples are in z, y, x order, and a flat image has one plane.

    Attributes
    ----------
    shape : tuple of int
    whole_shape : tuple of int
        The shape before cutting to a region.
    corner : tuple of int
        Where the region starts in that.
    level_shapes : tuple of tuple of int
        The shapes of the file's pyramid, from level 0.
    base_spacing : tuple of float
        The size of a level-0 pixel, in `unit`.
    unit : {"micrometer", "meter", None}
        None if only the ratios of the sizes are known.
    origin : tuple of float
        The level-0 ``(x, y)`` from which QuPath counts, on slides that it crops.
    georeference : Georeference or None
    exact_scale : tuple of float or None
        `scale`, where it was asked for and the shape was rounded to fit.
    coordinates : dict of Coordinates
        Level 0's position by axis letter, in the file's own units, where the file states it.
    orientation_tag : int
        The file's EXIF or TIFF orientation, from 1 (upright as stored) to 8.
    orientation : {"upright", "stored", None}
        The user's choice of whether to obey such tags. None obeys them.
    is_bottom_up : bool
        Whether some viewers show the first stored row lowest. Only "upright" reads it so.
    scanner : ScannerPosition or None

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> grid = tiledseg.open_image(np.zeros((60, 80)), spacing=[0.5], mpp=2).grid
    >>> grid.spatial_shape, grid.scale
    ((15, 20), (1.0, 4.0, 4.0))
    >>> grid.measure_name, grid.pixel_measure
    ('area_um2', 4.0)
    """

    shape: Triple
    whole_shape: Triple
    corner: Triple
    level_shapes: tuple[Triple, ...]
    base_spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    unit: str | None = None
    origin: tuple[float, float] = (0.0, 0.0)
    georeference: Georeference | None = None
    exact_scale: tuple[float, ...] | None = None
    coordinates: dict[str, Coordinates] = field(default_factory=dict)
    orientation_tag: int = 1
    orientation: str | None = None
    is_bottom_up: bool = False
    scanner: ScannerPosition | None = None

    @property
    def ndim(self) -> int:
        """2 for a flat image, 3 for a volume."""
        return 2 if self.level_shapes[0][0] == 1 else 3

    @property
    def spatial_shape(self) -> Triple:
        """The shape as users see it: without z for a flat image."""
        return self.shape[-self.ndim :]

    @property
    def scale(self) -> tuple[float, ...]:
        """Level-0 pixels per pixel. Files misstate their factors, so the shapes decide."""
        if self.exact_scale:
            return self.exact_scale
        sizes = zip(self.level_shapes[0], self.whole_shape, strict=True)
        return tuple(full / size for full, size in sizes)

    @property
    def spacing(self) -> tuple[float, ...]:
        """The size of a pixel along z, y and x, in `unit`."""
        axes = zip(self.base_spacing, self.scale, strict=True)
        return tuple(size * factor for size, factor in axes)

    @property
    def is_cut(self) -> bool:
        """Whether a region leaves out some of the image."""
        return self.shape != self.whole_shape

    @property
    def pixel_measure(self) -> float:
        """The nominal area of a pixel, or the volume of a voxel, in `unit`."""
        return math.prod(self.spacing[-self.ndim :])

    @property
    def crs(self) -> str | None:
        """The coordinate system as well-known text, if the image is on a map that names one."""
        return self.georeference.crs if self.georeference else None

    @property
    def measure_name(self) -> str | None:
        """A column name such as ``area_um2``, or None if the image is not calibrated."""
        if self.unit is None and not (self.crs and self.ndim == 2):
            return None
        unit = "um" if self.unit == "micrometer" else "m"
        return f"area_{unit}2" if self.ndim == 2 else f"volume_{unit}3"

    @property
    def length_unit(self) -> str:
        """How the name of a column of lengths ends: ``um``, ``m`` or ``px``."""
        return self.measure_name.partition("_")[2][:-1] if self.measure_name else "px"

    @property
    def measure_unit(self) -> str:
        """The unit of `measure_name` as it is shown, or else ``pixels``."""
        return _SHOWN_UNITS[self.measure_name] if self.measure_name else "pixels"

    @property
    def to_level0(self) -> np.ndarray:
        """The 3 by 3 matrix from this grid's ``(x, y, 1)`` to level 0's."""
        _, height, width = self.scale
        _, top, left = self.corner
        return _as_matrix((width, 0, left * width, 0, height, top * height))

    @property
    def to_annotations(self) -> np.ndarray:
        """The matrix from ``(x, y, 1)`` to GeoJSON's coordinates: the map's, or else QuPath's."""
        if self.georeference:
            return self.georeference.matrix @ self.to_level0
        left, top = self.origin
        return _as_matrix((1, 0, -left, 0, 1, -top)) @ self.to_level0


def grid_from_record(record: Record) -> Grid:
    """Undo `dataclasses.asdict` and JSON, which makes lists of tuples."""
    fields = _with_tuples(record)
    if fields["georeference"]:
        fields["georeference"] = Georeference(**fields["georeference"])
    if fields.get("scanner"):
        fields["scanner"] = ScannerPosition(**fields["scanner"])
    fields["coordinates"] = coordinates_from_record(fields.get("coordinates", {}))
    return Grid(**fields)


def coordinates_from_record(record: Record) -> dict[str, Coordinates]:
    """Return the coordinates by axis letter, which JSON holds as lists."""
    return {letter: Coordinates(*values) for letter, values in record.items()}


def _with_tuples(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _with_tuples(entry) for key, entry in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def assumed_orientation(grid: Grid) -> str | None:
    """Return how the image is read, if viewers differ on it and the user has not chosen."""
    if grid.orientation:
        return None
    if grid.is_bottom_up:
        return "stored"
    return "upright" if grid.orientation_tag != 1 else None


def _as_matrix(transform: Sequence[float]) -> np.ndarray:
    return np.reshape([*transform, 0, 0, 1], (3, 3))


def apply_matrix(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map ``(n, 2)`` points through a 3 by 3 affine matrix."""
    return points[:, :1] * matrix[:2, 0] + points[:, 1:] * matrix[:2, 1] + matrix[:2, 2]
