"""``tiledseg apply``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.cohort.apply import label_all, plan
from tiledseg.cohort.folder import CohortFolder
from tiledseg.errors import InputError, with_flags
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.jobs.model_file import read_model
from tiledseg.options.groups import FOR_APPLYING, Options, OutputOptions
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.progress import Note


def run(arguments: Namespace) -> None:
    """Label a cohort, and then fail if any of its images did."""
    folder = CohortFolder(
        model=read_model(arguments.model, features=arguments.features),
        location=storage.locate(arguments.output),
        formats=[name.strip(". ").lower() for name in arguments.formats or ["zarr"]],
        options=Options.among(vars(arguments)).only(*FOR_APPLYING),
        others=OutputOptions.among(vars(arguments)),
        overwrite=arguments.overwrite,
    )
    refuse_overlap(f"{folder.location}/cohort.csv", [storage.locate(arguments.model)])
    images = [storage.locate(image) for image in arguments.images]
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            facts = plan(folder, images)
            failed = facts.pop("failed")
            display.print_facts(facts, arguments.json)
            return _fail_if_any(failed, len(images))
        cohort = label_all(folder, images, progress)
        progress(Note(f"{len(cohort.applied)} labelled, {len(cohort.skipped)} already finished."))
        if cohort.rows:
            progress(Note(f"Wrote cohort.csv and cohort.jpg in {folder.location}"))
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
