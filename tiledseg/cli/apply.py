"""``tiledseg apply``."""

from argparse import Namespace
from typing import Any

from tiledseg import apply, open_model
from tiledseg.cli import display
from tiledseg.cli.arguments import exposure_options, image_options, output_options, result_options
from tiledseg.cohort.apply import plan_apply
from tiledseg.errors import InputError, with_flags
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.progress import Note


def run(arguments: Namespace) -> None:
    """Label a cohort, and then fail if any of its images did."""
    model, folder = (
        open_model(arguments.model, features=arguments.features),
        storage.locate(arguments.output),
    )
    refuse_overlap(f"{folder}/cohort.csv", [storage.locate(arguments.model)])
    options = image_options(arguments) | result_options(arguments) | output_options(arguments)
    options |= exposure_options(arguments)
    settings: Any = {
        "formats": [name.strip(". ").lower() for name in arguments.formats or ["zarr"]],
        "overwrite": arguments.overwrite,
    }
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            facts = plan_apply(
                model, arguments.images, folder, arguments.tile, **settings, **options
            )
            failed = facts.pop("failed")
            display.print_facts(facts, arguments.json)
            return _fail_if_any(failed, len(arguments.images))
        cohort = apply(
            model,
            arguments.images,
            folder,
            tile=arguments.tile,
            progress=progress,
            **settings,
            **options,
        )
        progress(Note(f"{len(cohort.applied)} labelled, {len(cohort.skipped)} already finished."))
        if cohort.rows:
            progress(Note(f"Wrote cohort.csv and cohort.jpg in {folder}"))
    if arguments.json:
        failed = {image: with_flags(reason) for image, reason in cohort.failed.items()}
        display.print_json(vars(cohort) | {"failed": failed})
    elif cohort.rows:
        display.print_table(cohort.rows)
    _fail_if_any(cohort.failed, len(arguments.images))


def _fail_if_any(failed: dict[str, str], count: int) -> None:
    if failed:
        reasons = "".join(f"\n  {image}: {reason}" for image, reason in failed.items())
        raise InputError(f"{len(failed)} of {count} images failed:{reasons}")
