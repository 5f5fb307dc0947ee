"""One module for each kind of scribbles, behind the `Scribbles` interface."""

from typing import Any

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import Canvas, ScribbleOptions, Scribbles
from tiledseg.io.scribbles.documents import is_document_name, read_annotations
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles


def is_document(scribbles: Any) -> bool:
    """Return whether `scribbles` are annotations, as a file or already parsed."""
    if storage.is_path(scribbles):
        return is_document_name(storage.locate(scribbles))
    return isinstance(scribbles, dict | list | Annotations)


def check_options(options: ScribbleOptions, *all_scribbles: Any) -> None:
    """Refuse an option that is unknown, or that would have no effect on any of the scribbles."""
    if unknown := set(options) - set(ScribbleOptions.__annotations__):
        raise TypeError(f"unknown option: {', '.join(sorted(unknown))}")
    documents = [is_document(scribbles) for scribbles in all_scribbles if scribbles is not None]
    if options.get("class_field") is not None and not any(documents):
        raise InputError("`class_field=` is for annotations; a mask's classes are its values")
    if options.get("layer") is not None and not any(documents):
        raise InputError("`layer=` is for annotations; a mask has no layers")
    if options.get("unlabelled") is not None and all(documents):
        raise InputError("`unlabelled=` is for masks; annotations mark only what is drawn")


def annotations_on(document: Any, canvas: Canvas, options: ScribbleOptions) -> Annotations:
    """Read the part of a document that is for one image."""
    field, layer = options.get("class_field"), options.get("layer")
    return read_annotations(document, field, False, layer, canvas.name).on(canvas)


def open_scribbles(scribbles: Any, canvas: Canvas, options: ScribbleOptions) -> Scribbles:
    """Open a mask or an annotation document, and place it on a working grid at one time point."""
    if is_document(scribbles):
        return ShapeScribbles(annotations_on(scribbles, canvas, options), canvas.grid, canvas.time)
    return MaskScribbles(scribbles, canvas, options.get("unlabelled"))
