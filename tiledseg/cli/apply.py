"""``tiledseg apply``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.cohort.apply import label_all, plan
from tiledseg.cohort.folder import CohortFolder
from tiledseg.errors import InputError, with_flags
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.outputs.areas import checked_record
from tiledseg.jobs.model_file import read_model
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.progress import Note


def run(arguments: Namespace) -> None:
    """Label a cohort, and then fail if any of its images did."""
    places = [storage.locate(path) for path in arguments.output]
    reports = [path for path in places if path.lower().endswith((".html", ".xlsx"))]
    if len(places) != len(reports) + 1:
        raise InputError("give one folder with -o; another -o may name a .html or an .xlsx")
    folder = CohortFolder.of(
        model=read_model(arguments.model, features=arguments.features),
        location=next(path for path in places if path not in reports),
        formats=[name.strip(". ").lower() for name in arguments.formats or ["zarr"]],
        keywords=vars(arguments),
        overwrite=arguments.overwrite,
        images=len(arguments.images),
    )
    refuse_overlap(f"{folder.location}/cohort.csv", [storage.locate(arguments.model)])
    images = [storage.locate(image) for image in arguments.images]
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        if arguments.dry_run:
            facts = plan(folder, images)
            failed = facts.pop("failed")
            display.print_facts(facts, arguments.json)
            return _fail_if_any(failed, len(images))
        cohort, summary = label_all(folder, images, progress, reports)
        progress(Note(f"{len(cohort.applied)} labelled, {len(cohort.skipped)} already finished."))
        if cohort.rows:
            progress(Note(f"Wrote cohort.csv, cohort.html and cohort.jpg in {folder.location}"))
    if arguments.json:
        failed = {image: with_flags(reason) for image, reason in cohort.failed.items()}
        checked = checked_record(summary.checked, summary.measure_name)
        display.print_json(vars(cohort) | {"failed": failed, "checked": checked})
    elif cohort.rows:
        display.print_areas(cohort.rows, summary.checked, summary.measure_name, folder.others)
    _fail_if_any(cohort.failed, len(arguments.images))


def _fail_if_any(failed: dict[str, str], count: int) -> None:
    if failed:
        reasons = "".join(f"\n  {image}: {reason}" for image, reason in failed.items())
        raise InputError(f"{len(failed)} of {count} images failed:{reasons}")
