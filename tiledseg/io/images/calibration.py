"""A pixel's size and an image's position, from what its file states."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Coordinates, Georeference
from tiledseg.io import geo

# Micrometres per unit. OME-Zarr's name comes first, and then symbols and ImageJ's spellings.
_MICROMETRES = {
    **dict.fromkeys(("micrometer", "micron", "microns", "um", "µm", "μm", "\\u00b5m"), 1.0),
    **dict.fromkeys(("angstrom", "å"), 1e-4),
    **dict.fromkeys(("picometer", "pm"), 1e-6),
    **dict.fromkeys(("nanometer", "nm"), 1e-3),
    **dict.fromkeys(("millimeter", "mm"), 1e3),
    **dict.fromkeys(("centimeter", "cm"), 1e4),
    **dict.fromkeys(("meter", "m"), 1e6),
    **dict.fromkeys(("inch", "inches", "in", '"'), 25_400.0),
    **dict.fromkeys(("foot", "feet", "ft"), 304_800.0),
    **dict.fromkeys(("decimeter", "dm"), 1e5),
    **dict.fromkeys(("kilometer", "km"), 1e9),
    "thou": 25.4,
}

StatedSizes = Mapping[str, tuple[str | float | None, object]]
"""A pixel's size and its unit by axis letter, as a file spells them. Either may be None."""


class Calibration(TypedDict, total=False):
    """The fields of a `Source` that give its pixel size and position."""

    spacing: dict[str, float]
    unit: str | None
    georeference: Georeference | None
    coordinates: dict[str, Coordinates]


def micrometres_in(unit: object) -> float | None:
    """Return the length of a unit that is given by name or symbol, or None if it is unknown."""
    name = str(unit).strip().lower().replace("metre", "meter").replace("\\u00c5", "å")
    if len(name) > 5 and name != "inches":
        name = name.removesuffix("s")
    return _MICROMETRES.get(name)


def unit_ratio(unit: str | None, other: str | None) -> float:
    """Return how many of the `other` unit make one `unit`; 1 if either is unknown."""
    length = micrometres_in(unit)
    other_length = micrometres_in(other)
    return length / other_length if length and other_length else 1


def unit_name(unit: object) -> str | None:
    """Return OME-Zarr's name for a unit of length, or None if it is unknown."""
    length = micrometres_in(unit)
    return next((name for name, size in _MICROMETRES.items() if size == length), None)


def from_sizes(sizes: StatedSizes) -> Calibration:
    """Return the spacing in micrometres if the units allow it, and otherwise as it is stated."""
    stated = {}
    in_micrometres = {}
    for axis, (size, unit) in sizes.items():
        if size and 0 < float(size) < np.inf:
            stated[axis] = float(size)
            if factor := micrometres_in(unit):
                in_micrometres[axis] = float(size) * factor
    # Writers put 1 where they know nothing. Any other step without a unit most likely shares x's,
    # which is good enough to shape the filters, but not to report a volume.
    z_lacks_unit = "z" not in in_micrometres and stated.get("z", 1) != 1
    if z_lacks_unit or not {"x", "y"} <= set(in_micrometres):
        return {"spacing": stated}
    return {"spacing": in_micrometres, "unit": "micrometer"}


def from_map(crs: str | None, transform: tuple[float, ...]) -> Calibration:
    """Return the calibration of an image that has this `Georeference`."""
    system = geo.parse_crs(crs) if crs else None
    metres = system.units_factor[1] if system and not system.is_geographic else None
    width, height = (np.hypot(transform[:2], transform[3:5]) * (metres or 1)).tolist()
    return {
        "spacing": {"x": width, "y": height},
        "unit": "meter" if metres else None,
        "georeference": Georeference(crs, transform),
    }


def from_coordinates(
    coordinates: Mapping[str, Coordinates | None],
    shape: Sequence[int],
    axes: str,
    crs: str | None = None,
) -> Calibration:
    """Return the calibration that the axes' coordinates give. A z of one plane is left out."""
    known = {letter: along for letter, along in coordinates.items() if along}
    if "z" in known and shape[axes.index("z")] <= 1:
        del known["z"]
    y = known.get("y")
    x = known.get("x")
    if crs and y and x:
        if not (y.step and x.step):
            raise InputError(
                "this array's coordinates are not evenly spaced, so its pixels have no one size "
                "on the map; sort or reindex it onto a regular grid, or pass its .data"
            )
        return from_map(crs, (x.step, 0, x.first - x.step / 2, 0, y.step, y.first - y.step / 2))
    sizes = {letter: (abs(along.step), along.unit) for letter, along in known.items()}
    return {"coordinates": known, **from_sizes(sizes)}


def along_ticks(ticks: np.ndarray, unit: object) -> Coordinates | None:
    """Return an axis's `Coordinates` from each pixel's. The step is 0 if those are uneven."""
    if ticks.size < 2 or ticks.dtype.kind not in "iuf":
        return None
    even, step = np.linspace(float(ticks[0]), float(ticks[-1]), len(ticks), retstep=True)
    # Half a pixel allows for rounded coordinates, and for the latitudes of a Gaussian grid.
    is_even = np.abs(ticks - even).max() <= abs(step) / 2
    return Coordinates(
        float(ticks[0]), float(step) if is_even else 0.0, str(unit) if unit else None
    )
