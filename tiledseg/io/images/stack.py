"""A folder or pattern of files as one image: the bands of a scene, or the slices of a volume."""

import collections
import dataclasses
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import zict

from tiledseg.errors import InputError
from tiledseg.io import geo, storage
from tiledseg.io.images.picture import Picture
from tiledseg.io.images.planes import Planes
from tiledseg.io.images.source import Source, resolve_axes
from tiledseg.io.no_data import differs_from

SUFFIXES = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".img", ".mrc", ".npy")

_OPEN_BYTES = 2**29  # Of pictures, which stay decoded while they are open.
_OPEN_FILES = 128


def members(location: str) -> list[str]:
    """Return a folder's images, or a pattern's files, with 10 after 9."""
    if storage.is_pattern(location):
        found = [path for path in storage.matches(location) if not path.endswith(storage.SIDECARS)]
    else:
        names = (name for name in storage.names_in(location) if not name.startswith("."))
        found = [f"{location}/{name}" for name in names if name.lower().endswith(SUFFIXES)]
    return sorted(found, key=_words)


def open_stack(location: str, open_file: Callable[[str], Source]) -> Source:
    """Stack files along channels if they are on a map, and otherwise along z."""
    if not (files := members(location)):
        raise InputError(f"{location} is not a zarr, and holds or matches no image file")
    if len(files) == 1:
        return dataclasses.replace(
            open_file(files[0]), parts=(files[0], *open_file(files[0]).parts)
        )
    opened, first = _OpenFiles(files, open_file), open_file(files[0])
    axes, is_colour = resolve_axes(first, None, files[0])
    parts, dtypes, depth, missing = [], [], len(first.levels), set()
    own_names = []
    for number, file in enumerate(files):
        _require_alike(first, files[0], source := opened[number], file)
        parts += [file, *source.parts]
        dtypes.append(source.levels[0].dtype)
        own_names.append("".join(source.channel_names[:1]))
        missing.add(str(source.nodata))
        pairs = zip(first.levels[:depth], source.levels, strict=False)
        depth = sum(a.shape == b.shape for a, b in pairs)
    sizes = zip(axes, first.levels[0].shape, strict=True)
    kept = [axis for axis, (letter, size) in enumerate(sizes) if size > 1 or letter in "yx"]
    inner = "".join(axes[axis] for axis in kept)
    is_scene = first.georeference is not None and inner == "yx"
    if not is_scene:
        _require_numbered(files, location)
    # Each band of a scene has gaps of its own, and perhaps its own value for them.
    masks_each = is_scene or len(missing) > 1

    def level(n: int) -> Planes:
        def read(at: tuple[int, ...], window: tuple[slice, ...]) -> np.ndarray:
            source, parts = opened[at[0]], dict(zip(kept, window, strict=True))
            key = tuple(parts.get(axis, slice(0, 1)) for axis in range(len(axes)))
            values = source.levels[n][key].reshape([part.stop - part.start for part in window])
            if masks_each and source.nodata is not None:
                return np.ma.masked_where(~differs_from(values, source.nodata), values)
            return values

        shape = (len(files), *(first.levels[n].shape[axis] for axis in kept))
        return Planes(shape, np.result_type(*dtypes), 1, read)

    letter = "c" if is_scene else "?" if first.georeference else "t" if "z" in inner else "z"
    is_whole = isinstance(first.levels[0], Picture)
    # Files of one channel each may be made the channels by `axes=`.
    names = first.channel_names if "c" in inner or len(set(own_names)) == 1 else own_names
    return dataclasses.replace(
        first,
        levels=[level(n) for n in range(depth)],
        axes=letter + inner,
        rgb=None if is_scene else (0, 1, 2) if is_colour and "c" in inner else first.rgb,
        channel_names=_band_names(files) if is_scene else names,
        timing=first.timing if "t" in inner else None,
        nodata=None if masks_each else first.nodata,
        parts=tuple(parts),
        block_shape=first.levels[0].shape[:2] if is_whole else first.block_shape,
        stored=None,
    )


class _OpenFiles:
    """The most recently read files. One that has changed is opened again."""

    def __init__(self, files: Sequence[str], open_file: Callable[[str], Source]) -> None:
        self._files, self._open, self._lock = files, open_file, threading.Lock()
        self._recent = zict.LRU[Any, Source](_OPEN_BYTES, {}, weight=self._weight)

    def __getitem__(self, number: int) -> Source:
        file = self._files[number]
        key = file, storage.is_remote(file) or storage.stamp(file)
        with self._lock:
            if (source := self._recent.get(key)) is None:
                source = self._recent[key] = self._open(file)
        return source

    @staticmethod
    def _weight(_: Any, source: Source) -> float:
        level = source.levels[0]
        decoded = np.prod(level.shape) * level.dtype.itemsize if isinstance(level, Picture) else 0
        return max(float(decoded), _OPEN_BYTES / _OPEN_FILES)


def _words(path: str) -> list[Any]:
    parts = re.split("([0-9]+)", path.casefold())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


def _band_names(files: Sequence[str]) -> list[str]:
    """Return what differs between the names, in whole words: B04 for ``scene_B04.tif``."""
    words = [re.split("[_.-]", storage.stem(file)) for file in files]
    shared = set(words[0]).intersection(*words)
    names = ["_".join(word for word in own if word not in shared) for own in words]
    return [f"B{name}" if name.isdigit() else name for name in names]  # A number is a position.


def _require_alike(first: Source, first_name: str, other: Source, name: str) -> None:
    shapes, places = (
        ([one.levels[0].shape for one in (other, first)]),
        (other.georeference, first.georeference),
    )
    problem = None
    if shapes[0] != shapes[1] or other.axes != first.axes:
        problem = f"has shape {shapes[0]}, but {first_name} has {shapes[1]}"
    elif places[0] and places[1]:
        systems = [one and one.crs and geo.parse_crs(one.crs) for one in places]
        slack = 1e-3 * min(first.spacing.values())
        if systems[0] != systems[1] or not np.allclose(
            places[0].transform, places[1].transform, 0, slack
        ):
            problem = f"lies on another map grid than {first_name}"
    elif any(places):
        problem = f"and {first_name} are not both on a map"
    elif other.levels[0].dtype != first.levels[0].dtype:
        problem = f"holds {other.levels[0].dtype}, but {first_name} holds {first.levels[0].dtype}"
    elif other.palette is not None and not np.array_equal(other.palette, first.palette):  # type: ignore[arg-type]
        problem = f"has another palette than {first_name}"
    if not problem and _are_reordered(first.channel_names, other.channel_names):
        problem = f"has its channels in another order than {first_name}"
    if problem:
        raise InputError(f"{name} {problem}; give a quoted pattern that leaves it out")


def _are_reordered(names: Sequence[str], others: Sequence[str]) -> bool:
    pairs = zip(names, others, strict=False)
    return any(name and name != other and name in others for name, other in pairs)


def _require_numbered(files: Sequence[str], location: str) -> None:
    """Refuse names that do not count up evenly, because a slice is then missing or foreign."""
    words = [_words(file) for file in files]
    usual = collections.Counter(tuple(one[::2]) for one in words).most_common(1)[0][0]
    if odd := [file for file, one in zip(files, words, strict=True) if tuple(one[::2]) != usual]:
        raise InputError(
            f"{odd[0]} is not named like the other slices in {location}; give a quoted pattern for "
            "those of one image, or for separate images, name the files in it"
        )
    steps = np.diff(np.array([one[1::2] for one in words], object), axis=0)
    if (steps != 0).any(axis=0).sum() != 1:
        raise InputError(
            f"not just one number changes in the names from {files[0]} to {files[-1]}; give a "
            "quoted pattern for one channel and time point"
        )
    if (gaps := np.flatnonzero(steps.sum(axis=1) != max(steps.sum(axis=1).min(), 1))).size:
        raise InputError(
            f"a slice is missing or repeated between {files[gaps[0]]} and {files[gaps[0] + 1]}"
        )
