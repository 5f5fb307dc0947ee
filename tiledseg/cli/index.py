"""``tiledseg index``."""

from argparse import Namespace

from tiledseg import open_image
from tiledseg.cli import display
from tiledseg.cli.arguments import image_options, settings_for_index
from tiledseg.drawn.regions import Regions
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.jobs.index_cache import with_index
from tiledseg.jobs.info import index_summary
from tiledseg.jobs.preflight import plan_image
from tiledseg.pipeline.execution.cluster import scheduler


def run(arguments: Namespace) -> None:
    """Build an index, resume one, or check a finished one."""
    if arguments.region_field and not arguments.regions:
        raise InputError("`region_field=` needs `regions=`")
    settings = settings_for_index(arguments)
    image, location = (
        open_image(arguments.image, **image_options(arguments)),
        storage.locate(arguments.output),
    )
    settings |= {
        "rebuild": arguments.overwrite,
        "tile": arguments.tile,
        "regions": arguments.regions
        and Regions.read(arguments.regions, image, arguments.region_field),
    }
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            return display.print_facts(plan_image(image, settings, arguments.tile), arguments.json)
        index, _ = with_index(
            lambda built: built.id_pyramid(progress), image, location, progress, **settings
        )
        summary = index_summary(index, arguments.tile)
    display.print_facts(summary, arguments.json)
