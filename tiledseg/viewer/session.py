"""One image being worked on. Slow work runs on threads, and reports through a queue of events."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tiledseg.classes import LabelClass
from tiledseg.cohort.names import beside_strokes, strokes_beside
from tiledseg.cohort.study import Round, Study
from tiledseg.errors import (
    DamagedIndexError,
    InputError,
    StaleIndexError,
)
from tiledseg.grid import assumed_orientation
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.image import Image, image_with
from tiledseg.jobs.index_cache import default_location, options_of_index, state_of
from tiledseg.jobs.job import Job
from tiledseg.jobs.model_file import read_model
from tiledseg.jobs.settings import resolved
from tiledseg.jobs.stages import index_for, repairing
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.options.command import command
from tiledseg.options.groups import (
    FOR_APPLYING,
    FOR_SOLVING,
    ExposureOptions,
    ImageOptions,
    IndexOptions,
    Options,
)
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note, Progress, silent
from tiledseg.results.result import Result, labelled_image
from tiledseg.viewer.checking import SAMPLE_SIZE, Checking
from tiledseg.viewer.counting import Counted
from tiledseg.viewer.drawing import Drawing, Kind
from tiledseg.viewer.events import Exported, Figures, Judged, Picture, Place, Refined, Shown, Solved
from tiledseg.viewer.picture import ImagePyramid
from tiledseg.viewer.preview import Preview
from tiledseg.viewer.refining import RefiningPyramid, Viewport
from tiledseg.viewer.sketch import Mark
from tiledseg.viewer.work import Report, Work

Outcome = TypeVar("Outcome")

_FINISHING: tuple[Kind, ...] = ("edits", "regions")
_TIME_TO_DRAW = 0.25  # Seconds for new labels to reach the screen, before refining takes the cores.


@dataclass(frozen=True)
class _Inputs:
    """The strokes as GeoJSON, if there are enough, and the options with the edits and regions."""

    strokes: Record | None
    options: Options


class Session:
    """An image with its drawing, and either its index or a model.

    Attributes
    ----------
    events : queue of Event
    options : Options
        As the user gave them. The mode and the clean-up may be changed before a `solve`.
    viewport : Viewport or None
    picture : ImagePyramid
    checking : Checking or None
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
        self.checking: Checking | None = Checking(beside_strokes(location, "checks"))
        self._uses_checks = False
        if self._model:
            self.drawing.offer({entry.name: entry.colour for entry in self._model.classes})
        self._indexing = resolved(options.only(IndexOptions), is_text=True)
        own_index = default_location(self.image, self._indexing, storage.split(location)[0])
        self._location = storage.locate(options.index or own_index)
        self.picture = ImagePyramid(self.image)
        self.viewport: Viewport | None = None
        self._work = Work()
        self.events = self._work.events
        self._has_picture = False
        self._preview: Preview | None = None
        self._quantity: tuple[str, str | None] = "labels", None
        self._index: StoredIndex | None = None
        self._result: Result | None = None
        self._pyramid: RefiningPyramid | None = None
        self._places_visited = 0

    @property
    def has_result(self) -> bool:
        """Whether there are labels to review and export."""
        return self._result is not None

    @property
    def classes(self) -> Sequence[LabelClass]:
        """Those of the labels, which a model knows before there are any."""
        source = self._result or self._model
        return source.classes if source else ()

    @property
    def uses_index(self) -> bool:
        """Whether labels come from an index, as those of a model and of a movie do not."""
        return not (self._model or self.image.times)

    @property
    def is_stopped(self) -> bool:
        """Whether work was cancelled or failed, so that `start` has something to do."""
        return self._work.is_stopped

    def is_running(self, *lanes: str) -> bool:
        """Return whether anything waits or runs in the `Work` lanes of these names, or in any."""
        return self._work.is_running(*lanes)

    @classmethod
    def reviewing(
        cls, study: Study, image: str, next_round: Callable[[], Round] | None = None
    ) -> "Session":
        """Return one of a cohort's images with the model's labels.

        With `next_round`, new strokes on it show instead what that round of training would give.
        """
        options = Options.among(study.options).only(*FOR_APPLYING)
        options = options.updated(regions=None, edits=None, checks=None)
        session = cls(image, options=options, model=study.model)
        session._model = study.calibrated_model()
        session.checking = None  # Its points are the whole study's.
        session.drawing.sketches["strokes"].class_field = study.class_field
        session._preview = Preview(study, next_round) if next_round else None
        return session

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
        self._work.is_stopped = False
        self._submit("solve", self._prepare)
        self.solve()

    def cancel(self) -> None:
        """Stop all work at its next tile."""
        self._work.supersede("cancel")

    def close(self) -> None:
        """Cancel, and let the threads end."""
        self._work.close()

    def solve(self) -> None:
        """Show the result of the drawing and the options as they are now, in place of any other."""
        self._work.supersede("refine")
        inputs = self._inputs()
        self._submit("solve", lambda progress: self._solve(inputs, progress), "solve")

    def solved(self) -> Result:
        """Wait for the result of the drawing as it is now, or raise what is wrong with that."""
        return self._checked_result(self._inputs(), silent)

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

    def export(self, outputs: Record) -> None:
        """Write the result as it is now. `outputs` has ``output``, and other keywords of `save`."""
        inputs = self._inputs()
        keywords = dict(outputs)
        paths = keywords.pop("output")
        for path in paths:
            refuse_overlap(path, [sketch.location for sketch in self.drawing.sketches.values()])

        def write(progress: Progress) -> None:
            result = self._checked_result(inputs, progress)
            written = [*paths, *keywords.get("instances", ())]
            self.events.put(Exported(result.save(*paths, progress=progress, **keywords), written))
            names = [storage.split(path)[1] for path in written]
            progress(Note(f"Wrote {', '.join(names)}"))

        self._submit("export", write)

    def sample(self) -> None:
        """Draw new check points for the labels as they are now, and keep any old ones aside."""
        inputs = self._inputs()

        def draw(progress: Progress) -> None:
            assert self.checking
            result = self._awaited(inputs, progress)
            self.checking.begin(result.sample(SAMPLE_SIZE, progress=progress))
            self.events.put(Judged())

        self._submit("export", draw)

    def count(self, keywords: Callable[[Sequence[LabelClass]], Record] | None) -> None:
        """Report the next labels' objects. `keywords` gives those of `Result.instances`."""

        def work(progress: Report) -> None:
            progress(Counted())
            result = self._work.wait_for("solve", lambda: self._result)
            if keywords and result:
                progress(Counted.of(result, keywords(result.classes), progress))

        self._submit("count", work, "count")

    def retrain(self, study: Study) -> None:
        """Train a study's model again, label its images, and report the study as it then is."""
        self._submit("export", lambda progress: self.events.put(study.next_round().run(progress)))

    def command(self, outputs: Record) -> str:
        """Return the shell command that writes what `export` does."""
        sketches, image = self.drawing.sketches, self.image.name
        files: dict[str, str] = {
            k: sketches[k].location for k in _FINISHING if sketches[k].contents.marks
        }
        if self.checking and self._uses_checks:
            files["checks"] = self.checking.location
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
            needed = 2 if kind == "strokes" and not self._model else 1
            if len({mark.name for mark in marks}) >= needed:
                documents[kind] = sketch.document()
        drawn = {kind: documents[kind] for kind in _FINISHING if kind in documents}
        return _Inputs(documents.get("strokes"), self.options.updated(**drawn))

    def _shows(self, mark: Mark) -> bool:
        return bool(self.image.times) or mark.on_all_frames or mark.plane[0] == self.image.time

    def _prepare(self, progress: Report) -> None:
        if not self._has_picture:
            self.picture.prepare(progress)
            self.events.put(Picture())
            self._has_picture = True
        if self._index is None and self.uses_index:
            self._with_index(lambda index: index.id_pyramid(progress), progress)

    def _submit(self, lane: str, work: Callable[[Report], None], turn: str | None = None) -> None:
        def run(progress: Report) -> None:
            try:
                work(progress)
            except (StaleIndexError, DamagedIndexError):
                self._index = None  # The next solve repairs it, or says why it may not.
                raise

        self._work.submit(lane, run, turn)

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
            return self._applied(self._model, inputs, progress)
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

    def _awaited(self, inputs: _Inputs, progress: Progress) -> Result:
        result = self._work.wait_for("solve", lambda: self._segment(inputs, progress))
        if result is None:
            raise InputError("draw strokes of at least two classes first")
        return result

    def _checked_result(self, inputs: _Inputs, progress: Progress) -> Result:
        result, _ = self._with_checks(self._awaited(inputs, progress), progress)
        return result

    def _applied(self, model: TrainedModel, inputs: _Inputs, progress: Progress) -> Result:
        options = inputs.options.only(*FOR_APPLYING)
        return Job.of(self.image.name, model, options, progress).run(progress)

    def _solve(self, inputs: _Inputs, progress: Report) -> None:
        pair = [self.image.name, self.drawing.sketches["strokes"].location]
        preview = self._preview if inputs.strokes else None
        result: Result | None
        if preview and self._model and preview.is_needed(pair):
            quick = preview.quickly(self._model, pair, progress)
            self._result = self._applied(quick, inputs, progress)
            self._show(progress)
            result = self._applied(preview.exactly(progress), inputs, progress)
        else:
            preview = None
            result = self._segment(inputs, progress)
        problem = ""
        if result:
            result, problem = self._with_checks(result, progress)
        self._result = result
        self._places_visited = 0
        self._work.is_stopped &= result is None
        self._show(progress)
        if result is None:
            progress(Figures())
            if not self.is_stopped:
                progress(Solved("Draw strokes of at least two classes."))
            return
        progress(Figures(self._shares(result), result.held_out))
        findings = labelled_image(result).findings(Executor()) if self._uses_checks else None
        progress(Judged(findings, problem))
        text = "These are the model's labels." if self._model else "The labels are up to date."
        progress(Solved(text, is_preview=preview is not None))

    def _with_checks(self, result: Result, progress: Progress) -> tuple[Result, str]:
        """Calibrate by the answers so far. If they no longer fit, say why, and go on without."""
        self._uses_checks = False
        if not (self.checking and self.checking.has_answers):
            return result, ""
        try:
            result = result.refined(checks=self.checking.location, progress=progress)
        except (StaleIndexError, DamagedIndexError):
            raise
        except InputError as error:
            return result, str(error)
        self._uses_checks = True
        return result, ""

    def _shares(self, result: Result) -> dict[str, float]:
        """Estimate the classes' shares, where an index makes that quick."""
        pixels = result.estimated_pixels() if self.uses_index else None
        if not pixels:
            return {}
        names = [entry.name for entry in result.classes if entry.counts_in_percentages]
        total = max(sum(pixels[name] for name in names), 1)
        return {name: pixels[name] / total for name in names}

    def _show(self, progress: Report) -> None:
        quantity, name = self._quantity
        result = self._result
        names = [entry.name for entry in result.classes] if result else []
        if result is None or (name is not None and name not in names):
            self._pyramid = None
            return progress(Shown(quantity))
        plane = None if name is None else names.index(name)
        pyramid = RefiningPyramid(result, quantity, plane, earlier=self._pyramid)
        if view := self.viewport:
            pyramid.refine(view, progress, lambda: None, only_quickly=True)
        progress(Shown(quantity, pyramid, result.classes))
        self._pyramid = pyramid
        self._refine(is_new=True)

    def _refine(self, is_new: bool = False) -> None:
        def refine(progress: Report) -> None:
            pyramid, view = self._pyramid, self.viewport
            if not (pyramid and view) or pyramid.is_exact(view):
                return
            if is_new:
                time.sleep(_TIME_TO_DRAW)
            pyramid.refine(view, progress, lambda: progress(Refined()))

        self._submit("refine", refine, "refine")

    def _next_place(self, progress: Report) -> None:
        places = self._result.places if self._result else np.empty(0)
        if not len(places):
            return progress(Note("No place stands out as unfamiliar or doubtful."))
        number = self._places_visited % len(places)
        self._places_visited += 1
        progress(Place(places[number]))
        progress(Note(f"Place {number + 1} of {len(places)} that are most worth a stroke."))
