"""``tiledseg index``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.cli.arguments import image_options
from tiledseg.errors import InputError, StaleIndexError
from tiledseg.io import storage
from tiledseg.io.image import open_image
from tiledseg.pipeline.cluster import scheduler
from tiledseg.pipeline.describing import index_summary
from tiledseg.pipeline.mending import with_index
from tiledseg.pipeline.planning import plan
from tiledseg.pipeline.reader import Reader


def run(arguments: Namespace) -> None:
    """Build an index, resume one, or check a finished one."""
    image = open_image(arguments.image, **image_options(arguments))
    settings = {"rebuild": arguments.overwrite, "delta": arguments.delta, "tile": arguments.tile}
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            return display.print_facts(plan(Reader.of(image), arguments.tile), arguments.json)
        try:
            location = storage.locate(arguments.output)
            index, _ = with_index(
                lambda built: built.overview(progress), image, location, progress, **settings
            )
        except StaleIndexError as error:
            raise InputError(f"{error}; choose another name, or give --overwrite") from error
        summary = index_summary(index, arguments.tile)
    display.print_facts(summary, arguments.json)
