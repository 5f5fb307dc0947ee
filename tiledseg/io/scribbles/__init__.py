"""One module for each kind of scribbles, behind the `Scribbles` interface."""

from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.images import open_source, reading
from tiledseg.io.scribbles import foreign
from tiledseg.io.scribbles.annotations import Annotations
from tiledseg.io.scribbles.base import Canvas, Scribbles
from tiledseg.io.scribbles.documents import is_document_name, names_a_layer, read_annotations
from tiledseg.io.scribbles.mask import MaskScribbles
from tiledseg.io.scribbles.shapes import ShapeScribbles
from tiledseg.options.groups import ScribbleOptions

_ZERO_NAMES = {"0", "#000000"}
_NO_VALUE = -1
_TEXT_BYTES = bytes([*b"\t\n\r", *range(32, 256)])


def is_document(scribbles: object) -> bool:
    """Return whether `scribbles` are annotations, as a file or already parsed."""
    if storage.is_path(scribbles):
        return is_document_name(storage.locate(scribbles))
    return isinstance(scribbles, dict | list | Annotations) or hasattr(
        scribbles, "__geo_interface__"
    )


def require_raster(scribbles: object) -> None:
    """Refuse a file that is neither annotations nor a raster, before it is spoken of as a mask."""
    if not storage.is_path(scribbles) or is_document(scribbles):
        return
    try:
        open_source(storage.locate(scribbles), is_mask=True)
    except InputError as error:
        if not _is_text_file(scribbles):
            raise
        raise InputError(
            f"{storage.locate(scribbles)} is a text file, but its name does not end like "
            f"{foreign.READABLE}. Nor is it a raster: {error}"
        ) from error


def _is_text_file(scribbles: object) -> bool:
    if not storage.is_path(scribbles):
        return False
    location = storage.locate(scribbles)
    if storage.kind_of(location) != "file":
        return False
    with reading(location), storage.open_binary(location) as file:
        start = file.read(256)
    return bool(start) and not start.translate(None, _TEXT_BYTES)


def check_options(options: ScribbleOptions, *all_scribbles: object, edits: object = None) -> None:
    """Refuse an option that would have no effect on any of the scribbles."""
    given = [scribbles for scribbles in (*all_scribbles, edits) if scribbles is not None]
    are_documents = [is_document(scribbles) for scribbles in given]
    expects_document = options.class_field is not None or options.layer is not None
    for scribbles in given:
        # Opening a large picture is slow, so that is left to its reader unless there is a doubt.
        if not is_document(scribbles) and (expects_document or _is_text_file(scribbles)):
            require_raster(scribbles)
    if options.class_field is not None and not any(are_documents):
        raise InputError("`class_field=` is for annotations; a mask's classes are its values")
    if options.layer is not None:
        layered = [scribbles for scribbles in all_scribbles if is_document(scribbles)]
        if not layered:
            raise InputError("`layer=` is for annotations; a mask has no layers")
        if all(map(names_a_layer, layered)):
            raise InputError("the path already names a layer, so leave out `layer=`")
    if options.unlabelled is not None and all(are_documents):
        raise InputError("`unlabelled=` is for masks; annotations mark only what is drawn")


def annotations_on(
    document: object, canvas: Canvas, options: ScribbleOptions, needs_frames: bool = True
) -> Annotations:
    """Read the part of a document that is for one image."""
    annotations = read_annotations(
        document, options.class_field, layer=options.layer, image_name=canvas.name
    )
    return annotations.on(canvas, needs_frames)


def open_scribbles(scribbles: object, canvas: Canvas, options: ScribbleOptions) -> Scribbles:
    """Open a mask or an annotation document, and place it on a working grid at one time point."""
    if is_document(scribbles):
        return ShapeScribbles(annotations_on(scribbles, canvas, options), canvas.grid, canvas.time)
    return MaskScribbles(scribbles, canvas, _unlabelled(options))


def _unlabelled(options: ScribbleOptions) -> int | str | None:
    """Return what is not scribbled in a mask. Where 0 is named as a class, only no data is."""
    pins = options.classes or {}
    given = options.unlabelled
    if given is None:
        return _NO_VALUE if _ZERO_NAMES & set(pins) else None
    if str(given) in pins:
        raise InputError(f"`classes=` makes {given} a class, but `unlabelled=` leaves it out")
    return given
