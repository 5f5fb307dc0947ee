"""A folder or pattern of files as one image: the bands of a scene, or the slices of a volume."""

import dataclasses
import re
import statistics
import threading
from collections.abc import Callable, Sequence

import numpy as np
import zict

from tiledseg.errors import InputError
from tiledseg.grid import Georeference
from tiledseg.io import geo, storage
from tiledseg.io.images import mosaic
from tiledseg.io.images.axes import resolve_axes
from tiledseg.io.images.picture import Picture
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import Source, Window
from tiledseg.io.no_data import differs_from

SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".img", ".mrc", ".npy")

_OPEN_BYTES = 2**29  # Of pictures, which stay decoded while they are open.
_OPEN_FILES = 64  # Three stacks may be open, and macOS allows a process 256 files.

_Opener = Callable[[str], Source]


def members(location: str) -> list[str]:
    """Return a folder's images, or a pattern's files, with 10 after 9. A list keeps its order."""
    if storage.is_pattern(location):
        matches = storage.matches(location)
        files = [path for path in matches if not path.lower().endswith(storage.SIDECARS)]
    else:
        names = (name for name in storage.names_in(location) if not name.startswith("."))
        files = [storage.join(location, name) for name in names if name.lower().endswith(SUFFIXES)]
    return files if location.endswith("}") else sorted(files, key=_words)


def open_stack(location: str, open_file: _Opener) -> Source:
    """Stack files along channels if they are on a map, or else along z. Join adjacent tiles."""
    files = members(location)
    if not files:
        raise InputError(f"{location} is not a zarr, and holds or matches no image file")
    opened = _OpenFiles(open_file)
    first = opened(files[0])
    if len(files) == 1:
        return dataclasses.replace(first, parts=(files[0], *first.parts))
    if not first.georeference:
        return _stacked(files, opened, location)
    if joined := mosaic.as_mosaic(files, lambda number: opened(files[number])):
        return joined
    tiles = mosaic.by_ground(files, opened)
    if len(tiles) > 1 and min(map(len, tiles)) > 1:
        scenes = [_scene(bands, opened, location) for bands in tiles]
        for bands, scene in zip(tiles, scenes, strict=True):
            if scene.channel_names != scenes[0].channel_names:
                raise InputError(
                    f"the tile of {bands[0]} has the bands {', '.join(scene.channel_names)}, but "
                    f"that of {tiles[0][0]} has {', '.join(scenes[0].channel_names)}"
                )
        if joined := mosaic.as_mosaic([bands[0] for bands in tiles], scenes.__getitem__):
            return joined
    return _scene(files, opened, location)


def _scene(files: Sequence[str], opened: _Opener, location: str) -> Source:
    """Stack files that are on a map, on the grid of the finest."""
    finest = max(files, key=lambda file: np.prod(opened(file).shape))
    grid = mosaic.MapGrid.of(opened(finest))
    return _stacked(files, lambda file: mosaic.on_grid(opened(file), grid), location)


def _stacked(files: Sequence[str], opened: _Opener, location: str) -> Source:
    first = opened(files[0])
    axes, is_colour = resolve_axes(first, None, files[0])
    survey = _survey(opened, files, first)
    kept = [axis for axis, letter in enumerate(axes) if first.shape[axis] > 1 or letter in "yx"]
    inner = "".join(axes[axis] for axis in kept)
    is_scene = first.georeference is not None and inner == "yx"
    if not is_scene:
        _require_numbered(files, location)
    # Each band of a scene has gaps of its own, and perhaps its own value for them.
    masks_each = is_scene or len(survey.nodata_values) > 1

    def planes(level: int) -> Planes:
        def read(place: tuple[int, ...], window: Window) -> np.ndarray:
            (number,) = place
            source = opened(files[number])
            along_kept = dict(zip(kept, window, strict=True))
            in_file = tuple(along_kept.get(axis, slice(0, 1)) for axis in range(len(axes)))
            window_shape = [along.stop - along.start for along in window]
            values = source.levels[level][in_file].reshape(window_shape)
            if masks_each and source.nodata is not None:
                return np.ma.masked_where(~differs_from(values, source.nodata), values)
            return values

        shape = (len(files), *(first.levels[level].shape[axis] for axis in kept))
        return Planes(shape, np.result_type(*survey.dtypes), leading=1, read=read)

    rgb = first.rgb
    names = first.channel_names
    if is_scene:
        rgb = None
        names = _band_names(files)
    elif "c" in inner:
        rgb = (0, 1, 2) if is_colour else rgb
    elif len(set(survey.channel_names)) > 1:
        names = survey.channel_names  # `axes=` may make the files the channels.
    is_decoded_whole = isinstance(first.levels[0], Picture)
    return dataclasses.replace(
        first,
        levels=[planes(level) for level in range(survey.level_count)],
        axes=_stacking_letter(first, inner) + inner,
        rgb=rgb,
        channel_names=names,
        timing=first.timing if "t" in inner else None,
        nodata=None if masks_each else first.nodata,
        parts=tuple(survey.parts),
        block_shape=first.shape[:2] if is_decoded_whole else first.block_shape,
        stored=None,
    )


def _stacking_letter(first: Source, inner: str) -> str:
    """Return the axis along which files of the axes `inner` follow each other."""
    if first.georeference:
        return "c" if inner == "yx" else "?"
    return "t" if "z" in inner else "z"


@dataclasses.dataclass
class _Survey:
    """What a stack's files hold. `channel_names` has the first of each file."""

    level_count: int
    parts: list[str] = dataclasses.field(default_factory=list)
    dtypes: list[np.dtype] = dataclasses.field(default_factory=list)
    channel_names: list[str] = dataclasses.field(default_factory=list)
    nodata_values: set[str] = dataclasses.field(default_factory=set)  # As text, so NaN equals NaN.


def _survey(opened: _Opener, files: Sequence[str], first: Source) -> _Survey:
    """Open each file once, and refuse any that is unlike the first."""
    survey = _Survey(level_count=len(first.levels))
    for file in files:
        source = opened(file)
        problem = _difference(source, first, files[0])
        if problem:
            raise InputError(f"{file} {problem}; give a quoted pattern that leaves it out")
        survey.parts += [file, *source.parts]
        survey.dtypes.append(source.dtype)
        survey.channel_names.append(source.channel_names[0] if source.channel_names else "")
        survey.nodata_values.add(str(source.nodata))
        pairs = zip(first.levels[: survey.level_count], source.levels, strict=False)
        survey.level_count = sum(level.shape == other.shape for level, other in pairs)
    return survey


class _OpenFiles:
    """The most recently read files. One that has changed is opened again."""

    def __init__(self, open_file: _Opener) -> None:
        self._open = open_file
        self._lock = threading.Lock()
        self._recent = zict.LRU[tuple[str, str], Source](_OPEN_BYTES, {}, weight=self._weight)

    def __call__(self, file: str) -> Source:
        stamp = "" if storage.is_remote(file) else storage.stamp(file)
        with self._lock:
            source = self._recent.get((file, stamp))
            if source is None:
                source = self._recent[file, stamp] = self._open(file)
        return source

    @staticmethod
    def _weight(_: object, source: Source) -> float:
        level = source.levels[0]
        decoded = np.prod(level.shape) * level.dtype.itemsize if isinstance(level, Picture) else 0
        return max(float(decoded), _OPEN_BYTES / _OPEN_FILES)


def _words(path: str) -> list[str | int]:
    """Return a path as text and numbers by turns, starting with text."""
    words = re.split("([0-9]+)", path.casefold())
    return [int(word) if place % 2 else word for place, word in enumerate(words)]


def _band_names(files: Sequence[str]) -> list[str]:
    """Return what differs between the names, in whole words: B04 for ``scene_B04.tif``."""
    words = [re.split("[_.-]", storage.stem(file)) for file in files]
    if len(set(map(len, words))) == 1:  # By their places, since a tile may be called B1 too.
        places = [place for place in zip(*words, strict=True) if len(set(place)) > 1]
        names = ["_".join(place[number] for place in places) for number in range(len(files))]
    else:
        shared = set(words[0]).intersection(*words)
        names = ["_".join(word for word in name if word not in shared) for name in words]
    return [f"B{name}" if name.isdigit() else name for name in names]  # A number is a position.


def _difference(source: Source, first: Source, first_name: str) -> str | None:
    """Say what keeps a file out of the stack of the first, if anything does."""
    if source.shape != first.shape or source.axes != first.axes:
        return f"has shape {source.shape}, but {first_name} has {first.shape}"
    if source.georeference and first.georeference:
        slack = 1e-3 * min(first.spacing.values())
        if not _is_same_grid(source.georeference, first.georeference, slack):
            return (
                f"lies on another map grid than {first_name}, and the files are not adjacent "
                "tiles with the same bands, type and no-data value (a VRT can join any)"
            )
    elif source.georeference or first.georeference:
        return f"and {first_name} are not both on a map"
    elif source.dtype != first.dtype:
        return f"holds {source.dtype}, but {first_name} holds {first.dtype}"
    elif source.palette is not None and (
        first.palette is None or not np.array_equal(source.palette, first.palette)
    ):
        return f"has another palette than {first_name}"
    if _are_reordered(first.channel_names, source.channel_names):
        return f"has its channels in another order than {first_name}"
    return None


def _is_same_grid(placed: Georeference, other: Georeference, slack: float) -> bool:
    is_same_place = np.allclose(placed.transform, other.transform, rtol=0, atol=slack)
    return is_same_place and geo.is_same_system(placed.crs, other.crs)


def _are_reordered(names: Sequence[str], others: Sequence[str]) -> bool:
    pairs = zip(names, others, strict=False)
    return any(name and name != other and name in others for name, other in pairs)


def _require_numbered(files: Sequence[str], location: str) -> None:
    """Refuse names that do not count up evenly, because a slice is then missing or foreign."""
    words = [_words(file) for file in files]
    texts = [tuple(name[::2]) for name in words]
    usual = statistics.mode(texts)
    odd = [file for file, text in zip(files, texts, strict=True) if text != usual]
    if odd:
        raise InputError(
            f"{odd[0]} is not named like the other slices in {location}; give a quoted pattern for "
            "those of one image, or for separate images, name the files in it"
        )
    numbers = np.array([name[1::2] for name in words], object)
    steps = np.diff(numbers, axis=0)
    if (steps != 0).any(axis=0).sum() != 1:
        raise InputError(
            f"not just one number changes in the names from {files[0]} to {files[-1]}; give a "
            "quoted pattern for one channel and time point"
        )
    increments = steps.sum(axis=1)
    gaps = np.flatnonzero(increments != max(increments.min(), 1))
    if gaps.size:
        raise InputError(
            f"a slice is missing or repeated between {files[gaps[0]]} and {files[gaps[0] + 1]}"
        )
