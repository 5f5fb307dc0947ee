"""What every image format hands over: lazy arrays as stored, and what the file says of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Georeference

# Micrometres per unit, by OME's names and symbols and ImageJ's spellings.
_MICROMETRES = {
    **dict.fromkeys(("micrometer", "micron", "microns", "um", "µm", "μm", "\\u00b5m"), 1.0),
    **dict.fromkeys(("angstrom", "å"), 1e-4),
    **dict.fromkeys(("picometer", "pm"), 1e-6),
    **dict.fromkeys(("nanometer", "nm"), 1e-3),
    **dict.fromkeys(("millimeter", "mm"), 1e3),
    **dict.fromkeys(("centimeter", "cm"), 1e4),
    **dict.fromkeys(("meter", "m"), 1e6),
}
_NOT_THE_SPECIMEN = {"thumbnail", "label", "macro", "map", "overview"}


class LazyArray(Protocol):
    """An array that is read by a tuple of slices, one for each axis."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Length of each axis."""

    @property
    def dtype(self) -> np.dtype:
        """Type of the values, as stored."""

    def __getitem__(self, key: Any, /) -> Any: ...


@dataclass(frozen=True)
class Source:
    """An opened image file.

    Attributes
    ----------
    levels : sequence of LazyArray
        The pyramid, largest first.
    axes : str
        One of ``tczyx`` for each axis, or ``?`` where the file does not say.
    rgb : tuple of int, or None
        Which channels are red, green and blue; empty if none are; None if the file does not say.
    alpha : int or None
        The channel that is 0 where there is no data.
    nodata : float or None
        The value that all channels hold where there is no data.
    masks : sequence of LazyArray
        For each level, ``(y, x)`` that is 0 where there is no data; or empty.
    spacing : dict
        Level-0 pixel size by axis letter, in `unit`.
    unit : str or None
    origin, georeference
        See `Grid`.
    palette : ndarray of shape (n, 3 or 4), or None
        Colours to show values in.
    block_width : int
        Columns that are decoded together, so that a narrower read saves nothing.
    stored : callable or None
        Lists the windows of level 0 that are stored, for formats in which all else is `fill`.
    """

    levels: Sequence[LazyArray]
    axes: str
    rgb: tuple[int, ...] | None = None
    alpha: int | None = None
    nodata: float | None = None
    masks: Sequence[LazyArray] = ()
    spacing: dict[str, float] = field(default_factory=dict)
    unit: str | None = None
    origin: tuple[float, float] = (0.0, 0.0)
    georeference: Georeference | None = None
    palette: np.ndarray | None = None
    block_width: int = 1
    stored: Callable[[], list[tuple[slice, ...]]] | None = None
    fill: float = 0


def axis_letters(names: Iterable[Any]) -> str:
    """Return `Source.axes` for dimension names as xarray, zarr and tifffile have them."""
    aliases = {"s": "c", "band": "c", "bands": "c", "channel": "c", "channels": "c", "time": "t"}
    aliases |= {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x"}
    letters = (aliases.get(str(name).lower(), str(name).lower()) for name in names)
    return "".join(letter if letter in tuple("tczyx") else "?" for letter in letters)


def calibration(sizes: dict[str, tuple[Any, Any]]) -> dict[str, Any]:
    """Return a `Source`'s `spacing` and `unit` from each axis's stated size and unit."""
    stated = {axis: (float(size), unit) for axis, (size, unit) in sizes.items() if size}
    stated = {axis: entry for axis, entry in stated.items() if 0 < entry[0] < np.inf}
    known = {
        axis: size * _MICROMETRES[str(unit).lower()]
        for axis, (size, unit) in stated.items()
        if str(unit).lower() in _MICROMETRES
    }
    if {"x", "y"} <= set(known):
        return {"spacing": known, "unit": "micrometer"}
    return {"spacing": {axis: size for axis, (size, _) in stated.items()}}


def choose_series(names: Sequence[str], wanted: int | None, location: str) -> int:
    """Return the series to read, passing over slide labels, which can name a patient."""
    specimens = [
        number
        for number, name in enumerate(names)
        if not number or name.lower().removesuffix(" image") not in _NOT_THE_SPECIMEN
    ]
    if wanted is None and len(specimens) == 1:
        return specimens[0]
    if wanted is not None and wanted in specimens:
        return wanted
    choices = ", ".join(map(str, specimens[:12])) + (", ..." if len(specimens) > 12 else "")
    raise InputError(f"{location} holds the image series {choices}; choose one with --series")
