"""The objects that a viewer shows. They are those of a count of everything, as an export's are."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.morphology.components import Components
from tiledseg.box import Box
from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError
from tiledseg.io.outputs.measures import UNGRADED
from tiledseg.io.outputs.object_table import Columns
from tiledseg.json_types import Record
from tiledseg.polygons import Polygons
from tiledseg.progress import Progress
from tiledseg.results.instances import Instances, objects_of
from tiledseg.results.result import Result
from tiledseg.viewer.tracing import outlines_of

_MOST_PIXELS = 2**23
_MOST_OBJECTS = 8000


@dataclass(frozen=True)
class Counted:
    """The objects of the labels as they are now; or else why there are none."""

    instances: Instances | None = None
    problem: str = ""

    @classmethod
    def of(cls, result: Result, keywords: Record, progress: Progress) -> "Counted":
        """Count with the keywords of `Result.instances`."""
        try:
            return cls(result.instances(progress=progress, **keywords))
        except (StaleIndexError, DamagedIndexError):
            raise
        except InputError as error:
            return cls(problem=str(error))

    @property
    def by_class(self) -> list[Record]:
        """Each class's objects in all frames, and how many of them are positive."""
        if self.instances is None:
            return []
        objects = objects_of(self.instances)
        describing = objects.files.describing
        frames = range(objects.files.ids.frames or 1)
        counts = np.sum([objects.census(frame, -1).counts for frame in frames], axis=0)
        return [
            {
                "name": entry.name,
                "count": sum(own),
                "positive": sum(own[1:UNGRADED]) if describing.positive else None,
            }
            for entry, own in zip(describing.classes, counts.tolist(), strict=True)
            if entry.counts_in_percentages
        ]

    def in_view(self, frame_number: int, box: Box) -> tuple[Columns, np.ndarray, Polygons] | None:
        """Return the rows of the objects in a plane, and each outline's row; None if too many."""
        if self.instances is None or box.size > _MOST_PIXELS:
            return None
        objects = objects_of(self.instances)
        parts = Components.of(objects.files.read_ids(frame_number, box))
        is_object = parts.values != 0
        if is_object.sum() > _MOST_OBJECTS:
            return None
        ids, rows = np.unique(parts.values[is_object], return_inverse=True)
        _, top, left = box.start
        return objects.rows_of(frame_number, ids), rows, outlines_of(parts, top, left)
