"""``tiledseg measure``."""

import contextlib
import tempfile
from argparse import Namespace

from tiledseg.cli import display
from tiledseg.errors import InputError
from tiledseg.export.objects import write_objects
from tiledseg.export.outputs import Output, problem_with, require_no_answers
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.outputs import readable
from tiledseg.io.outputs.areas import area_rows, as_csv
from tiledseg.io.outputs.report import of_image
from tiledseg.io.recipe import Recipe, file_name
from tiledseg.jobs.measure import ForeignObjects
from tiledseg.options.groups import FOR_MEASURING
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.progress import Note


def run(arguments: Namespace) -> None:
    """Check everything, measure, and write."""
    outputs = [Output(storage.locate(path), "instances") for path in arguments.output]
    if arguments.counts:
        outputs.append(Output(storage.locate(arguments.counts), "counts"))
    keeps_outlines = any(one.table_suffix == ".geojson" or _is_report(one) for one in outputs)
    with contextlib.ExitStack() as stack:
        stack.enter_context(scheduler(arguments.scheduler, arguments.workers))
        progress = stack.enter_context(display.reporting())
        foreign = ForeignObjects.of(
            arguments.image, arguments.ids, vars(arguments), keeps_outlines, progress
        )
        _check(outputs, foreign, arguments)
        destinations = [Destination(output.location) for output in outputs]
        for destination in destinations:
            stack.enter_context(destination.claimed())
        folder = destinations[0].staging_folder
        require_shared(folder, foreign.image.files)
        objects, areas = foreign.measure(folder, progress)
        rows = area_rows(areas, foreign.image.grid.measure_name)
        local = stack.enter_context(tempfile.TemporaryDirectory())
        drafts = []
        for number, (output, destination) in enumerate(zip(outputs, destinations, strict=True)):
            draft = f"{local}/{number}" if storage.is_remote(output.location) else destination.draft
            if output.table_suffix:
                write_objects(objects, output.table_suffix, draft)
            elif _is_report(output):
                export = foreign.export(objects, areas, _recipe(arguments), Executor(progress))
                of_image.write(export, draft)
            else:
                storage.write_bytes(draft, as_csv(rows))
            drafts.append(draft)
        for destination, draft in zip(destinations, drafts, strict=True):
            destination.publish(draft)
        locations = [output.location for output in outputs]
        progress(Note(f"Wrote {', '.join(locations)}"))
    if arguments.json:
        display.print_json({"objects": len(objects), "classes": rows, "outputs": locations})
    else:
        display.print_table(readable.area_table(rows))


def _is_report(output: Output) -> bool:
    return output.location.lower().endswith(".html")


def _recipe(arguments: Namespace) -> Recipe:
    options: dict[str, object] = {}
    for group in FOR_MEASURING:
        options |= group.among(vars(arguments)).given()
    counts = arguments.counts and file_name(arguments.counts)
    recipe = Recipe(file_name(arguments.image), file_name(arguments.ids), "ids")
    return recipe.with_options(options | {"output": arguments.output, "counts": counts})


def _check(outputs: list[Output], foreign: ForeignObjects, arguments: Namespace) -> None:
    others = [storage.locate(path) for path in (arguments.ids, arguments.regions) if path]
    locations = [output.location for output in outputs]
    for output in outputs:
        if locations.count(output.location) > 1:
            raise InputError(f"{output.location} is named twice as an output")
        if output.content == "counts":
            problem = None if output.location.lower().endswith(".csv") else "counts are a .csv"
        elif output.table_suffix:
            problem = problem_with(output, foreign.image, ())
        elif _is_report(output):
            problem = None
        else:
            problem = "the objects are written as .csv, .parquet, .geojson or .html"
        if problem:
            raise InputError(f"{output.location}: {problem}")
        Destination(output.location).check(arguments.overwrite, [*foreign.image.files, *others])
        require_no_answers(output.location, is_sample=False)
