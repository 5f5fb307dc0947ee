"""COCO's segmentations, of which one file holds those of many images."""

import numpy as np
import shapely

from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.io.images.picture import MAX_PIXELS
from tiledseg.io.names import bare_name
from tiledseg.io.scribbles.annotations import (
    Annotation,
    Annotations,
    area_of_pixels,
    area_within,
    class_key,
    vertices,
)
from tiledseg.io.scribbles.base import ClassKey
from tiledseg.json_types import Json, Record


def parse_coco(
    document: Record, name: str, layer: str | None, image_name: str, are_regions: bool
) -> Annotations:
    """Collect the polygons and masks of the only image, or of the one that is named alike."""
    annotations = Annotations(name, in_pixels=True, from_corner=True)
    try:
        image = _image(document["images"], layer, image_name, name)
        if image.get("height") and image.get("width"):
            annotations.image_size = image["height"], image["width"]
        keys = {entry["id"]: class_key(entry["name"]) for entry in document["categories"]}
        for number, entry in enumerate(document["annotations"]):
            if entry["image_id"] != image["id"]:
                continue
            key = keys[entry["category_id"]]
            if are_regions:
                key = ClassKey(f"{key.name} {entry.get('id', number)}")
            areas = _areas(entry.get("segmentation"), name)
            annotations.shapes += [Annotation(area, key, feature=number) for area in areas]
            if not areas:
                annotations.skipped["without a segmentation"] += 1
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"{name} is not sound COCO: {type(error).__name__} {error}") from error
    return annotations


def _image(images: list[Record], layer: str | None, image_name: str, name: str) -> Record:
    wanted = layer or image_name
    files = [entry.get("file_name", "").replace("\\", "/") for entry in images]
    alike = [n for n, file in enumerate(files) if bare_name(file) == bare_name(wanted)]
    if layer and not alike:
        raise InputError(f"`layer={layer!r}`: {name} has only {', '.join(files[:5])}")
    if len(images) != 1 and len(alike) != 1:
        raise InputError(
            f"{name} is of {len(images)} images ({', '.join(files[:5])}), of which "
            f"{len(alike)} are named like this one; give the right one's name as `layer=`"
        )
    return images[alike[0] if alike else 0]


def _areas(segmentation: Json, name: str) -> list[shapely.Geometry]:
    if not isinstance(segmentation, dict):
        rings = (vertices(np.reshape(ring, (-1, 2)).tolist()) for ring in segmentation or ())
        return [area_within([ring]) for ring in rings if len(ring)]
    masks = require("pycocotools.mask", "slide", f"the masks in {name}")
    height, width = segmentation["size"]
    if not 0 < height * width <= MAX_PIXELS:
        raise ValueError(f"a mask may have at most {MAX_PIXELS:,} pixels")
    counts = segmentation["counts"]
    if isinstance(counts, list):
        if sum(counts) != height * width or min(counts) < 0:
            raise ValueError("a mask's runs do not add up to its size")
        segmentation = masks.frPyObjects(segmentation, height, width)
    area = area_of_pixels(*np.nonzero(masks.decode(segmentation)))
    return [] if area.is_empty else [area]
