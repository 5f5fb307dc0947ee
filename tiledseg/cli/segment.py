"""``tiledseg segment``."""

from argparse import Namespace

from tiledseg.cli import display
from tiledseg.cli.arguments import image_options, scribble_options
from tiledseg.io import storage
from tiledseg.io.destination import refuse_overlap
from tiledseg.io.image import open_image
from tiledseg.io.outputs.areas import area_rows
from tiledseg.io.outputs.base import ClassArea
from tiledseg.pipeline.cluster import scheduler
from tiledseg.pipeline.describing import index_summary
from tiledseg.pipeline.index import Index
from tiledseg.pipeline.mending import default_location, with_index
from tiledseg.pipeline.objects_mode import require_objects_fit
from tiledseg.pipeline.planning import plan
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.saving import Outputs
from tiledseg.pipeline.strokes import read_strokes
from tiledseg.progress import Note


def run(arguments: Namespace) -> None:
    """Check everything, index if need be, solve, and write."""
    image = open_image(arguments.image, **image_options(arguments))
    extras = {
        name: getattr(arguments, name) for name in ("confidence", "places", "overwrite", "min_area")
    }
    outputs = Outputs.at(arguments.output, **extras)
    location = default_location(image, arguments.delta, storage.split(outputs.labels[0])[0])
    location = storage.locate(arguments.index or location)
    inputs = [image.handle.name, storage.locate(arguments.scribbles), location]
    outputs.check(image.grid, (), inputs)
    refuse_overlap(location, inputs[:2])
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        strokes = read_strokes(
            arguments.scribbles, image, progress=progress, **scribble_options(arguments)
        )
        outputs.check(image.grid, strokes.classes, inputs)
        reader, joining = Reader.of(image), None
        if arguments.mode == "objects":
            joining = require_objects_fit(reader, strokes, arguments.solver) // 10**6
        for note in display.stroke_notes(strokes):
            progress(note)
        if arguments.dry_run:
            facts = plan(reader, arguments.tile, len(strokes.classes), arguments.mode)
            return display.print_facts(facts | {"join_memory_mb": joining}, arguments.json)

        def work(index: Index) -> list[ClassArea]:
            method = {"mode": arguments.mode, "solver": arguments.solver, "tile": arguments.tile}
            result = index.segment(strokes, progress=progress, **method)
            return result.save(*outputs.labels, progress=progress, **extras)

        # Labelling checks every tile, so the index needs no check of its own first.
        index, areas = with_index(
            work,
            image,
            location,
            progress,
            delta=arguments.delta,
            tile=arguments.tile,
            verify=False,
        )
        summary = index_summary(index, arguments.tile)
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
            "skipped": strokes.skipped,
            "outputs": outputs.locations,
        }
    )
