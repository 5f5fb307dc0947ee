"""What every image format hands over: lazy arrays as stored, and what the file says of them."""

import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.grid import Coordinates, Georeference, ScannerPosition
from tiledseg.io.images.timing import Timing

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
_NOT_THE_SPECIMEN = re.compile(
    r"(slide )?(thumbnail|label|macro|map|overview|preview)( ?image)?", re.IGNORECASE
)


class LazyArray(Protocol):
    """An array that is read by a tuple of slices, one for each axis.

    A read may return a numpy masked array, whose masked pixels have no data.
    """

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
    channel_names : sequence of str
        Empty if the file gives none. A channel without a name has an empty one.
    timing : Timing or None
    alpha : int or None
        The channel that is tagged as alpha, and so should be 0 where there is no data.
    alpha_is_data : bool or None
        Whether that channel holds data despite its tag; None if only its values can tell.
    opaque_share : float
        At least so much of what true alpha shows is fully opaque.
    nodata : float or None
        The value of pixels that have no data.
    spacing : dict
        Level-0 pixel size by axis letter, in `unit`.
    unit : str or None
    origin, georeference, coordinates, is_bottom_up, scanner
        See `Grid`.
    orientation : int
        The EXIF or TIFF orientation tag.
    parts : tuple of str
        Other files that the image depends on.
    is_partial : bool
        Whether this is a copy that holds only a region of its array.
    palette : ndarray of shape (n, 3 or 4), or None
        Colours to show values in.
    block_shape : tuple of int
        Rows and columns that are decoded together, so that a smaller read saves nothing.
    stored : callable or None
        Lists the windows of level 0 that are stored, for formats in which all else is `fill`.
    """

    levels: Sequence[LazyArray]
    axes: str
    rgb: tuple[int, ...] | None = None
    channel_names: Sequence[str] = ()
    timing: Timing | None = None
    alpha: int | None = None
    alpha_is_data: bool | None = None
    opaque_share: float = 0.8
    nodata: float | None = None
    spacing: dict[str, float] = field(default_factory=dict)
    unit: str | None = None
    origin: tuple[float, float] = (0.0, 0.0)
    georeference: Georeference | None = None
    coordinates: dict[str, Coordinates] = field(default_factory=dict)
    orientation: int = 1
    is_bottom_up: bool = False
    scanner: ScannerPosition | None = None
    parts: tuple[str, ...] = ()
    is_partial: bool = False
    palette: np.ndarray | None = None
    block_shape: tuple[int, ...] = (1, 1)
    stored: Callable[[], list[tuple[slice, ...]]] | None = None
    fill: float = 0


def close_after(levels: Sequence[LazyArray], close: Callable[[], object]) -> None:
    """Close a file once all its levels are gone. A thread may read one that outlives the rest."""
    in_use = set(range(len(levels)))

    def release(number: int) -> None:
        in_use.discard(number)
        if not in_use:
            close()

    for number, level in enumerate(levels):
        weakref.finalize(level, release, number).atexit = False


def axis_letters(names: Iterable[Any]) -> str:
    """Return `Source.axes` for dimension names as xarray, zarr and tifffile have them."""
    aliases = {"s": "c", "band": "c", "bands": "c", "channel": "c", "channels": "c", "time": "t"}
    aliases |= {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x"}
    letters = (aliases.get(str(name).lower(), str(name).lower()) for name in names)
    return "".join(letter if letter in tuple("tczyx") else "?" for letter in letters)


def micrometres_in(unit: Any) -> float | None:
    """Return the length of a unit that is given by name or symbol, or None if it is unknown."""
    name = str(unit).strip().lower().replace("metre", "meter").replace("\\u00c5", "å")
    return _MICROMETRES.get(name.removesuffix("s") if len(name) > 5 and name != "inches" else name)


def unit_name(unit: Any) -> str | None:
    """Return OME-Zarr's name for a unit of length, or None if it is unknown."""
    length = micrometres_in(unit)
    return next((name for name, size in _MICROMETRES.items() if size == length), None)


def calibration(sizes: dict[str, tuple[Any, Any]]) -> dict[str, Any]:
    """Return a `Source`'s `spacing` and `unit` from each axis's stated size and unit."""
    stated = {axis: (float(size), unit) for axis, (size, unit) in sizes.items() if size}
    stated = {axis: entry for axis, entry in stated.items() if 0 < entry[0] < np.inf}
    known = {a: size * factor for a, (size, u) in stated.items() if (factor := micrometres_in(u))}
    if not {"x", "y"} <= set(known):
        return {"spacing": {axis: size for axis, (size, _) in stated.items()}}
    # Writers put 1 where they know nothing. Any other step without a unit most likely shares x's,
    # which is good enough to shape the filters, but not to report a volume.
    if "z" not in known and stated.get("z", (1,))[0] != 1:
        return {"spacing": {axis: size for axis, (size, _) in stated.items()}}
    return {"spacing": known, "unit": "micrometer"}


def is_specimen(name: str) -> bool:
    """Return False for the name of a slide's label or overview, which can show a patient's name."""
    return not _NOT_THE_SPECIMEN.fullmatch(name.strip())


def choose_series(
    names: Sequence[str], wanted: int | None, location: str, may_be_slide: bool = True
) -> int:
    """Return the series to read, passing over a slide's label and overview pictures."""
    specimens = [n for n, name in enumerate(names) if is_specimen(name)]
    if not (specimens and may_be_slide):
        specimens = [*range(len(names))]
    if wanted is None and len(specimens) == 1:
        return specimens[0]
    if wanted is not None and wanted in specimens:
        return wanted
    choices = ", ".join(f"{n} ({names[n]})" if names[n] else str(n) for n in specimens[:12]) + (
        ", ..." if len(specimens) > 12 else ""
    )
    raise ChoiceNeededError(
        f"{location} holds the image series {choices}; choose one with `series=`"
    )


def resolve_axes(source: Source, given: str | None, name: str) -> tuple[str, bool]:
    """Return each axis's letter (``?`` only for size 1), and whether colour was inferred."""
    shape = source.levels[0].shape
    if given is not None:
        axes = given.lower().replace("s", "c")
        if len(axes) != len(shape) or not _is_complete(axes) or set(axes) - set("tczyx"):
            raise InputError(
                f"`axes={given!r}` does not describe {name}, of shape {shape}: "
                "give one letter of t, c, z, y, x for each axis, including y and x"
            )
        return axes, False
    unknown = [axis for axis, letter in enumerate(source.axes) if letter == "?"]
    long = [axis for axis in unknown if shape[axis] > 1]
    if _is_complete(source.axes) and not long:
        return source.axes, False
    if len(unknown) == len(shape) >= 2:
        if len(shape) == 2:
            return "yx", False
        if shape[-1] in (1, 3, 4) and all(size == 1 for size in shape[:-3]):
            return "?" * (len(shape) - 3) + "yxc", True
        if all(size == 1 for size in shape[:-2]):
            return "?" * (len(shape) - 2) + "yx", False
    example = {3: "zyx or cyx", 4: "czyx or zyxc"}.get(len(shape), "tczyx")
    raise ChoiceNeededError(
        f"{name} has shape {shape} and does not name its axes; give `axes=`, such as {example}"
        if len(shape) > 2
        else f"{name} has shape {shape}; an image needs a y and an x axis"
    )


def _is_complete(axes: str) -> bool:
    return axes.count("y") == axes.count("x") == 1 and axes.count("z") < 2 and axes.count("t") < 2
