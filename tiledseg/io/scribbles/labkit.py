"""Labkit's labelings, which list every painted pixel."""

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.scribbles.annotations import Annotation, Annotations, area_of_pixels, class_key
from tiledseg.io.scribbles.stack_position import StackPosition
from tiledseg.json_types import Record


def parse_labkit(document: Record, name: str) -> Annotations:
    """Collect each label's pixels, which are ``[x, y]`` followed by any z and time."""
    annotations = Annotations(name, in_pixels=True, from_corner=True)
    try:
        far_corner = document["interval"]["max"]
        ndim = len(far_corner)
        annotations.image_size = (far_corner[1] + 1, far_corner[0] + 1)
        for number, (label, listed) in enumerate(document["labels"].items()):
            code = document.get("colors", {}).get(label)
            colour = tuple(bytes.fromhex(code[1:]))[:3] if code else None
            key = class_key(label, colour)
            pixels = np.array(listed, np.int64).reshape(len(listed), ndim)
            pixels = np.pad(pixels, [(0, 0), (0, 4 - ndim)])
            for z, time in np.unique(pixels[:, 2:], axis=0).tolist():
                is_in_plane = (pixels[:, 2:] == (z, time)).all(axis=1)
                x, y = pixels[is_in_plane, :2].T
                shape = Annotation(area_of_pixels(y, x), key, z, time, feature=number)
                if ndim == 3:  # The file does not say whether a lone third axis is z or time.
                    shape = shape.at(StackPosition(plane=z + 1))
                annotations.shapes.append(shape)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"{name} is not a sound Labkit labeling: {error}") from error
    return annotations
