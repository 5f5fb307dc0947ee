"""``tiledseg segment``."""

import dataclasses
import math
from argparse import Namespace
from collections.abc import Sequence

from tiledseg.cli import display
from tiledseg.drawn.strokes import notes_on
from tiledseg.errors import InputError
from tiledseg.export.outputs import Outputs
from tiledseg.export.save import save
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.outputs.areas import area_rows, checked_record
from tiledseg.io.outputs.measures import ClassArea
from tiledseg.jobs.estimate import estimate, estimate_indexing
from tiledseg.jobs.index_cache import default_location, state_of
from tiledseg.jobs.info import index_summary
from tiledseg.jobs.job import Job
from tiledseg.jobs.model_file import model_record, read_model
from tiledseg.jobs.settings import resolved
from tiledseg.json_types import Record
from tiledseg.options.groups import Options, OutputOptions
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.progress import Note, Progress
from tiledseg.results.result import labelled_image


def run(arguments: Namespace) -> None:
    """Check everything, index if need be, solve, and write."""
    others = OutputOptions.among(vars(arguments))
    outputs = Outputs.of(arguments.output or [], others, arguments.overwrite)
    if not outputs.files:
        raise InputError("name at least one output with -o")
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        job = _checked_job(arguments, outputs, progress)
        if arguments.dry_run:
            return display.print_facts(_plan(job), arguments.json)
        if job.uses_index:
            progress(state_of(str(job.options.index)))
        index, measured = job.run_repairing(
            lambda result: save(outputs, labelled_image(result), progress),
            progress,
            rebuild=arguments.overwrite or not arguments.index,
        )
        areas = measured.areas
        summary = index_summary(index, arguments.tile) if index else {}
        if job.image.times:
            summary["times"] = job.image.times
        if not job.finishing.regions:
            pixels = math.prod(job.image.grid.shape) * len(job.times)
            missing = pixels - sum(area.pixels for area in areas)
            summary["nodata_pixels"] = missing
            if missing:
                progress(Note(f"Pixels without data, which are in no class or area: {missing:,}."))
        progress(Note(f"Wrote {', '.join(outputs.locations)}"))
    measure_name = job.image.grid.measure_name
    if arguments.json:
        summary["checked"] = checked_record(measured.checked, measure_name)
        display.print_json(_summary(job, areas) | summary | {"outputs": outputs.locations})
    else:
        display.print_areas(area_rows(areas, measure_name), measured.checked, measure_name, others)


def _checked_job(arguments: Namespace, outputs: Outputs, progress: Progress) -> Job:
    """Read the inputs, place the index, and refuse any output that could not be written."""
    options = Options.among(vars(arguments))
    teacher = arguments.scribbles
    if model_record(storage.locate(teacher)):
        teacher = read_model(teacher, features=arguments.features)
        options = options.updated(features=None)
    else:
        options = resolved(options, is_text=True)
    job = Job.of(arguments.image, teacher, options, progress)
    inputs = job.inputs
    if job.uses_index:
        folder = storage.split(outputs.locations[0])[0]
        location = storage.locate(
            options.index or default_location(job.image, job.index_options, folder)
        )
        refuse_overlap(location, inputs)
        job = dataclasses.replace(job, options=job.options.updated(index=location))
        inputs.append(location)
    if job.finishing.outlines and "instances" not in outputs.contents:
        raise InputError("`outlines=` is for the objects of `instances=`; give that too")
    outputs.check(job.image, job.finishing, inputs)
    for time, strokes in job.strokes.items():
        for note in notes_on(strokes):
            progress(Note(f"Time point {time}: {note.text}") if job.image.times else note)
    return job


def _plan(job: Job) -> Record:
    classes = len(job.finishing.classes)
    if job.model:
        return estimate(job.chunked, job.options.tile, classes)
    facts = estimate_indexing(job.image, job.options, classes)
    if job.options.mode == "objects":
        facts["join_memory_mb"] = job.join_bytes // 10**6
    return facts


def _summary(job: Job, areas: Sequence[ClassArea]) -> Record:
    rows = area_rows(areas, job.image.grid.measure_name)
    summary: Record = {"classes": rows, "shape": job.image.grid.spatial_shape}
    if not job.strokes:
        return summary
    scribbled = {
        (time, entry.name): pixels
        for time, strokes in job.strokes.items()
        for entry, pixels in zip(strokes.classes, strokes.pixels, strict=True)
    }
    for row, area in zip(rows, areas, strict=True):
        time = job.image.time if area.time is None else area.time
        row["scribbled"] = scribbled.get((time, area.label.name), 0)
    return summary | {"skipped": next(iter(job.strokes.values())).skipped}
