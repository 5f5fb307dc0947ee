"""``tiledseg train``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.cohort.recipes import remember_training
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.names import file_and_series
from tiledseg.jobs.info import describe_classes, describe_model
from tiledseg.jobs.model_file import write_model
from tiledseg.jobs.train import TrainingSet
from tiledseg.options.groups import FOR_TRAINING, Options, TeachingOptions
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.pipeline.execution.executor import Executor


def run(arguments: Namespace) -> None:
    """Check the pairs, learn from them, and write the model."""
    location = storage.locate(arguments.output)
    options = Options.among(vars(arguments)).only(*FOR_TRAINING)
    teaching = TeachingOptions.among(vars(arguments))
    inputs = [file_and_series(storage.locate(path))[0] for pair in arguments.pair for path in pair]
    Destination(location).check(arguments.overwrite, inputs)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        pairs = TrainingSet.of(arguments.pair, options, progress, teaching)
        if arguments.dry_run:
            return display.print_facts({"classes": describe_classes(pairs.classes)}, arguments.json)
        model = pairs.learn(Executor(progress))
    write_model(model, location, arguments.overwrite)
    checks = storage.locate(arguments.checks) if arguments.checks else None
    outlines = [storage.locate(path) for path in arguments.outlines or ()] or None
    keywords = options.updated(checks=checks).given() | teaching.updated(outlines=outlines).given()
    remember_training(location, arguments.pair, keywords)
    facts = {"model": location, **describe_model(model)}
    if len(model.held_out) == len(arguments.pair):  # A movie has a score for each frame.
        scores = zip(arguments.pair, model.held_out, strict=True)
        facts["pairs"] = [{"image": image, "held_out_iou": score} for (image, _), score in scores]
        if not arguments.json:
            del facts["held_out_iou"]  # The table shows them.
    display.print_facts(facts, arguments.json)
    if not arguments.json:
        print("Held-out IoU is a score on strokes. For the accuracy, use --sample and --checks.")
