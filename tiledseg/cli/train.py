"""``tiledseg train``."""

from argparse import Namespace

from tiledseg import train
from tiledseg.cli import display
from tiledseg.cli.arguments import image_options, scribble_options, settings_for_index
from tiledseg.cohort.recipes import remember_training
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.jobs.info import describe_model
from tiledseg.jobs.preflight import plan_training
from tiledseg.pipeline.execution.cluster import scheduler


def run(arguments: Namespace) -> None:
    """Check the pairs, learn from them, and write the model."""
    location = storage.locate(arguments.output)
    inputs = [storage.locate(path) for pair in arguments.pair for path in pair]
    Destination(location).check(arguments.overwrite, inputs)
    settings = settings_for_index(arguments)
    options = image_options(arguments) | scribble_options(arguments)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            return display.print_facts(
                plan_training(arguments.pair, options, settings, progress), arguments.json
            )
        method = {
            "solver": arguments.solver,
            "adapt": arguments.adapt,
            "colours": arguments.colours,
            "tile": arguments.tile,
        }
        model = train(arguments.pair, progress=progress, **method, **settings, **options)
    model.save(location, overwrite=arguments.overwrite)
    given = method | settings | options | {"features": arguments.features}
    remember_training(location, arguments.pair, {k: v for k, v in given.items() if v is not None})
    facts = {"model": location, **describe_model(model)}
    if len(scores := model.held_out) == len(arguments.pair):  # A movie has a score for each frame.
        pairs = zip(arguments.pair, scores, strict=True)
        facts["pairs"] = [{"image": image, "held_out_iou": score} for (image, _), score in pairs]
        facts |= {} if arguments.json else {"held_out_iou": None}  # The table shows them.
    display.print_facts(facts, arguments.json)
