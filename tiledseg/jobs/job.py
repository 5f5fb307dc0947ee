"""The inputs of `segment`, all read and checked before any slow work begins."""

from dataclasses import dataclass
from typing import Any

from tiledseg.classify.exposure import Adapt, check_adapt
from tiledseg.drawn.frames import join_classes, strokes_by_time
from tiledseg.drawn.strokes import Strokes, strokes_on
from tiledseg.errors import InputError
from tiledseg.io.image import Image, open_image
from tiledseg.io.scribbles import check_options
from tiledseg.io.scribbles.base import ScribbleOptions
from tiledseg.jobs.index import Index, Mode, Solver, check_method
from tiledseg.jobs.movie import segment_movie
from tiledseg.label.finishing import Finishing, take_result_options
from tiledseg.label.objects import require_objects_fit
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.progress import Progress
from tiledseg.results.result import Result


def split_options(options: Any) -> tuple[Any, Any]:
    """Return the image's options and the scribbles'."""
    for_scribbles = {k: v for k, v in options.items() if k in ScribbleOptions.__annotations__}
    return {k: v for k, v in options.items() if k not in for_scribbles}, for_scribbles


@dataclass(frozen=True)
class Task:
    """An image, its strokes by time point, and what is to be done with them.

    `join_bytes` is the memory that objects mode needs for its largest join.
    """

    image: Image
    strokes: dict[int, Strokes]
    finishing: Finishing
    mode: Mode
    solver: Solver
    inputs: list[str]
    join_bytes: int = 0
    adapt: Adapt = "auto"

    @classmethod
    def of(
        cls,
        image: Any,
        scribbles: Any,
        mode: Mode,
        solver: Solver,
        options: Any,
        progress: Progress,
    ) -> "Task":
        """Read everything, or refuse it. `options` are those of `segment`."""
        check_method(mode, solver)
        given = take_result_options(options := dict(options))
        check_adapt(adapt := options.pop("adapt", None))
        for_image, reading = split_options(options)
        opened = open_image(image, **for_image)
        if adapt and not opened.times:
            raise InputError("`adapt=` is for a model or a movie; one image has one exposure")
        check_options(reading, scribbles, edits=given.get("edits"))
        chunked, join_bytes = ChunkedImage.of(opened), 0
        if opened.times is None:
            strokes = {opened.time: strokes_on(scribbles, chunked, reading, progress, 2)}
            if mode == "objects":
                join_bytes = require_objects_fit(chunked, strokes[opened.time], solver)
        elif mode == "objects":
            raise InputError(
                "objects mode labels one frame from its own strokes; choose one `time=`"
            )
        else:
            strokes = strokes_by_time(scribbles, opened, reading, progress)
            classes = join_classes(list(strokes.values()), reading.get("classes") or {})
            strokes = {time: one.among(classes) for time, one in strokes.items()}
        first = next(iter(strokes.values()))
        finishing = Finishing(first.classes).updated(given, opened, reading, progress)
        inputs = [*opened.files, *filter(None, [first.location]), *finishing.files]
        return cls(opened, strokes, finishing, mode, solver, inputs, join_bytes, adapt or "auto")

    @property
    def indexed_regions(self) -> Any:
        """The regions that are enough to index. An object may be connected through any pixel."""
        return self.finishing.regions if self.mode == "classes" else None

    def on_index(self, index: Index, tile: int | None, progress: Progress) -> Result:
        """Solve for an image of one time point."""
        strokes = self.strokes[self.image.time]
        return index.solve(strokes, self.finishing, self.mode, self.solver, tile, progress)

    def on_movie(self, index: Any, progress: Progress, **settings: Any) -> Result:
        """Solve for a movie. `settings` are `build_index`'s delta, stride, features and tile."""
        if index is not None:
            raise InputError("a movie is labelled without an index; leave out `index=`")
        frames = segment_movie(
            self.image, self.strokes, self.solver, self.adapt, Executor(progress), **settings
        )
        return Result(self.image, frames, self.inputs, settings["tile"], None, self.finishing)
