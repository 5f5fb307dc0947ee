"""The report on one image, volume or movie."""

import dataclasses
from pathlib import Path

import numpy as np
import shapely

from tiledseg.grid import Grid
from tiledseg.io import geo
from tiledseg.io.outputs import readable
from tiledseg.io.outputs.areas import tables_of
from tiledseg.io.outputs.base import Export
from tiledseg.io.outputs.pictures import Picture, overview, picture_of, square_around
from tiledseg.io.outputs.report.methods import methods, methods_of_measuring, versions
from tiledseg.io.outputs.report.of_objects import drawn_objects
from tiledseg.io.outputs.report.page import Figure, Outline, Report, ScaleBar, Table, data_url
from tiledseg.io.outputs.report.plots import plots_of, round_length

_LONGEST_SIDE = 1600
_CLOSE_UP = 256
_MOST_OUTLINES = 500
_TEACHERS = {"model": "by a trained model", "strokes": "from strokes that were drawn on it"}
_LARGER_UNITS = {"µm": "mm", "m": "km"}


def write(export: Export, path: str) -> None:
    """Write the pictures, tables, plots and methods."""
    recipe = export.recipe
    checked = export.checked
    grid = export.grid
    by_title = tables_of(export)
    tables = [
        Table(title, (readable.change_table if title == "Changes" else readable.area_table)(rows))
        for title, rows in by_title.items()
    ]
    subject = f"{_subject(export)} of {size_of(grid)}"
    whole = overview(export, _LONGEST_SIDE)
    if recipe.teacher_kind == "ids":
        findings = ["Another tool found these objects, and their error is unknown."]
        paragraph = methods_of_measuring(subject, recipe.options)
    else:
        findings = readable.checked_sentences(checked)
        teacher = _TEACHERS[recipe.teacher_kind]
        paragraph = methods(
            subject, teacher, export.classes, recipe.options, grid.measure_unit, checked
        )
    report = Report(
        title=recipe.image,
        facts=subject,
        classes=export.classes,
        findings=findings,
        tables=tables,
        plots=plots_of(by_title["Areas"], export.classes),
        methods=paragraph,
        command=recipe.command,
        versions=versions(),
        overview=_overview(export, whole),
        objects=_objects(export, whole),
        close_ups=_close_ups(export, whole),
    )
    Path(path).write_bytes(report.html())


def size_of(grid: Grid) -> str:
    """Return the working grid's extent, and its pixels' size if that is known."""
    sides = " × ".join(f"{side:,}" for side in reversed(grid.spatial_shape))
    text = f"{sides} {'pixels' if grid.ndim == 2 else 'voxels'}"
    width, unit = _pixel_width(grid)
    if unit == "pixels":
        return text
    sizes = [width * size / grid.spacing[2] for size in reversed(grid.spacing[-grid.ndim :])]
    return f"{text} at {' × '.join(f'{size:.3g}' for size in sizes)} {unit}"


def _subject(export: Export) -> str:
    if times := export.image.times:
        return f"A series of {len(times):,} frames"
    return "An image" if export.grid.ndim == 2 else "A volume"


def _pixel_width(grid: Grid) -> tuple[float, str]:
    """Return it on the ground or the specimen, with its unit."""
    unit = {"um": "µm", "px": "pixels"}.get(grid.length_unit, grid.length_unit)
    return geo.typical_spacing(grid)[2] if grid.measure_name else 1.0, unit


def _scale_bar(grid: Grid, picture: Picture) -> ScaleBar:
    width, unit = _pixel_width(grid)
    width *= 2**picture.level
    length = round_length(width * picture.plain.width / 4)
    is_long = length >= 1000 and unit in _LARGER_UNITS
    text = f"{length / 1000:g} {_LARGER_UNITS[unit]}" if is_long else f"{length:,g} {unit}"
    return ScaleBar(length / width, text)


def _figure(export: Export, picture: Picture, caption: str) -> Figure:
    pictures = [data_url(picture.plain), data_url(picture.tinted)]
    return Figure(pictures, *picture.plain.size, caption, _scale_bar(export.grid, picture))


def _overview(export: Export, picture: Picture) -> Figure:
    shown = [f"frame {picture.time}"] if export.image.times else []
    if export.grid.ndim == 3:
        shown.append(f"plane {picture.box.start[0]}")
    caption = "The image, and its labels" + (f", in {' and '.join(shown)}." if shown else ".")
    factor = 2**picture.level
    outlines = [
        _outline(name, shapely.transform(area, lambda points: points / factor))
        for name, area in list(export.regions.items())[:_MOST_OUTLINES]
    ]
    # A volume's places lie in other planes, and are ringed where they would be seen from above.
    rings = [((x + 0.5) / factor, (y + 0.5) / factor) for *_, y, x in export.places.tolist()]
    figure = _figure(export, picture, caption)
    return dataclasses.replace(figure, outlines=outlines, rings=rings)


def _outline(name: str, area: shapely.Geometry) -> Outline:
    rings = shapely.get_rings(shapely.get_parts(area.simplify(0.5)))
    paths = [np.round(shapely.get_coordinates(ring), 1).ravel().tolist() for ring in rings]
    centre = area.point_on_surface()
    return Outline(name, "".join(f"M{' '.join(map(str, xy))}Z" for xy in paths), centre.x, centre.y)


def _objects(export: Export, whole: Picture) -> Figure | None:
    found = drawn_objects(export)
    if found is None:
        return None
    box, drawn, caption = found
    figure = _figure(export, picture_of(export, 0, box, whole.ranges), caption)
    return dataclasses.replace(figure, pictures=figure.pictures[:1], objects=drawn)


def _close_ups(export: Export, whole: Picture) -> list[Figure]:
    grid = export.grid
    figures = []
    for rank, (_, *pixel) in enumerate(export.places.tolist(), 1):
        box = square_around(pixel, _CLOSE_UP, grid.shape)
        axes = list(zip("zyx", pixel, strict=True))[-grid.ndim :]
        caption = f"{rank}: {', '.join(f'{letter} {at:,}' for letter, at in reversed(axes))}"
        figure = _figure(export, picture_of(export, 0, box, whole.ranges), caption)
        _, y, x = (np.subtract(pixel, box.start) + 0.5).tolist()
        figures.append(dataclasses.replace(figure, rings=[(x, y)]))
    return figures
