"""One image being worked on. Slow work runs on threads, and reports through a queue of events."""

import contextlib
import queue
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from tiledseg.classes import LabelClass
from tiledseg.cohort.names import strokes_beside
from tiledseg.cohort.study import Study
from tiledseg.errors import (
    DamagedIndexError,
    InputError,
    StaleIndexError,
    TiledsegError,
    with_flags,
)
from tiledseg.grid import assumed_orientation
from tiledseg.io import storage
from tiledseg.io.image import Image, image_with
from tiledseg.io.outputs.base import ClassArea
from tiledseg.jobs.index_cache import default_location, options_of_index, state_of
from tiledseg.jobs.job import Job
from tiledseg.jobs.model_file import read_model
from tiledseg.jobs.settings import resolved
from tiledseg.jobs.stages import index_for, repairing
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.options.command import command
from tiledseg.options.groups import (
    FOR_APPLYING,
    FOR_SOLVING,
    ExposureOptions,
    ImageOptions,
    IndexOptions,
    Options,
)
from tiledseg.progress import Note, Progress, Step
from tiledseg.results.result import Result
from tiledseg.viewer.drawing import Drawing
from tiledseg.viewer.picture import image_pyramid
from tiledseg.viewer.refining import RefiningPyramid, Viewport
from tiledseg.viewer.sketch import Mark

Outcome = TypeVar("Outcome")

_TIME_TO_DRAW = 0.25  # Seconds for new labels to reach the screen, before refining takes the cores.


@dataclass(frozen=True)
class Picture:
    """The image's pyramid is ready, as `image_pyramid` returns it."""

    levels: list[Any]


@dataclass(frozen=True)
class Shown:
    """A pyramid to show in place of the last one; it has no levels if there is no result."""

    quantity: str
    levels: list[Any]
    classes: Sequence[LabelClass] = ()


@dataclass(frozen=True)
class Refined:
    """More of what is shown has become exact."""


@dataclass(frozen=True)
class Figures:
    """By class name: the estimated share of the image, and the score on held-out strokes."""

    shares: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Place:
    """A pixel ``([time,] [z,] y, x)`` that is worth a stroke."""

    position: np.ndarray


@dataclass(frozen=True)
class Exported:
    """An export has finished, with these exact areas."""

    areas: list[ClassArea]


Event = Step | Note | Picture | Shown | Refined | Figures | Place | Exported | Study


@dataclass(frozen=True)
class _Inputs:
    """The strokes as GeoJSON, if there are enough, and the options with the edits and regions."""

    strokes: dict[str, Any] | None
    options: Options


class _CancelledError(Exception):
    """The work was cancelled, or something newer has made it pointless."""


class Session:
    """An image with its drawing, and either its index or a model.

    Attributes
    ----------
    events : queue of Event
    options : Options
        As the user gave them. The mode and the clean-up may be changed before a `solve`.
    viewport : Viewport or None
    is_stopped : bool
        Whether work was cancelled or failed, so that `start` has something to do.
    """

    def __init__(
        self,
        image: storage.PathLike,
        scribbles: storage.PathLike | None = None,
        options: Options | None = None,
        model: storage.PathLike | None = None,
    ) -> None:
        options = options or Options()
        # An index from elsewhere knows how its image was read.
        if known := options.index and options_of_index(storage.locate(options.index)):
            reading = options.part(ImageOptions).given() or known.part(ImageOptions).given()
            options = options.updated(**reading, delta=options.delta or known.delta)
        self.options = options
        self.model_location = storage.locate(model) if model else None
        self._model = read_model(model, features=options.features) if model else None
        self.image = self._open_image(image)
        if shown := assumed_orientation(self.image.grid):  # Strokes are drawn on what is shown.
            self.options = options.updated(orientation=shown)
            self.image = self._open_image(image)
        if options.adapt and self.uses_index:
            raise InputError("`adapt=` is for a model or a movie; one image has one exposure")
        location = storage.locate(scribbles or strokes_beside(self.image.name))
        self.drawing = Drawing(location, self.image)
        strokes = self.drawing.sketches["strokes"]
        for entry in self._model.classes if self._model else ():
            strokes.contents = strokes.contents.with_name(entry.name, entry.colour)
        self._indexing = resolved(options.only(IndexOptions), is_text=True)
        own_index = default_location(self.image, self._indexing, storage.split(location)[0])
        self._location = storage.locate(options.index or own_index)
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.viewport: Viewport | None = None
        self.is_stopped = self._has_picture = False
        self._quantity: tuple[str, str | None] = "labels", None
        self._index: StoredIndex | None = None
        self._result: Result | None = None
        self._pyramid: RefiningPyramid | None = None
        self._pools = {name: ThreadPoolExecutor(1) for name in ("solve", "refine", "export")}
        self._pending: dict[str, list[Future]] = {name: [] for name in self._pools}
        self._turns = dict.fromkeys(("cancel", "solve", "show", "refine"), 0)
        self._places_visited = 0

    @property
    def has_result(self) -> bool:
        """Whether there are labels to review and export."""
        return self._result is not None

    @property
    def classes(self) -> Sequence[LabelClass]:
        """Those of the labels."""
        return self._result.classes if self._result else ()

    @property
    def uses_index(self) -> bool:
        """Whether labels come from an index, as those of a model and of a movie do not."""
        return not (self._model or self.image.times)

    def is_running(self, *pools: str) -> bool:
        """Return whether anything waits or runs in the pools of these names, or in any."""
        return not all(
            future.done() for pool in pools or self._pools for future in self._pending[pool]
        )

    def reopened(
        self, options: Options | None = None, scribbles: str | None = None, model: str | None = None
    ) -> "Session":
        """Return a session with other arguments. A new file of strokes starts as a copy."""
        strokes = self.drawing.sketches["strokes"]
        if scribbles and not storage.exists(scribbles):
            Drawing(scribbles, self.image)  # For its refusals.
            storage.write_record(scribbles, strokes.document())
        options = (options or self.options).updated(mode=None)
        image = self.image.name
        return Session(image, scribbles or strokes.location, options, model or self.model_location)

    def start(self) -> None:
        """Prepare the picture, open or build the index, and solve. After `cancel`, it resumes."""
        self.is_stopped = False
        self._submit("solve", self._prepare)
        self.solve()

    def cancel(self) -> None:
        """Stop all work at its next tile."""
        self._turns["cancel"] += 1

    def close(self) -> None:
        """Cancel, and let the threads end."""
        self.cancel()
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    def solve(self) -> None:
        """Show the result of the drawing and the options as they are now, in place of any other."""
        self._turns["refine"] += 1
        inputs = self._inputs()
        self._submit("solve", lambda progress: self._solve(inputs, progress), "solve")

    def show(self, quantity: str, name: str | None = None) -> None:
        """Show the labels, another quantity, or the probabilities of the class of that name."""
        self._quantity = quantity, name
        self._submit("solve", self._show, "show")

    def look_at(self, viewport: Viewport) -> None:
        """Make what is on the screen exact."""
        if viewport != self.viewport:
            self.viewport = viewport
            self._refine()

    def next_place(self) -> None:
        """Report the next place worth a stroke."""
        self._submit("solve", self._next_place)

    def export(self, outputs: dict[str, Any]) -> None:
        """Write the result as it is now. `outputs` has ``output``, and other keywords of `save`."""
        inputs, keywords = self._inputs(), dict(outputs)
        paths = keywords.pop("output")

        def write(progress: Progress) -> None:
            if (
                result := self._pools["solve"].submit(self._segment, inputs, progress).result()
            ) is None:
                raise InputError("draw strokes of at least two classes first")
            self.events.put(Exported(result.save(*paths, progress=progress, **keywords)))
            names = [storage.split(path)[1] for path in (*paths, *keywords.get("instances", ()))]
            progress(Note(f"Wrote {', '.join(names)}"))

        self._submit("export", write)

    def retrain(self, study: Study) -> None:
        """Train a study's model again, label its images, and report the study as it then is."""
        self._submit("export", lambda progress: self.events.put(study.retrain(progress)))

    def command(self, outputs: dict[str, Any]) -> str:
        """Return the shell command that writes what `export` does."""
        sketches, image = self.drawing.sketches, self.image.name
        files = {
            k: one.location for k, one in sketches.items() if one.contents.marks and k != "strokes"
        }
        options = self.options.updated(**files).given()
        if self.model_location:
            return command(["segment", image, self.model_location], options | outputs)
        options["index"] = self._location if self.uses_index else None
        return command(["segment", image, sketches["strokes"].location], options | outputs)

    def _open_image(self, image: storage.PathLike) -> Image:
        if self._model:
            return self._model.open(image, self.options).image
        return image_with(image, self.options)

    def _inputs(self) -> _Inputs:
        """Return the drawing and the options as they are now, since both may change."""
        documents = {}
        for kind, sketch in self.drawing.sketches.items():
            marks = [
                mark for mark in sketch.contents.marks if kind == "regions" or self._shows(mark)
            ]
            if len({mark.name for mark in marks}) >= (2 if kind == "strokes" else 1):
                documents[kind] = sketch.document()
        drawn = {kind: documents[kind] for kind in documents.keys() - {"strokes"}}
        return _Inputs(documents.get("strokes"), self.options.updated(**drawn))

    def _shows(self, mark: Mark) -> bool:
        return bool(self.image.times) or mark.on_all_frames or mark.plane[0] == self.image.time

    def _submit(self, pool: str, work: Callable[[Any], None], turn: str | None = None) -> None:
        """Run some work. Later work of the same `turn` supersedes it."""
        if turn:
            self._turns[turn] += 1
        turns = {name: self._turns[name] for name in ("cancel", turn) if name}

        def progress(event: Any) -> None:
            if not turns.items() <= self._turns.items():
                raise _CancelledError
            if event is not None:
                self.events.put(event)

        def run() -> None:
            try:
                progress(None)
                work(progress)
            except _CancelledError:
                if turns["cancel"] != self._turns["cancel"]:
                    self.is_stopped = True
                    self.events.put(Note("Cancelled. Finished tiles are kept for next time."))
            except (TiledsegError, OSError) as error:
                self.is_stopped |= pool != "export"
                if isinstance(error, StaleIndexError | DamagedIndexError):
                    self._index = None  # The next solve repairs it, or says why it may not.
                self.events.put(Note(f"Error: {with_flags(error)}"))
            except Exception as error:  # On a thread it would otherwise vanish.
                self.events.put(Note(f"Unexpected error: {error!r}"))

        waiting = [future for future in self._pending[pool] if not future.done()]
        with contextlib.suppress(RuntimeError):  # The session has been closed.
            self._pending[pool] = [*waiting, self._pools[pool].submit(run)]

    def _prepare(self, progress: Progress) -> None:
        if not self._has_picture:
            self.events.put(Picture(image_pyramid(self.image, progress)))
            self._has_picture = True
        if self._index is None and self.uses_index:
            self._with_index(lambda index: index.id_pyramid(progress), progress)

    def _with_index(self, work: Callable[[StoredIndex], Outcome], progress: Progress) -> Outcome:
        def build(overwrite: bool) -> StoredIndex:
            return index_for(
                self.image,
                self._location,
                self._indexing,
                progress,
                overwrite=overwrite,
                verify=False,
            )

        progress(state_of(self._location))
        self._index, outcome = repairing(build, work, progress, rebuild=not self.options.index)
        return outcome

    def _segment(self, inputs: _Inputs, progress: Progress) -> Result | None:
        if self._model:
            options = inputs.options.only(*FOR_APPLYING)
            return Job.of(self.image.name, self._model, options, progress).run(progress)
        if inputs.strokes is None:
            return None
        options = inputs.options.only(*FOR_SOLVING, ExposureOptions, IndexOptions)
        if not self.uses_index:
            return Job.of(self.image, inputs.strokes, options, progress).run(progress)

        def work(index: StoredIndex) -> Result:
            index.id_pyramid(progress)
            return Job.of(self.image, inputs.strokes, options, progress, index).run(progress, index)

        if self._index is not None:
            with contextlib.suppress(StaleIndexError, DamagedIndexError):
                return work(self._index)
        return self._with_index(work, progress)

    def _solve(self, inputs: _Inputs, progress: Any) -> None:
        self._result = result = self._segment(inputs, progress)
        self._places_visited, self.is_stopped = 0, self.is_stopped and result is None
        self._show(progress)
        if result is None:
            progress(Figures())
            return progress(
                None if self.is_stopped else Note("Draw strokes of at least two classes.")
            )
        pixels = (self.uses_index and result.estimated_pixels()) or {}
        counted = {
            c.name: pixels[c.name] for c in result.classes if pixels and c.counts_in_percentages
        }
        progress(
            Figures(
                {n: count / max(sum(counted.values()), 1) for n, count in counted.items()},
                result.held_out,
            )
        )
        progress(
            Note("These are the model's labels." if self._model else "The labels are up to date.")
        )

    def _show(self, progress: Any) -> None:
        (quantity, name), result, self._pyramid = self._quantity, self._result, None
        names = [entry.name for entry in result.classes] if result else []
        if result is None or (name is not None and name not in names):
            return progress(Shown(quantity, []))
        pyramid = RefiningPyramid(result, quantity, None if name is None else names.index(name))
        if (view := self.viewport) and pyramid.is_quick(view):
            pyramid.refine(view, progress, lambda: None)
        progress(Shown(quantity, pyramid.levels, result.classes))
        self._pyramid = pyramid
        self._refine(is_new=True)

    def _refine(self, is_new: bool = False) -> None:
        def refine(progress: Any) -> None:
            time.sleep(_TIME_TO_DRAW * is_new)
            progress(None)
            if (pyramid := self._pyramid) and (view := self.viewport):
                pyramid.refine(view, progress, lambda: progress(Refined()))

        self._submit("refine", refine, "refine")

    def _next_place(self, progress: Any) -> None:
        if self._result is None or not len(places := self._result.places):
            return progress(Note("No place stands out as unfamiliar or doubtful."))
        number, self._places_visited = self._places_visited % len(places), self._places_visited + 1
        progress(Place(places[number]))
        progress(Note(f"Place {number + 1} of {len(places)} that are most worth a stroke."))
