"""One module for each kind of scribbles, behind the `Scribbles` interface."""

from typing import Any

from tiledseg.grid import Grid
from tiledseg.io import storage
from tiledseg.io.scribbles.base import ScribbleOptions, Scribbles
from tiledseg.io.scribbles.documents import SUFFIXES, read_annotations
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles


def is_document(scribbles: Any) -> bool:
    """Return whether `scribbles` are GeoJSON or labelme, as a file or already parsed."""
    if storage.is_path(scribbles):
        return storage.locate(scribbles).lower().endswith(SUFFIXES)
    return isinstance(scribbles, dict | list)


def open_scribbles(scribbles: Any, grid: Grid, time: int, options: ScribbleOptions) -> Scribbles:
    """Open a mask or an annotation document, and place it on a working grid at one time point."""
    if is_document(scribbles):
        found = read_annotations(scribbles, options.get("class_field"))
        return ShapeScribbles(found, grid, time)
    return MaskScribbles(scribbles, grid, options.get("unlabelled"))
