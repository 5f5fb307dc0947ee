"""Checking the options of an image against its file."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tiledseg.box import Box, Triple, triple
from tiledseg.errors import ChoiceNeededError, InputError
from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.images.axes import axis_size, spatial_shape
from tiledseg.io.images.source import Source
from tiledseg.options.groups import ImageOptions

_MAX_ENLARGEMENT = 8


def resolve_channels(
    names: Sequence[str], given: Sequence[int | str] | None, name: str
) -> list[int] | None:
    """Return the numbers of channels that are given by number or by name."""
    if given is None:
        return None
    return [
        _channel_named(wanted, names, name) if isinstance(wanted, str) else wanted
        for wanted in given
    ]


def _channel_named(wanted: str, names: Sequence[str], name: str) -> int:
    numbers = [number for number, channel in enumerate(names) if channel == wanted]
    if not numbers:
        folded = wanted.casefold()
        numbers = [number for number, channel in enumerate(names) if channel.casefold() == folded]
    if len(numbers) != 1:
        known = f"its channels are {', '.join(names[:50])}" if any(names) else "it names none"
        raise InputError(
            f"`channels=`: {name} has {len(numbers) or 'no'} channels named {wanted!r}; {known}"
        )
    return numbers[0]


def choose_channels(
    count: int,
    rgb: tuple[int, ...] | None,
    alpha: int | None,
    given: Sequence[int] | None,
    name: str,
) -> tuple[int, ...]:
    """Return the channels that are given, or else all but alpha, with colours in their order."""
    if given is None:
        channels = tuple(channel for channel in range(count) if channel != alpha)
        return rgb if rgb and len(channels) == 3 else channels
    if not given or len(set(given)) < len(given) or not set(given) <= set(range(count)):
        raise InputError(f"`channels=` must be different numbers from 0 to {count - 1} for {name}")
    return tuple(map(int, given))


def resolve_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    """Return a name for each of `count` channels; none if a file's names are not of that axis."""
    if not any(names) or len(names) > count:
        return ()
    return (*names, *[""] * (count - len(names)))


def resolve_nodata(source: Source, options: ImageOptions) -> float | None:
    """Return the no-data value that is given, or else the file's."""
    if options.nodata == "none":
        return None
    return source.nodata if options.nodata is None else options.nodata


def can_hold(dtype: np.dtype, nodata: float | str | None) -> bool:
    """Return False for a no-data value that no pixel of this type can have."""
    if nodata is None or isinstance(nodata, str) or dtype.kind not in "iu":
        return True
    return np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max and nodata == int(nodata)


def require_possible_nodata(dtype: np.dtype, options: ImageOptions, name: str) -> None:
    """Refuse a no-data value that would have no effect."""
    if not can_hold(dtype, options.nodata):
        raise InputError(f"`nodata={options.nodata}` matches no pixel: {name} holds {dtype.name}")


def require_time_axis(
    axes: str, shape: Sequence[int], has_plain_channels: bool, options: ImageOptions, name: str
) -> None:
    """Refuse `time` for one time point whose slices or channels may really be the frames."""
    time = options.time
    sizes = dict(zip(axes, shape, strict=True))
    are_axes_given = options.axes is not None
    if time is None or sizes.get("t", 1) > 1 or ("t" in axes and are_axes_given):
        return
    if time == 0 and ("t" in axes or are_axes_given):
        return
    if sizes.get("z", 1) > 1 or not (has_plain_channels or are_axes_given):
        raise InputError(_no_time_axis(name, axes, shape))


def _no_time_axis(name: str, axes: str, shape: Sequence[int]) -> str:
    """Return the message for `time=` on an image of one time point."""
    others = [axis for axis, size in enumerate(shape) if size > 1 and axes[axis] in "zc"]
    if not others:
        return f"{name} has one time point, which is 0; leave out `time=`"
    frames = next((axis for axis in others if axes[axis] == "z"), others[0])
    kind = "slices" if axes[frames] == "z" else "channels"
    letters = [letter if letter in "czyx" else "c" for letter in axes]
    letters[frames] = "t"
    return (
        f"`time=`: {name} has no time axis. If its {shape[frames]} "
        f"{kind} are the frames of a movie, give "
        f"`axes={''.join(letters)!r}`; otherwise leave out `time=`"
    )


def resolve_times(
    axes: str, shape: Sequence[int], given: int | Sequence[int] | str | None, name: str
) -> tuple[int, ...]:
    """Return the time points to read."""
    count = axis_size(shape, axes, "t")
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
    full = shapes[0]
    spacing, unit = _base_spacing(source, options.spacing, full)
    level = options.level or 0
    if not 0 <= level < len(shapes):
        raise InputError(f"`level={level}`: {name} has levels 0 to {len(shapes) - 1}")
    grid = Grid(
        shape=shapes[level],
        whole_shape=shapes[level],
        corner=(0, 0, 0),
        level_shapes=shapes,
        base_spacing=spacing,
        unit=unit,
        origin=source.origin,
        georeference=source.georeference,
        coordinates=source.coordinates,
        orientation_tag=source.orientation,
        orientation=options.orientation,
        is_bottom_up=source.is_bottom_up,
        scanner=source.scanner,
    )
    if options.mpp is not None:
        if options.level is not None:
            raise InputError("give `level=` or `mpp=`, not both")
        grid = _resampled(grid, options.mpp, name)
        level = coarsest_level(shapes, grid.whole_shape)
    if options.region is not None:
        box = _region_box(options.region, grid)
        grid = dataclasses.replace(grid, shape=box.shape, corner=box.start)
    return grid, level


def _resampled(grid: Grid, mpp: float, name: str) -> Grid:
    full = grid.level_shapes[0]
    if grid.unit is not None:
        _, height, width = grid.base_spacing
    elif grid.georeference and grid.crs:
        height, width = geo.ground_spacing(grid.georeference, full)
    else:
        other = ", or use `level=`" if len(grid.level_shapes) > 1 else ""
        raise InputError(f"`mpp=`: {name} has no pixel size; give `spacing=`{other}")
    if not max(height, width) / _MAX_ENLARGEMENT <= mpp < np.inf:
        raise InputError(f"`mpp={mpp}` is not usable: {name} has pixels of {width:.4g}")
    scale = (1.0, mpp / height, mpp / width)
    shape = triple(np.maximum(np.rint(np.divide(full, scale)), 1))
    return dataclasses.replace(grid, shape=shape, whole_shape=shape, exact_scale=scale)


def coarsest_level(shapes: Sequence[Triple], wanted: Triple) -> int:
    """Return the smallest level that has at least the `wanted` shape, or else level 0."""
    levels = [level for level, shape in enumerate(shapes) if min(np.subtract(shape, wanted)) >= 0]
    return max(levels, default=0)


def _base_spacing(
    source: Source, given: Sequence[float] | None, shape: Triple
) -> tuple[tuple[float, ...], str | None]:
    is_flat = shape[0] == 1
    if given is None:
        x = source.spacing.get("x", 1.0)
        # A volume in cubic micrometres would be a guess without the distance between planes.
        unit = source.unit if is_flat or "z" in source.spacing else None
        return (source.spacing.get("z", x), source.spacing.get("y", x), x), unit
    has_z = not is_flat and bool(source.unit) and "z" in source.spacing
    lengths = (1, 2, 3) if is_flat or has_z else (3,)
    if len(given) not in lengths or not all(0 < size < np.inf for size in given):
        raise InputError(f"`spacing=` needs positive sizes for {'y, x' if is_flat else 'z, y, x'}")
    if source.georeference:
        raise InputError("`spacing=` does not apply to a georeferenced image")
    z = source.spacing["z"] if has_z and len(given) < 3 else given[0]
    x = given[-1]
    y = given[-2] if len(given) > 1 else x
    return (float(z), float(y), float(x)), "micrometer"


def _region_box(region: Sequence[int], grid: Grid) -> Box:
    full = grid.level_shapes[0]
    if len(region) == 4:
        x, y, width, height = region
        start = np.floor(np.divide((0, y, x), grid.scale))
        stop = np.ceil(np.divide((full[0], y + height, x + width), grid.scale))
        box = Box(triple(start), triple(stop)) & Box.of_shape(grid.whole_shape)
        if box.size and min(width, height) > 0:
            return box
    raise InputError(
        f"`region=` must be x,y,width,height, and overlap the image of {full[2]} x {full[1]} pixels"
    )
