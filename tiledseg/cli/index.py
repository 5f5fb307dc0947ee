"""``tiledseg index``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.io import storage
from tiledseg.io.image import image_with
from tiledseg.jobs.estimate import estimate_indexing
from tiledseg.jobs.index_cache import state_of
from tiledseg.jobs.info import index_summary
from tiledseg.jobs.settings import resolved
from tiledseg.jobs.stages import index_for, repairing
from tiledseg.jobs.stored_index import StoredIndex
from tiledseg.options.groups import IndexOptions, Options, RegionOptions, TileOptions
from tiledseg.pipeline.execution.cluster import scheduler


def run(arguments: Namespace) -> None:
    """Build an index, resume one, or check a finished one."""
    options = resolved(Options.among(vars(arguments)), is_text=True)
    image = image_with(arguments.image, options)
    location = storage.locate(arguments.output)
    options = options.only(IndexOptions, RegionOptions, TileOptions)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            return display.print_facts(estimate_indexing(image, options), arguments.json)
        progress(state_of(location))

        def build(overwrite: bool) -> StoredIndex:
            return index_for(image, location, options, progress, overwrite=overwrite, verify=True)

        index, _ = repairing(
            build, lambda built: built.id_pyramid(progress), progress, rebuild=arguments.overwrite
        )
        summary = index_summary(index, arguments.tile)
    display.print_facts(summary, arguments.json)
