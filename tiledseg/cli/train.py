"""``tiledseg train``."""

from argparse import Namespace

from tiledseg import train
from tiledseg.cli import display
from tiledseg.cli.arguments import image_options, scribble_options
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.pipeline.tools.cluster import scheduler
from tiledseg.pipeline.tools.info import describe_model
from tiledseg.pipeline.tools.preflight import check_delta, plan_training


def run(arguments: Namespace) -> None:
    """Check the pairs, learn from them, and write the model."""
    location = storage.locate(arguments.output)
    inputs = [storage.locate(path) for pair in arguments.pair for path in pair]
    Destination(location).check(arguments.overwrite, inputs)
    check_delta(arguments.delta)
    options = image_options(arguments) | scribble_options(arguments)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            return display.print_facts(
                plan_training(arguments.pair, options, arguments.stride, progress), arguments.json
            )
        method = {
            "solver": arguments.solver,
            "delta": arguments.delta,
            "stride": arguments.stride,
            "colours": arguments.colours,
            "tile": arguments.tile,
        }
        model = train(arguments.pair, progress=progress, **method, **options)
    model.save(location, overwrite=arguments.overwrite)
    display.print_facts({"model": location, **describe_model(model)}, arguments.json)
