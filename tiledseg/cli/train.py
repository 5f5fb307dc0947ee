"""``tiledseg train``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.cli.arguments import image_options, scribble_options
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.pipeline.building import check_delta
from tiledseg.pipeline.cluster import scheduler
from tiledseg.pipeline.describing import describe_classes, describe_model
from tiledseg.pipeline.runner import Runner
from tiledseg.pipeline.training import Lesson
from tiledseg.progress import Note


def run(arguments: Namespace) -> None:
    """Check the pairs, learn from them, and write the model."""
    location = storage.locate(arguments.output)
    inputs = [storage.locate(path) for pair in arguments.pair for path in pair]
    Destination(location).check(arguments.overwrite, inputs)
    check_delta(arguments.delta)
    options = image_options(arguments) | scribble_options(arguments)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        lesson = Lesson.of(arguments.pair, options, progress)
        for strokes in lesson.strokes:
            for note in display.stroke_notes(strokes):
                progress(Note(f"{strokes.location}: {note.text}"))
        if arguments.dry_run:
            return display.print_facts(
                {"classes": describe_classes(lesson.classes)}, arguments.json
            )
        model = lesson.learn(arguments.solver, arguments.delta, Runner(progress))
    model.save(location, overwrite=arguments.overwrite)
    display.print_facts({"model": location, **describe_model(model)}, arguments.json)
