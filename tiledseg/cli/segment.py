"""``tiledseg segment``."""

import math
from argparse import Namespace
from typing import Any

from tiledseg import ClassArea, Index, Note, open_image, open_model
from tiledseg.cli import display
from tiledseg.cli.arguments import (
    exposure_options,
    image_options,
    output_options,
    result_options,
    scribble_options,
    settings_for_index,
)
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.outputs.areas import area_rows
from tiledseg.jobs.index_cache import default_location, with_index
from tiledseg.jobs.info import index_summary, model_record
from tiledseg.jobs.preflight import Outputs, Task, plan_image
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.progress import Progress


def run(arguments: Namespace) -> None:
    """Check everything, index if need be, solve, and write."""
    if model_record(storage.locate(arguments.scribbles)):
        return _with_model(arguments)
    settings = settings_for_index(arguments)
    image = open_image(arguments.image, **image_options(arguments))
    outputs = Outputs.of(
        *arguments.output, overwrite=arguments.overwrite, **output_options(arguments)
    )
    outputs.check(image, (), [*image.files, storage.locate(arguments.scribbles)])
    options = scribble_options(arguments) | result_options(arguments) | exposure_options(arguments)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        task = Task.of(
            image, arguments.scribbles, arguments.mode, arguments.solver, options, progress
        )
        folder = storage.split(outputs.locations[0])[0]
        location = default_location(image, settings | {"regions": task.indexed_regions}, folder)
        location = storage.locate(arguments.index or location)
        outputs.check(image, task.finishing.classes, [*task.inputs, location])
        refuse_overlap(location, task.inputs)
        for time, strokes in task.strokes.items():
            for note in strokes.notes():
                progress(Note(f"Time point {time}: {note.text}") if image.times else note)
        if arguments.dry_run:
            facts = plan_image(
                image, settings, arguments.tile, len(task.finishing.classes), task.mode
            )
            needs = {"join_memory_mb": task.join_bytes // 10**6} if task.mode == "objects" else {}
            return display.print_facts(facts | needs, arguments.json)
        areas, summary = _write(
            task, outputs, location, settings | {"tile": arguments.tile}, arguments, progress
        )
        if not task.finishing.regions:
            pixels = math.prod(image.grid.shape) * len(image.times or [0])
            summary["nodata_pixels"] = missing = pixels - sum(area.pixels for area in areas)
            if missing:
                progress(Note(f"Pixels without data, which are in no class or area: {missing:,}."))
        progress(Note(f"Wrote {', '.join(outputs.locations)}"))
    rows = area_rows(areas, image.grid)
    if not arguments.json:
        return display.print_table(rows)
    for row, area in zip(rows, areas, strict=True):
        drawn = task.strokes.get(image.time if area.time is None else area.time)
        counts = (
            {c.name: n for c, n in zip(drawn.classes, drawn.pixels, strict=True)} if drawn else {}
        )
        row["scribbled"] = counts.get(area.label.name, 0)
    skipped = next(iter(task.strokes.values())).skipped
    facts = {"shape": image.grid.spatial_shape, "skipped": skipped, "outputs": outputs.locations}
    display.print_json({"classes": rows, **summary, **facts})


def _with_model(arguments: Namespace) -> None:
    """Label one image with a model in place of strokes, into outputs of any names."""
    unused = {
        "index": None,
        "delta": None,
        "stride": None,
        "mode": "classes",
        "solver": "guided",
        "dry_run": False,
    }
    given = [name for name, default in unused.items() if getattr(arguments, name) != default]
    if given := [*given, *scribble_options(arguments)]:
        raise InputError(f"`{given[0]}=` does not apply to a model; see also tiledseg apply")
    model = open_model(arguments.scribbles, features=arguments.features)
    outputs = Outputs.of(
        *arguments.output, overwrite=arguments.overwrite, **output_options(arguments)
    )
    for location in outputs.locations:
        refuse_overlap(location, [str(model.location)])
    options = image_options(arguments) | result_options(arguments) | exposure_options(arguments)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        result = model.apply(arguments.image, tile=arguments.tile, progress=progress, **options)
        rows = area_rows(result.write(outputs, progress), result.grid)
    display.print_facts({"classes": rows, "outputs": outputs.locations}, arguments.json)


def _write(
    task: Task,
    outputs: Outputs,
    location: str,
    settings: dict[str, Any],
    arguments: Namespace,
    progress: Progress,
) -> tuple[list[ClassArea], dict[str, Any]]:
    """Return the areas, and what ``--json`` says of the index or the movie."""
    if task.image.times:
        result = task.on_movie(arguments.index, progress, **settings)
        return result.write(outputs, progress), {"times": task.image.times}

    def work(index: Index) -> list[ClassArea]:
        return task.on_index(index, arguments.tile, progress).write(outputs, progress)

    # Labelling checks every tile, so the index needs no check of its own first.
    settings |= {"regions": task.indexed_regions, "verify": False}
    rebuild = arguments.overwrite or not arguments.index
    index, areas = with_index(work, task.image, location, progress, rebuild=rebuild, **settings)
    return areas, index_summary(index, arguments.tile)
