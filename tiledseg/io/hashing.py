"""Short hashes, for names and for noticing changes. They are part of the stored formats."""

import hashlib
import json
from typing import cast

import imagecodecs
import numpy as np

from tiledseg.json_types import Json


def checksum(*arrays: np.ndarray) -> str:
    """Return a hash of the arrays' shapes, types and values, at memory speed."""
    parts = []
    for array in arrays:
        content = cast(bytes, np.ascontiguousarray(array).view(np.uint8))  # Any buffer will do.
        parts.append((array.shape, array.dtype.str, imagecodecs.deflate_crc32(content)))
    return hash_text(repr(parts))


def digest(*parts: Json) -> str:
    """Return a hash of some JSON."""
    return hash_text(json.dumps(parts, sort_keys=True))


def hash_text(text: str) -> str:
    """Return 16 hexadecimal digits."""
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
