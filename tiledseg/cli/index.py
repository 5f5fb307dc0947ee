"""``tiledseg index``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.io import storage
from tiledseg.io.image import image_with
from tiledseg.jobs.build import index_for
from tiledseg.jobs.estimate import estimate_indexing
from tiledseg.jobs.index_cache import state_of
from tiledseg.jobs.info import index_summary
from tiledseg.jobs.job import repairing
from tiledseg.jobs.settings import resolved
from tiledseg.options.groups import IndexOptions, Options, RegionOptions, TileOptions
from tiledseg.pipeline.execution.cluster import scheduler


def run(arguments: Namespace) -> None:
    """Build an index, resume one, or check a finished one."""
    options = resolved(Options.among(vars(arguments)), is_text=True)
    image, location = image_with(arguments.image, options), storage.locate(arguments.output)
    options = options.only(IndexOptions, RegionOptions, TileOptions)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            return display.print_facts(estimate_indexing(image, options), arguments.json)
        progress(state_of(location))
        index, _ = repairing(
            lambda overwrite: index_for(image, location, options, progress, overwrite, verify=True),
            lambda built: built.id_pyramid(progress),
            progress,
            rebuild=arguments.overwrite,
        )
        summary = index_summary(index, arguments.tile)
    display.print_facts(summary, arguments.json)
