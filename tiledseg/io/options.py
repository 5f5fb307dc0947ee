"""Checking the options of an image against its file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tiledseg.box import Box, Triple, triple
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.images.source import Source
from tiledseg.options.groups import ImageOptions

_MAX_ENLARGEMENT = 8


def spatial_shape(shape: Sequence[int], axes: str) -> Triple:
    """Return the ``(z, y, x)`` of an array's shape."""
    return triple(shape[axes.index(letter)] if letter in axes else 1 for letter in "zyx")


def resolve_channels(names: Sequence[str], given: Sequence[Any], name: str) -> list[int]:
    """Return the numbers of channels that are given by number or by name."""
    numbers = []
    for wanted in given:
        if not isinstance(wanted, str):
            numbers.append(wanted)
            continue
        found = [n for n, one in enumerate(names) if one == wanted] or [
            n for n, one in enumerate(names) if one.casefold() == wanted.casefold()
        ]
        if len(found) != 1:
            known = f"its channels are {', '.join(names[:50])}" if any(names) else "it names none"
            raise InputError(
                f"`channels=`: {name} has {len(found) or 'no'} channels named {wanted!r}; {known}"
            )
        numbers += found
    return numbers


def resolve_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    """Return a name for each of `count` channels; none if a file's names are not of that axis."""
    if not any(names) or len(names) > count:
        return ()
    return (*names, *[""] * (count - len(names)))


def can_hold(dtype: np.dtype, nodata: float | str | None) -> bool:
    """Return False for a no-data value that no pixel of this type can have."""
    if nodata is None or isinstance(nodata, str) or dtype.kind not in "iu":
        return True
    return np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max and nodata == int(nodata)


def require_possible_nodata(dtype: np.dtype, options: ImageOptions, name: str) -> None:
    """Refuse a no-data value that would have no effect."""
    if not can_hold(dtype, nodata := options.nodata):
        raise InputError(f"`nodata={nodata}` matches no pixel: {name} holds {dtype.name}")


def require_time_axis(
    axes: str, shape: Sequence[int], has_plain_channels: bool, options: ImageOptions, name: str
) -> None:
    """Refuse `time` for one time point whose slices or channels may really be the frames."""
    time, sizes = options.time, dict(zip(axes, shape, strict=True))
    has_own_axes = options.axes is not None
    if time is None or sizes.get("t", 1) > 1 or ("t" in axes and has_own_axes):
        return
    if time == 0 and ("t" in axes or has_own_axes):
        return
    if sizes.get("z", 1) > 1 or not (has_plain_channels or has_own_axes):
        raise InputError(_no_time_axis(name, axes, shape))


def _no_time_axis(name: str, axes: str, shape: Sequence[int]) -> str:
    """Return the message for `time=` on an image of one time point."""
    others = [axis for axis, size in enumerate(shape) if size > 1 and axes[axis] in "zc"]
    if not others:
        return f"{name} has one time point, which is 0; leave out `time=`"
    frames = min(others, key=lambda axis: axes[axis] != "z")
    letters = [letter if letter in "czyx" else "c" for letter in axes]
    letters[frames] = "t"
    return (
        f"`time=`: {name} has no time axis. If its {shape[frames]} "
        f"{'slices' if axes[frames] == 'z' else 'channels'} are the frames of a movie, give "
        f"`axes={''.join(letters)!r}`; otherwise leave out `time=`"
    )


def resolve_times(axes: str, shape: Sequence[int], given: Any, name: str) -> tuple[int, ...]:
    """Return the time points to read."""
    count = shape[axes.index("t")] if "t" in axes else 1
    times = range(count) if given == "all" else sorted(set(np.ravel(given or 0).tolist()))
    if count == 1 and any(times):
        raise InputError(_no_time_axis(name, axes, shape))
    if (given is None and count > 1) or not 0 <= times[0] <= times[-1] < count:
        raise ChoiceNeededError(
            f"{name} has time points 0 to {count - 1}; choose one with `time=`, or `time='all'`"
        )
    return tuple(times)


def resolve_grid(source: Source, axes: str, options: ImageOptions, name: str) -> tuple[Grid, int]:
    """Return the working grid, and the level that it is read from."""
    shapes = tuple(spatial_shape(level.shape, axes) for level in source.levels)
    spacing, unit = _base_spacing(source, options.spacing, shapes[0])
    level, mpp, scale = options.level or 0, options.mpp, None
    if not 0 <= level < len(shapes):
        raise InputError(f"`level={level}`: {name} has levels 0 to {len(shapes) - 1}")
    whole = shapes[level]
    if mpp is not None:
        if options.level is not None:
            raise InputError("give `level=` or `mpp=`, not both")
        sizes, placed = spacing, source.georeference
        if unit is None and placed and placed.crs:
            sizes = (1.0, *geo.ground_spacing(placed, shapes[0]))
        elif unit is None:
            other = ", or use `level=`" if len(shapes) > 1 else ""
            raise InputError(f"`mpp=`: {name} has no pixel size; give `spacing=`{other}")
        if not max(sizes[1:]) / _MAX_ENLARGEMENT <= mpp < np.inf:
            raise InputError(f"`mpp={mpp}` is not usable: {name} has pixels of {sizes[2]:.4g}")
        scale = (1.0, mpp / sizes[1], mpp / sizes[2])
        whole = triple(np.maximum(np.rint(np.divide(shapes[0], scale)), 1))
        level = coarsest_level(shapes, whole)
    box = Box.of_shape(whole)
    if (region := options.region) is not None:
        box = _region_box(region, whole, scale or tuple(np.divide(shapes[0], whole)), shapes[0])
    placement: Any = {
        "origin": source.origin,
        "georeference": source.georeference,
        "coordinates": source.coordinates,
        "orientation_tag": source.orientation,
        "orientation": options.orientation,
        "is_bottom_up": source.is_bottom_up,
        "scanner": source.scanner,
    }
    grid = Grid(box.shape, whole, box.start, shapes, spacing, unit, exact_scale=scale, **placement)
    return grid, level


def coarsest_level(shapes: Sequence[Triple], wanted: Triple) -> int:
    """Return the smallest level that has at least the `wanted` shape, or else level 0."""
    return max(
        (n for n, shape in enumerate(shapes) if min(np.subtract(shape, wanted)) >= 0), default=0
    )


def _base_spacing(
    source: Source, given: Sequence[float] | None, shape: Triple
) -> tuple[tuple[float, ...], str | None]:
    if given is None:
        x = source.spacing.get("x", 1.0)
        # A volume in cubic micrometres would be a guess without the distance between planes.
        unit = source.unit if shape[0] == 1 or "z" in source.spacing else None
        return (source.spacing.get("z", x), source.spacing.get("y", x), x), unit
    has_z = shape[0] > 1 and bool(source.unit) and "z" in source.spacing
    count = 2 if shape[0] == 1 else 3
    lengths = (1, 2, 3) if shape[0] == 1 or has_z else (3,)
    if len(given) not in lengths or not all(0 < size < np.inf for size in given):
        raise InputError(f"`spacing=` needs positive sizes for {', '.join('zyx'[-count:])}")
    if source.georeference:
        raise InputError("`spacing=` does not apply to a georeferenced image")
    z = source.spacing["z"] if has_z and len(given) < 3 else given[0]
    return tuple(map(float, (z, *[given[0], *given][-2:]))), "micrometer"


def _region_box(region: Sequence[int], whole: Triple, scale: Sequence[float], full: Triple) -> Box:
    if len(region) == 4:
        x, y, width, height = region
        start = np.floor(np.divide((0, y, x), scale))
        stop = np.ceil(np.divide((full[0], y + height, x + width), scale))
        box = Box(triple(start), triple(stop)) & Box.of_shape(whole)
        if box.size and min(width, height) > 0:
            return box
    raise InputError(
        f"`region=` must be x,y,width,height, and overlap the image of {full[2]} x {full[1]} pixels"
    )
