"""From a drawing to a result, by way of the image's index unless it is a movie."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tiledseg.errors import DamagedIndexError, StaleIndexError
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.jobs.index_cache import default_location, state_of
from tiledseg.jobs.job import Job
from tiledseg.jobs.settings import resolved
from tiledseg.jobs.stages import index_for, repairing
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.json_types import Record
from tiledseg.options.groups import FOR_SOLVING, ExposureOptions, IndexOptions, Options
from tiledseg.progress import Progress
from tiledseg.results.result import Result

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Inputs:
    """The strokes as GeoJSON, if there are enough, and the options with the edits and regions."""

    strokes: Record | None
    options: Options


class Labeller:
    """Labels one image from its strokes. A still image's index lies in `folder`, unless named."""

    def __init__(self, image: Image, options: Options, folder: str) -> None:
        self._image = image
        self._indexing = resolved(options.only(IndexOptions), is_text=True)
        own_index = default_location(image, self._indexing, folder)
        self.index_location = storage.locate(options.index or own_index)
        self._may_rebuild = not options.index
        self._index: StoredIndex | None = None

    def prepare(self, progress: Progress) -> None:
        """Open or build the index, unless that is done."""
        if self._index is None:
            self._with_index(lambda index: index.id_pyramid(progress), progress)

    def distrust_index(self) -> None:
        """Have the next use repair the index, or say why it may not."""
        self._index = None

    def segment(self, inputs: Inputs, progress: Progress) -> Result | None:
        """Return the result, if there are enough strokes."""
        if inputs.strokes is None:
            return None
        options = inputs.options.only(*FOR_SOLVING, ExposureOptions, IndexOptions)
        if self._image.times:
            return Job.of(self._image, inputs.strokes, options, progress).run(progress)

        def work(index: StoredIndex) -> Result:
            index.id_pyramid(progress)
            job = Job.of(self._image, inputs.strokes, options, progress, index)
            return job.run(progress, index)

        if self._index is not None:
            with contextlib.suppress(StaleIndexError, DamagedIndexError):
                return work(self._index)
        return self._with_index(work, progress)

    def _with_index(self, work: Callable[[StoredIndex], Outcome], progress: Progress) -> Outcome:
        def build(overwrite: bool) -> StoredIndex:
            return index_for(
                self._image,
                self.index_location,
                self._indexing,
                progress,
                overwrite=overwrite,
                verify=False,
            )

        progress(state_of(self.index_location))
        self._index, outcome = repairing(build, work, progress, rebuild=self._may_rebuild)
        return outcome
