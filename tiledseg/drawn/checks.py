"""The answered check points of one image, once it is certain that they are of that image."""

import collections
import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from tiledseg.box import Box, Tiling, triple
from tiledseg.classes import LabelClass, class_like, plain_spelling
from tiledseg.drawn.regions import Regions
from tiledseg.errors import InputError
from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.check_points import CANNOT_TELL, CheckPoint, short_hash
from tiledseg.io.hashing import digest
from tiledseg.io.image import Image, reopened
from tiledseg.io.scribbles.base import Canvas
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.io.scribbles.placement import Placement
from tiledseg.progress import Note

_READ_TOGETHER = (1, 256, 256)
_MOST_COMPARED = 64  # Points whose pixels are read to tell the image.
_MOST_UNLIKE = 0.1
_FARTHEST_MOVE = 1.0  # Pixels. Tools round coordinates.


class Answer(NamedTuple):
    """A point, its true class's name, and the pixels that it stands for."""

    point: CheckPoint
    name: str
    weight: float


@dataclass(frozen=True)
class Checks:
    """What a file of check points says of one image.

    Attributes
    ----------
    name : str
    points : list of CheckPoint
        Answered or not.
    answers : list of Answer
    moved : int
        Answered points that are left out, because they no longer lie where they were drawn.
    files : list of str
    """

    name: str
    points: list[CheckPoint]
    answers: list[Answer]
    moved: int
    files: list[str]

    @classmethod
    def of(
        cls,
        file: CheckFile,
        image: Image,
        classes: Sequence[LabelClass],
        pinned: Collection[str] = (),
    ) -> "Checks":
        """Take an image's points, or refuse them.

        An answer may name a class that the map lacks if that is `pinned`, or ends in ``*``.
        """
        points = _points_of(file, image)
        if points:
            require_grid(points, image.grid, file.name)
            _require_same_pixels(points, image, file.name)
        answered = list(filter(is_answered, points))
        in_place = [point for point in answered if _is_in_place(point, file, image.grid)]
        if len(in_place) < len(answered) / 2:
            raise InputError(
                f"most points in {file.name} have moved from where they were drawn; if it was "
                "reprojected, export it with its coordinate system"
            )
        _require_same_values(file, classes)
        weights = weights_of(file.points)
        answers = [
            Answer(point, _class_of(point, classes, pinned, file.name), weights[point.stratum])
            for point in in_place
        ]
        return cls(file.name, points, answers, len(answered) - len(in_place), file.files)

    @property
    def content_hash(self) -> str:
        """A hash of all that an estimate takes from them."""
        return digest([(vars(one.point), one.name, one.weight) for one in self.answers])

    def notes(self) -> Iterator[Note]:
        """Say which answers cannot be used."""
        if self.moved:
            text = f"Check points that have been moved, and are left out: {self.moved}."
            yield Note(text, is_warning=True)

    def require_within(self, regions: Regions | None) -> None:
        """Refuse regions that may reach beyond those of the draw, where no point could fall."""
        if {point.regions for point in self.points} - {0, regions_hash(regions)}:
            raise InputError(
                f"{self.name} was drawn within regions; give the same `regions=`, or draw new "
                "points with `sample=`"
            )


def is_answered(point: CheckPoint) -> bool:
    """Return whether a point has been given a class."""
    return point.answer is not None and plain_spelling(point.answer) != plain_spelling(CANNOT_TELL)


def weights_of(points: Sequence[CheckPoint]) -> dict[tuple[int, int, int], float]:
    """Return, by stratum, the pixels that each of its answered points stands for.

    That is the inverse of its chance. It also stands in for the unanswered among `points`, which
    may be those of only one of the sample's images.
    """
    answered = list(filter(is_answered, points))
    present = collections.Counter(point.stratum for point in points)
    counts = collections.Counter(point.stratum for point in answered)
    return {
        point.stratum: point.stratum_pixels
        / point.drawn
        * present[point.stratum]
        / counts[point.stratum]
        for point in answered
    }


def image_hash(name: str, series: int | None = None) -> int:
    """Return what tells an image from the others of a cohort, wherever they are moved."""
    return short_hash(storage.stem(name), series or 0)


def grid_hash(grid: Grid) -> int:
    """Return what tells one working grid of an image from another."""
    return short_hash(grid.shape, grid.corner, grid.whole_shape)


def region_hashes(regions: Regions | None) -> list[int]:
    """Return what tells each region from others, though a tool has saved it again."""
    if regions is None:
        return []
    return [short_hash(*named) for named in zip(regions.names, regions.marks, strict=True)]


def regions_hash(regions: Regions | None) -> int:
    """Return the hash of all regions together, or 0 for the whole image."""
    return short_hash(sorted(region_hashes(regions))) if regions else 0


def tones_at(image: Image, places: Sequence[Sequence[int]]) -> np.ndarray:
    """Return ``(channels, n)`` values at some ``(time, z, y, x)``."""
    cells = Tiling(image.grid.shape, _READ_TOGETHER)
    by_cell = collections.defaultdict(list)
    for number, (time, *pixel) in enumerate(places):
        by_cell[time, cells.number(pixel)].append(number)
    tones = np.empty((len(image.channels), len(places)))
    for (time, _), numbers in by_cell.items():
        pixels = np.array([places[number][1:] for number in numbers])
        box = Box(triple(pixels.min(axis=0)), triple(pixels.max(axis=0) + 1))
        block = image.at_time(time).read(box)
        tones[:, numbers] = block.pixels[:, *(pixels - box.start).T]
    return np.nan_to_num(tones)


def require_grid(points: Sequence[CheckPoint], grid: Grid, name: str) -> None:
    """Refuse points that were drawn on other pixels than a grid's."""
    is_inside = all(np.less(point.pixel, grid.shape).all() for point in points)
    if not is_inside or {point.grid for point in points} != {grid_hash(grid)}:
        raise InputError(
            f"{name} was drawn on another image, or with another `level=`, `mpp=` or `region=`"
        )


def _points_of(file: CheckFile, image: Image) -> list[CheckPoint]:
    own = image_hash(image.name, image.options.series)
    points = [point for point in file.points if point.image == own]
    if not (points or file.is_for_many):
        if len({point.image for point in file.points}) > 1:
            raise InputError(f"{file.name} has the points of several images, but not {image.name}")
        points = file.points  # The image may have been renamed. Its pixels will tell.
    if len({point.sample for point in points}) > 1:
        raise InputError(f"{file.name} holds two samples of {image.name}; give one of them")
    return points


def _require_same_pixels(points: Sequence[CheckPoint], image: Image, name: str) -> None:
    refusal = InputError(
        f"{name} was drawn on another image: the pixels under its points are not those of "
        f"{image.name}"
    )
    points = points[:_MOST_COMPARED]
    channel = points[0].channel
    if max(point.time for point in points) >= image.frame_count:
        raise refusal
    if channel not in image.channels:
        if channel >= max(len(image.channel_names), Canvas.of(image).size("c")):
            raise refusal
        image = reopened(image, image.options.updated(channels=[channel]))
    places = [(point.time, *point.pixel) for point in points]
    tones = tones_at(image, places)[image.channels.index(channel)]
    # Two JPEG decoders may differ by a step. Tools round the stored number.
    step = 1 if image.dtype == np.uint8 else 0
    is_same = np.isclose([point.tone for point in points], tones, rtol=1e-4, atol=step + 1e-12)
    if np.mean(~is_same) > _MOST_UNLIKE:
        raise refusal


def _require_same_values(file: CheckFile, classes: Sequence[LabelClass]) -> None:
    """Refuse answers by value if a class has got another, as it may when one is added."""
    by_value = {str(entry.value) for entry in classes} - {entry.name for entry in classes}
    if not any(point.answer in by_value for point in file.points):
        return
    valued = {point.mapped: point.valued for point in file.points}
    for entry in classes:
        now = short_hash(entry.name, entry.value)
        if valued.get(short_hash(entry.name), now) != now:
            raise InputError(
                f"{file.name} answers by value, but {entry.name} had another value when it was "
                "drawn; give the classes their old values with `classes=`, or answer by name"
            )


def _is_in_place(point: CheckPoint, file: CheckFile, grid: Grid) -> bool:
    if point.key not in file.shapes:  # The viewer's own answers have not been through any tool.
        return True
    document, shape = file.shapes[point.key]
    # Its coordinates are the stored pixels', however other programs may turn the image.
    stored = dataclasses.replace(grid, orientation=grid.orientation or "stored")
    places = Placement.of(document, stored).to_grid(shapely.get_coordinates(shape))
    return bool(np.abs(places - (point.x + 0.5, point.y + 0.5)).max() <= _FARTHEST_MOVE)


def _class_of(
    point: CheckPoint, classes: Sequence[LabelClass], pinned: Collection[str], name: str
) -> str:
    answer = str(point.answer)
    if entry := class_like(answer, classes) or class_like(f"{answer}*", classes):
        return entry.name
    if answer in pinned or answer.endswith("*"):
        return answer
    raise InputError(
        f"check point {point.number} in {name} has the class {answer!r}, and the result has only "
        f"{', '.join(entry.name for entry in classes[:12])}. Correct it, or answer "
        f"{CANNOT_TELL!r}. If the map lacks that class, draw strokes of it, or end its name in *"
    )
