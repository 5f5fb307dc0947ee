"""A bounded sample of an image's pixels on a regular grid, to say what is unfamiliar and where."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiledseg.algorithms.familiarity import suggest_places
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.pipeline.reader import Reader
from tiledseg.pipeline.records import pack, unpack

_MOST_CELLS = 2**20
_PLACES = 6
_STROKE_PIXELS = 15


@dataclass(frozen=True)
class Glance:
    """Every `glance_stride`-th pixel of a tile, or of the whole image.

    Attributes
    ----------
    ids : ndarray of uint16, shape (z, y, x)
        Global ids; 0 without data.
    unfamiliarity : ndarray of shape (z, y, x)
    """

    ids: np.ndarray
    unfamiliarity: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[tuple[Box, "Glance"]], reader: Reader) -> "Glance":
        """Put the glances of all tiles together."""
        stride = glance_stride(reader)
        shape = Tiling(reader.chunks.shape, stride).counts
        whole = cls(np.zeros(shape, np.uint16), np.zeros(shape, np.float32))
        for tile, part in parts:
            place = Box.of_shape(part.ids.shape).shifted(Tiling(tile.start, stride).counts).slices
            whole.ids[place], whole.unfamiliarity[place] = part.ids, part.unfamiliarity
        return whole

    @classmethod
    def from_record(cls, record: list[Any]) -> "Glance":
        """Undo `to_record`."""
        return cls(*map(unpack, record))

    def to_record(self) -> list[Any]:
        """Return the JSON."""
        return [pack(self.ids), pack(self.unfamiliarity)]

    @property
    def unfamiliar_share(self) -> float:
        """Of the pixels with data."""
        return int((self.unfamiliarity > 1).sum()) / max(int((self.ids != 0).sum()), 1)

    def places(self, reader: Reader, points: np.ndarray, delta: float) -> np.ndarray:
        """Return the pixels ``(n, 3)`` that are most worth a stroke, the best first."""
        stride = glance_stride(reader)
        patch = (1, *(max(_STROKE_PIXELS // step, 3) | 1 for step in stride[1:]))
        return suggest_places(self.ids, self.unfamiliarity, points, delta, patch, _PLACES) * stride


def glance_stride(reader: Reader) -> Triple:
    """Return powers of two, equal in y and x, that leave about a million pixels at most."""
    planes, side, shape, aspect = 1, 1, reader.chunks.shape, reader.scales.aspect
    while len(cells := Tiling(shape, (planes, side, side))) > _MOST_CELLS:
        if cells.counts[0] > 1 and (planes * aspect[0] <= side or math.prod(cells.counts[1:]) == 1):
            planes *= 2
        else:
            side *= 2
    return planes, side, side


def sampled(tile: Box, stride: Triple) -> tuple[slice, ...]:
    """Return the index, into a tile's array, of the pixels on the image's grid of that stride."""
    return tuple(map(slice, triple(np.negative(tile.start) % stride), tile.shape, stride))
