"""Windows of a frame's finished labels and of its image, in which objects are looked for."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiledseg.algorithms.cells.parting import Sample
from tiledseg.box import Box, Tiling, Triple, triple
from tiledseg.classes import LabelClass
from tiledseg.drawn.regions import Regions
from tiledseg.io.chunk_files import assemble
from tiledseg.io.pyramid import Pyramid
from tiledseg.label.frame import LabelledFrame

FINE: Triple = (1, 1, 1)
"""The stride that takes every pixel."""

_PART = {2: (1, 1024, 1024), 3: (64, 128, 128)}  # The pixels that are read at once.
_MOST_PLANES = 16
_REACH = {2: 256, 3: 64}  # Pixels of the finest axis, by the number of axes.
_RADII_REACHED = 3  # An object on the border, and enough of the next to part them.


class Surroundings(NamedTuple):
    """The chunks on and near the regions' outer border, and the labels of all their pixels."""

    chunks: Regions
    labels: Pyramid

    def of_frame(self, number: int) -> "Surroundings":
        """Return those of one frame."""
        return Surroundings(self.chunks, dataclasses.replace(self.labels, frame=number))

    def around(self, own: np.ndarray, box: Box) -> np.ndarray:
        """Return the labels of a box: its `own`, and outside the regions these."""
        if not self.chunks.touches(box):
            return own
        return np.where(own != 0, own, self.labels.read(0, box))


@dataclass(frozen=True)
class Scene:
    """A frame, what reads any window of its labels, and what lies just outside its regions."""

    frame: LabelledFrame
    own_labels: Callable[[Box], np.ndarray]
    surroundings: Surroundings | None = None

    @classmethod
    def stored(
        cls, frames: Sequence[LabelledFrame], labels: Pyramid, surroundings: Surroundings | None
    ) -> list["Scene"]:
        """Return one for each frame of labels that have been written."""
        scenes = []
        for frame, own in zip(frames, labels.each_frame(), strict=True):
            of_frame = surroundings.of_frame(own.frame) if surroundings else None
            scenes.append(cls(frame, own.array(0).read, of_frame))
        return scenes

    @classmethod
    def computed(cls, frame: LabelledFrame) -> "Scene":
        """Return one that labels each window as it is read."""
        chunks = frame.source.chunked.chunks

        def read_chunk(number: int) -> np.ndarray:
            return frame.compute("labels", chunks[number])

        return cls(frame, lambda box: assemble(chunks, box, read_chunk))

    @property
    def whole(self) -> Box:
        """All of its pixels."""
        return Box.of_shape(self.frame.source.chunked.chunks.shape)

    @property
    def aspect(self) -> Sequence[float]:
        """A pixel's size along each axis, in pixels of the finest; 0 for a flat axis."""
        return self.frame.source.chunked.scales.aspect

    def is_near_border(self, box: Box) -> bool:
        """Return whether a box may have labels outside the regions."""
        return self.surroundings is not None and self.surroundings.chunks.touches(box)

    def has_labels(self, box: Box) -> bool:
        """Return whether a box may have any, inside the regions or outside."""
        return self.frame.is_labelled(box) or self.is_near_border(box)

    def labels(self, box: Box) -> np.ndarray:
        """Return a window of the frame's labels, and outside its regions of the surroundings'."""
        own = self.own_labels(box)
        return self.surroundings.around(own, box) if self.surroundings else own

    def planes(self, box: Box) -> np.ndarray:
        """Return ``(planes, z, y, x)``: the channels, at the exposure that was labelled."""
        chunked = self.frame.source.chunked
        block = chunked.image.read(box)
        count = len(block.pixels)
        chosen = np.linspace(0, count - 1, min(count, _MOST_PLANES), dtype=int)
        planes = block.pixels[chosen].astype(np.float32)
        if exposure := chunked.exposure:
            planes *= exposure.gain[chosen, None, None, None]
            planes += exposure.offset[chosen, None, None, None]
        if block.valid is not None:
            known = planes[:, block.valid]
            planes[:, ~block.valid] = known.mean(axis=1, keepdims=True) if known.size else 0
        return planes

    def sample(self, box: Box, classes: Sequence[LabelClass], stride: Triple = FINE) -> Sample:
        """Return every `stride`-th pixel of a window, with the mask of some classes."""
        labels = read_every(self.labels, box, stride)
        return Sample(mask_of(labels, classes), labels != 0, read_every(self.planes, box, stride))


def read_every(read: Callable[[Box], np.ndarray], box: Box, stride: Triple) -> np.ndarray:
    """Return the pixels of a box at multiples of `stride`. It is read in parts, to save memory."""
    if stride == FINE:
        return read(box)
    cells = box.coarsened(stride)
    part = np.maximum(np.floor_divide(_PART[2 if box.shape[0] == 1 else 3], stride), 1)
    parts = Tiling(cells.stop, triple(part))

    def read_part(number: int) -> np.ndarray:
        pixels = parts[number].scaled(stride) & Box.of_shape(box.stop)
        planes, rows, columns = pixels.every(stride)
        return read(pixels)[..., planes, rows, columns]

    return assemble(parts, cells, read_part)


def reach_of(aspect: Sequence[float], radius: float = 0) -> Triple:
    """Return the pixels to label beyond the regions, to see objects of any known `radius` whole."""
    return along_axes(max(_REACH[3 if aspect[0] else 2], _RADII_REACHED * radius), aspect)


def along_axes(length: float, aspect: Sequence[float]) -> Triple:
    """Return a length in pixels of the finest axis as pixels of each: at least 1, or 0 if flat."""
    return triple(max(length // size, 1) if size else 0 for size in aspect)


def mask_of(labels: np.ndarray, classes: Sequence[LabelClass]) -> np.ndarray:
    """Return where the labels are any of some classes. For a few, `np.isin` is far slower."""
    mask = np.zeros(labels.shape, np.bool_)
    for entry in classes:
        mask |= labels == entry.value
    return mask
