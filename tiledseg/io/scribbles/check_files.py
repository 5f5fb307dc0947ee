"""Reading check points with their answers, after any tool has saved them."""

import collections
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import shapely

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.check_points import CheckPoint
from tiledseg.io.scribbles import is_document
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.documents import read_annotations

_IN_A_FOLDER = (".geojson", ".json", ".gpkg", ".shp")


@dataclass(frozen=True)
class CheckFile:
    """The points of one file, or of a folder of them.

    Attributes
    ----------
    name : str
    points : list of CheckPoint
        In their order. Their answers are as they were typed.
    shapes : dict
        By the key of each answered point: its document, and where it lies there.
    files : list of str
    is_for_many : bool
        Whether it is given for several images, of which some may then have no points.
    """

    name: str
    points: list[CheckPoint]
    shapes: dict[tuple[int, int], tuple[Annotations, shapely.Geometry]]
    files: list[str]
    is_for_many: bool = False

    @property
    def location(self) -> str | None:
        """The file or the folder, if it was read from one."""
        return self.name if self.files else None

    def require_answers(self) -> None:
        """Refuse points of which none has been classified."""
        if not any(point.answer for point in self.points):
            raise InputError(
                f"no point in {self.name} has a class yet; classify them in the viewer or in "
                "QuPath, or fill in their field 'class'"
            )

    @classmethod
    def read(cls, given: object) -> "CheckFile":
        """Read a file, a folder or parsed GeoJSON, or refuse it."""
        if isinstance(given, CheckFile):
            return given
        name = storage.locate(given) if storage.is_path(given) else "the checks"
        files = _files_in(name) if storage.is_path(given) else []
        documents = []
        sources: Sequence[object] = files or [given]
        for source in sources:
            if not is_document(source):
                raise InputError(f"`checks=` must be the points that `sample=` wrote, not {name}")
            documents.append(read_annotations(source, may_be_unanswered=True))
        found = cls.of(documents, name, files)
        if not found.points:
            raise InputError(
                f"{name} has no point that `sample=` drew, or has lost their fields. Only those "
                "have known chances; score other points with tiledseg evaluate"
            )
        return found

    @classmethod
    def of(cls, documents: list[Annotations], name: str, files: list[str]) -> "CheckFile":
        """Collect the check points of some documents, which may hold other shapes too."""
        points: dict[tuple[int, int], CheckPoint] = {}
        shapes = {}
        for document in documents:
            by_feature = collections.defaultdict(list)
            for shape in document.shapes:
                by_feature[shape.feature].append(shape)
            # Without its shapes, or each point would send all of them to a worker.
            bare = dataclasses.replace(document, shapes=document.shapes[:1], check_points={})
            for feature, point in document.check_points.items():
                if parts := by_feature[feature]:
                    point = point.answered(parts[0].key.name)
                    place = shapely.union_all([part.geometry for part in parts])
                    shapes[point.key] = bare, place
                points[point.key] = _one_of(point, points.get(point.key), name)
        return cls(name, [points[key] for key in sorted(points)], shapes, files)


def _files_in(location: str) -> list[str]:
    """Return a file itself, or those in a folder that are named as checks; else all of them."""
    if not storage.is_plain_folder(location):
        return [location]
    names = [name for name in storage.names_in(location) if name.lower().endswith(_IN_A_FOLDER)]
    names = [name for name in names if not name.startswith(".")]
    chosen = [name for name in names if ".checks." in name] or names
    if not chosen:
        raise InputError(f"{location} holds no file of check points")
    return [storage.join(location, name) for name in chosen]


def _one_of(point: CheckPoint, twin: CheckPoint | None, name: str) -> CheckPoint:
    """Count a point once, though it was imported twice."""
    if twin is None or twin.answer in (None, point.answer):
        return point
    if point.answer is None:
        return twin
    raise InputError(
        f"{name} has check point {point.number} twice, as {twin.answer} and as {point.answer}; "
        "delete one"
    )
