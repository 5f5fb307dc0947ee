"""One image being worked on. Slow work runs on threads, and reports through a queue of events."""

from collections.abc import Callable, Sequence

from tiledseg.classes import LabelClass
from tiledseg.cohort.names import beside_strokes, stem_of, strokes_beside
from tiledseg.cohort.rounds import Round
from tiledseg.cohort.study import Study
from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError
from tiledseg.grid import assumed_orientation
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.image import Image, image_with
from tiledseg.io.recipe import SavedDocument
from tiledseg.jobs.index_cache import options_of_index
from tiledseg.jobs.job import Job
from tiledseg.jobs.model_file import read_model
from tiledseg.jobs.trained import TrainedModel
from tiledseg.json_types import Record
from tiledseg.options.command import command
from tiledseg.options.groups import (
    FOR_APPLYING,
    ImageOptions,
    Options,
)
from tiledseg.progress import Note, Progress, silent
from tiledseg.results.result import Result, labelled_image
from tiledseg.viewer.checking import SAMPLE_SIZE, Checking
from tiledseg.viewer.counting import Counted
from tiledseg.viewer.drawing import Drawing, Kind
from tiledseg.viewer.events import Exported, Figures, Judged, Picture, Solved
from tiledseg.viewer.labeller import Inputs, Labeller
from tiledseg.viewer.picture import ImagePyramid
from tiledseg.viewer.preview import Preview
from tiledseg.viewer.screen import Screen
from tiledseg.viewer.sketch import Mark
from tiledseg.viewer.work import Report, Work

_FINISHING: tuple[Kind, ...] = ("edits", "regions")


class Session:
    """An image with its drawing, and either its index or a model.

    Attributes
    ----------
    name : str
        The image's location, with any series that was named in it.
    events : queue of Event
    options : Options
        As the user gave them. The mode and the clean-up may be changed before a `solve`.
    screen : Screen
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
        self.name = storage.locate(image)
        self.options = options
        self.model_location = storage.locate(model) if model else None
        self._model = read_model(model, features=options.features) if model else None
        self.image = self._open_image()
        if shown := assumed_orientation(self.image.grid):  # Strokes are drawn on what is shown.
            self.options = options.updated(orientation=shown)
            self.image = self._open_image()
        if options.adapt and self.uses_index:
            raise InputError("`adapt=` is for a model or a movie; one image has one exposure")
        location = storage.locate(scribbles or strokes_beside(self.name))
        self.drawing = Drawing(location, self.image)
        self.checking: Checking | None = Checking(beside_strokes(location, "checks"))
        self._uses_checks = False
        if self._model:
            self.drawing.offer({entry.name: entry.colour for entry in self._model.classes})
        self._labeller = Labeller(self.image, options, storage.split(location)[0])
        self.picture = ImagePyramid(self.image)
        self._work = Work()
        self.events = self._work.events
        self._has_picture = False
        self._preview: Preview | None = None
        self.screen = Screen(self._submit)

    @property
    def has_result(self) -> bool:
        """Whether there are labels to review and export."""
        return self.screen.result is not None

    @property
    def classes(self) -> Sequence[LabelClass]:
        """Those of the labels, which a model knows before there are any."""
        source = self.screen.result or self._model
        return source.classes if source else ()

    @property
    def uses_index(self) -> bool:
        """Whether labels come from an index, as those of a model and of a movie do not."""
        return not (self._model or self.image.times)

    @property
    def export_stem(self) -> str:
        """What to suggest as the path of an export, without its suffix."""
        folder, _ = storage.split(self.drawing.sketches["strokes"].location)
        return storage.join(folder, f"{stem_of(self.name)}-labels")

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
        return Session(
            self.name, scribbles or strokes.location, options, model or self.model_location
        )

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
            result = self._work.wait_for("solve", lambda: self.screen.result)
            if keywords and result:
                progress(Counted.of(result, keywords(result.classes), progress))

        self._submit("count", work, "count")

    def retrain(self, study: Study) -> None:
        """Train a study's model again, label its images, and report the study as it then is."""

        def work(progress: Report) -> None:
            self.events.put(Study.after(study.next_round(), progress))

        self._submit("export", work)

    def command(self, outputs: Record) -> str:
        """Return the shell command that writes what `export` does."""
        sketches = self.drawing.sketches
        image = self.name
        files: dict[str, str] = {
            k: sketches[k].location for k in _FINISHING if sketches[k].contents.marks
        }
        if self.checking and self._uses_checks:
            files["checks"] = self.checking.location
        options = self.options.updated(**files).given()
        if self.model_location:
            return command(["segment", image, self.model_location], options | outputs)
        options["index"] = self._labeller.index_location if self.uses_index else None
        return command(["segment", image, sketches["strokes"].location], options | outputs)

    def _open_image(self) -> Image:
        if self._model:
            return self._model.open(self.name, self.options).image
        return image_with(self.name, self.options)

    def _inputs(self) -> Inputs:
        """Return the drawing and the options as they are now, since both may change."""
        documents = {}
        for kind, sketch in self.drawing.sketches.items():
            marks = [
                mark for mark in sketch.contents.marks if kind == "regions" or self._shows(mark)
            ]
            needed = 2 if kind == "strokes" and not self._model else 1
            if len({mark.name for mark in marks}) >= needed:
                documents[kind] = SavedDocument(sketch.document(), sketch.location)
        drawn = {kind: documents[kind] for kind in _FINISHING if kind in documents}
        return Inputs(documents.get("strokes"), self.options.updated(**drawn))

    def _shows(self, mark: Mark) -> bool:
        return bool(self.image.times) or mark.on_all_frames or mark.plane[0] == self.image.time

    def _prepare(self, progress: Report) -> None:
        if not self._has_picture:
            self.picture.prepare(progress)
            self.events.put(Picture())
            self._has_picture = True
        if self.uses_index:
            self._labeller.prepare(progress)

    def _submit(self, lane: str, work: Callable[[Report], None], turn: str | None = None) -> None:
        def run(progress: Report) -> None:
            try:
                work(progress)
            except (StaleIndexError, DamagedIndexError):
                self._labeller.distrust_index()
                raise

        self._work.submit(lane, run, turn)

    def _segment(self, inputs: Inputs, progress: Progress) -> Result | None:
        if self._model:
            return self._applied(self._model, inputs, progress)
        return self._labeller.segment(inputs, progress)

    def _awaited(self, inputs: Inputs, progress: Progress) -> Result:
        result = self._work.wait_for("solve", lambda: self._segment(inputs, progress))
        if result is None:
            raise InputError("draw strokes of at least two classes first")
        return result

    def _checked_result(self, inputs: Inputs, progress: Progress) -> Result:
        result, _ = self._with_checks(self._awaited(inputs, progress), progress)
        return result

    def _applied(self, model: TrainedModel, inputs: Inputs, progress: Progress) -> Result:
        options = inputs.options.only(*FOR_APPLYING)
        return Job.of(self.name, model, options, progress).run(progress)

    def _solve(self, inputs: Inputs, progress: Report) -> None:
        previewed = self._previewed(inputs, progress)
        result = previewed or self._segment(inputs, progress)
        problem = ""
        if result:
            result, problem = self._with_checks(result, progress)
            self._work.is_stopped = False
        self.screen.take(result, progress)
        if result is None:
            progress(Figures())
            if not self.is_stopped:
                progress(Solved("Draw strokes of at least two classes."))
            return
        progress(Figures(self._shares(result), result.held_out))
        progress(Judged.of(labelled_image(result)) if self._uses_checks else Judged(None, problem))
        text = "These are the model's labels." if self._model else "The labels are up to date."
        progress(Solved(text, is_preview=previewed is not None))

    def _previewed(self, inputs: Inputs, progress: Report) -> Result | None:
        """Show a rough result of the next model, and return the exact one; if strokes change it."""
        if not (self._preview and self._model and inputs.strokes):
            return None
        pair = [self.name, self.drawing.sketches["strokes"].location]
        again = self._preview.round_with(pair)
        if again is None:
            return None
        quick = self._preview.quickly(self._model, again, pair, progress)
        self.screen.take(self._applied(quick, inputs, progress), progress)
        exact = again.learn("Rough preview, being refined", progress)
        return self._applied(exact, inputs, progress)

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
