"""``tiledseg segment``."""

import math
from argparse import Namespace

from tiledseg import ClassArea, Index, Note, open_image, read_strokes
from tiledseg.cli import display
from tiledseg.cli.arguments import image_options, scribble_options
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.outputs.areas import area_rows
from tiledseg.pipeline.tools.cluster import scheduler
from tiledseg.pipeline.tools.index_cache import default_location, with_index
from tiledseg.pipeline.tools.info import index_summary
from tiledseg.pipeline.tools.preflight import (
    Outputs,
    check_delta,
    check_mode,
    plan_image,
    stride_for,
)
from tiledseg.quantities import QUANTITIES


def run(arguments: Namespace) -> None:
    """Check everything, index if need be, solve, and write."""
    check_delta(arguments.delta)
    image = open_image(arguments.image, **image_options(arguments))
    names = (*QUANTITIES, "places", "overwrite", "min_area")
    extras = {name: value for name, value in vars(arguments).items() if name in names}
    outputs = Outputs.of(*arguments.output, **extras)
    stride = stride_for(arguments.solver, arguments.stride)
    location = default_location(
        image, {"delta": arguments.delta, "stride": stride}, storage.split(outputs.locations[0])[0]
    )
    location = storage.locate(arguments.index or location)
    inputs = [*image.files, storage.locate(arguments.scribbles), location]
    outputs.check(image.grid, (), inputs)
    refuse_overlap(location, inputs[:-1])
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        strokes = read_strokes(
            arguments.scribbles, image, progress=progress, **scribble_options(arguments)
        )
        outputs.check(image.grid, strokes.classes, inputs)
        needs = check_mode(image, strokes, arguments.mode, arguments.solver)
        for note in strokes.notes():
            progress(note)
        if arguments.dry_run:
            facts = plan_image(image, stride, arguments.tile, len(strokes.classes), arguments.mode)
            return display.print_facts(facts | needs, arguments.json)

        def work(index: Index) -> list[ClassArea]:
            method = {"mode": arguments.mode, "solver": arguments.solver, "tile": arguments.tile}
            result = index.segment(strokes, progress=progress, **method)
            return result.save(*arguments.output, progress=progress, **extras)

        # Labelling checks every tile, so the index needs no check of its own first.
        settings = {
            "delta": arguments.delta,
            "stride": stride,
            "tile": arguments.tile,
            "verify": False,
        }
        rebuild = arguments.overwrite or not arguments.index
        index, areas = with_index(work, image, location, progress, rebuild=rebuild, **settings)
        summary = index_summary(index, arguments.tile)
        if missing := math.prod(image.grid.shape) - sum(area.pixels for area in areas):
            progress(Note(f"Pixels without data, which are in no class or area: {missing:,}."))
        progress(Note(f"Wrote {', '.join(outputs.locations)}"))
    rows = area_rows(areas, image.grid)
    if not arguments.json:
        return display.print_table(rows)
    for row, scribbled in zip(rows, strokes.pixels, strict=True):
        row["scribbled"] = scribbled
    display.print_json(
        {
            "classes": rows,
            **summary,
            "shape": image.grid.spatial_shape,
            "nodata_pixels": missing,
            "skipped": strokes.skipped,
            "outputs": outputs.locations,
        }
    )
