"""What every image format hands over: lazy arrays as stored, and what the file says of them."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tiledseg.grid import Coordinates, Georeference, ScannerPosition
from tiledseg.io.images.timing import Timing

Window = tuple[slice, ...]
"""A slice for each axis of an array."""


class LazyArray(Protocol):
    """An array that is read by `Window`.

    A read returns any kind of array. In a numpy masked array, the masked pixels have no data.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """Length of each axis."""

    @property
    def dtype(self) -> np.dtype:
        """Type of the values, as stored."""

    def __getitem__(self, window: Window, /) -> Any: ...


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
    stored: Callable[[], list[Window]] | None = None
    fill: float = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """Of level 0."""
        return self.levels[0].shape

    @property
    def dtype(self) -> np.dtype:
        """Of level 0."""
        return self.levels[0].dtype


def close_after(levels: Sequence[LazyArray], close: Callable[[], object]) -> None:
    """Close a file once all its levels are gone. A thread may read one that outlives the rest."""
    in_use = set(range(len(levels)))

    def release(number: int) -> None:
        in_use.discard(number)
        if not in_use:
            close()

    for number, level in enumerate(levels):
        weakref.finalize(level, release, number).atexit = False


def spans_of(window: Window, shape: Sequence[int]) -> list[range]:
    """Return the positions that a window takes along each axis."""
    return [range(*along.indices(size)) for along, size in zip(window, shape, strict=True)]
