"""Pictures that are stored turned or mirrored, as an orientation tag or MRC's convention says."""

import dataclasses
from collections.abc import Collection

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io.images.source import LazyArray, Source, Window

ORIENTATION_TAG = 274

_FLIPS = {2: "x", 3: "yx", 4: "y", 5: "", 6: "x", 7: "yx", 8: "y"}  # After any transposition.
_FIRST_TRANSPOSED = 5


class Reoriented:
    """A `LazyArray` with the two axes in `swap` exchanged, and then those in `flips` reversed."""

    def __init__(
        self, array: LazyArray, flips: Collection[int], swap: tuple[int, int] | None = None
    ) -> None:
        self._array = array
        self._flips = tuple(flips)
        self._order = list(range(len(array.shape)))
        if swap:
            first, second = swap
            self._order[first] = second
            self._order[second] = first
        self.shape = tuple(array.shape[axis] for axis in self._order)
        self.dtype = array.dtype

    def __getitem__(self, window: Window) -> np.ndarray:
        mirrored = list(window)
        for axis in self._flips:
            size = self.shape[axis]
            start, stop, _ = window[axis].indices(size)
            mirrored[axis] = slice(size - stop, size - start)
        values = np.asanyarray(self._array[tuple(mirrored[axis] for axis in self._order)])
        return np.flip(values.transpose(self._order), self._flips)


def oriented(source: Source, orientation: str | None) -> Source:
    """Return a source as that option asks. By default, tags are obeyed and MRC is as stored."""
    if source.is_bottom_up and orientation == "upright":
        levels = [Reoriented(level, [source.axes.index("y")]) for level in source.levels]
        return dataclasses.replace(source, levels=levels)
    if source.orientation not in _FLIPS or orientation == "stored":
        return source
    flips = [source.axes.index(letter) for letter in _FLIPS[source.orientation]]
    swap = None
    spacing = source.spacing
    if source.orientation >= _FIRST_TRANSPOSED:
        swap = source.axes.index("y"), source.axes.index("x")
        exchanged = {"y": "x", "x": "y"}
        spacing = {exchanged.get(axis, axis): size for axis, size in spacing.items()}
    levels = [Reoriented(level, flips, swap) for level in source.levels]
    return dataclasses.replace(source, levels=levels, spacing=spacing, block_shape=(1, 1))


def require_known_rows(grid: Grid, mrc: str, other: str) -> None:
    """Refuse to lay an MRC file on a picture or drawing, unless the user has said which way up."""
    if not grid.orientation:
        raise InputError(
            f"{mrc} is an MRC file, which QuPath, Fiji and IMOD show with its last row on top, and "
            f"{other} does not say which way up it is. Give `orientation='upright'` if it comes "
            "from one of those, or `orientation='stored'` if from napari, tiledseg or a script"
        )


def require_known_turn(grid: Grid, name: str, mask_shape: tuple[int, ...] | None = None) -> None:
    """Refuse untagged strokes on a turned picture, unless their shape says how they were drawn.

    Photo editors and labelme obey the tag, but QuPath, ImageJ and GDAL show the stored pixels.
    """
    if grid.orientation or grid.orientation_tag not in _FLIPS:
        return
    height, width = grid.level_shapes[0][1:]
    if mask_shape and grid.orientation_tag >= _FIRST_TRANSPOSED and height != width:
        _, mask_height, mask_width = mask_shape
        if (mask_height > mask_width) == (height > width):
            return
    raise InputError(
        f"the image has an EXIF orientation tag ({grid.orientation_tag}), and {name} does not "
        "say whether it was drawn with that turn applied. Give `orientation='upright'` if it "
        "was, as in a photo editor, or `orientation='stored'` if not, as in QuPath or ImageJ"
    )
