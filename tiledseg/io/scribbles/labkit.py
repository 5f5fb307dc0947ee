"""Labkit's labelings, which list every painted pixel."""

from typing import Any

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.scribbles.annotations import Annotation, Annotations, area_of_pixels, class_key
from tiledseg.io.scribbles.stack_position import StackPosition


def parse_labkit(document: dict[str, Any], name: str) -> Annotations:
    """Collect each label's pixels, which are ``[x, y]`` followed by any z and time."""
    found = Annotations(name, in_pixels=True, from_corner=True)
    try:
        last = document["interval"]["max"]
        found.image_size = (last[1] + 1, last[0] + 1)
        for number, (label, listed) in enumerate(document["labels"].items()):
            code = document.get("colors", {}).get(label)
            key = class_key(label, code and tuple(bytes.fromhex(code[1:]))[:3])
            pixels = np.array(listed, np.int64).reshape(len(listed), len(last))
            pixels = np.pad(pixels, [(0, 0), (0, 4 - len(last))])
            for z, time in np.unique(pixels[:, 2:], axis=0).tolist():
                x, y = pixels[(pixels[:, 2:] == (z, time)).all(axis=1), :2].T
                shape = Annotation(area_of_pixels(y, x), key, z, time, number)
                # The file does not say whether a lone third axis is z or time.
                is_plain = len(last) == 3
                found.shapes.append(shape.at(StackPosition(plane=z + 1)) if is_plain else shape)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"{name} is not a sound Labkit labeling: {error}") from error
    return found
