"""The classes that are parted together, and their objects in a window of finished labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from tiledseg.algorithms.cells import borders
from tiledseg.algorithms.cells.parting import Sample
from tiledseg.algorithms.cells.rule import ObjectRule
from tiledseg.box import Box, Triple, triple
from tiledseg.classes import LabelClass, find_class
from tiledseg.errors import InputError
from tiledseg.io.chunk_files import assemble
from tiledseg.io.extras import require
from tiledseg.label.finishing import Finishing
from tiledseg.label.frame import LabelledFrame

_MOST_PLANES = 16
_REACH = 4  # Radii that are seen around a tile.
_HALOS = {2: (32, 256), 3: (8, 48)}  # The least and the most pixels, by the number of axes.


@dataclass(frozen=True)
class Scene:
    """A frame, and what reads any window of its labels."""

    frame: LabelledFrame
    labels: Callable[[Box], np.ndarray]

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

    def sample(self, box: Box, classes: Sequence[LabelClass]) -> Sample:
        """Return a window, with the mask of some classes."""
        labels = self.labels(box)
        return Sample(mask_of(labels, classes), labels != 0, self.planes(box))


@dataclass(frozen=True)
class Population:
    """Classes whose pixels form objects together, of which none has under `least` pixels."""

    classes: tuple[LabelClass, ...]
    rule: ObjectRule
    least: float

    @classmethod
    def of(cls, rule: ObjectRule, finishing: Finishing) -> "Population":
        """Leave out specks: by the user's `min_area` if there is one, or else by the rule."""
        classes = tuple(classes_to_split(rule.names, finishing.classes))
        least = 0.0 if finishing.min_area == 0 else rule.parting.least
        if cleanup := finishing.cleanup:
            sizes = [cleanup.min_sizes[1 + finishing.classes.index(entry)] for entry in classes]
            least = min(filter(None, sizes), default=least)
        return cls(classes, rule, least)

    def numbers(self, scene: Scene, window: Box, labels: np.ndarray) -> np.ndarray:
        """Return a number for each object in a window of labels, and 0 elsewhere."""
        frame, rule = scene.frame, self.rule
        mask = mask_of(labels, self.classes)
        if not mask.any():
            return np.zeros(mask.shape, np.int32)
        may_join = [entry for entry in frame.classes if entry not in frame.taken_out]
        if rule.network:
            found = borders.objects_of(self._chances(scene, window), rule.parting, scene.aspect)
            return borders.only_touching(found * mask_of(labels, may_join), mask)
        planes = scene.planes(window) if rule.parting.brightness else None
        found = rule.parting(mask, planes, scene.aspect, self.least)
        # A hole of a class that is counted, such as a vacuole, stays an object of its own.
        fills = [entry for entry in may_join if not entry.counts_in_percentages]
        return found * (mask | mask_of(labels, fills))

    def _chances(self, scene: Scene, window: Box) -> np.ndarray:
        """Run the network on its own fixed grid, so that neighbouring tiles agree."""
        period = self.rule.period
        seen = window.grown((0, period, period))
        start = (seen.start[0], *(np.floor_divide(seen.start[1:], period) * period))
        seen = Box(triple(start), seen.stop) & scene.whole
        sample = scene.sample(seen, self.classes)
        chances = border_network().chances(self.rule.network, period, sample.planes, sample.mask)
        return chances[window.within(seen).index]


def halo_for(radius: float, aspect: Sequence[float]) -> Triple:
    """Return the pixels around a tile that decide how its objects are parted."""
    reach = np.clip(_REACH * radius, *_HALOS[3 if aspect[0] else 2])
    return triple(max(reach // size, 1) if size else 0 for size in aspect)


def mask_of(labels: np.ndarray, classes: Sequence[LabelClass]) -> np.ndarray:
    """Return where the labels are any of some classes. For a few, `np.isin` is far slower."""
    mask = np.zeros(labels.shape, np.bool_)
    for entry in classes:
        mask |= labels == entry.value
    return mask


def classes_to_split(names: Sequence[str], classes: Sequence[LabelClass]) -> list[LabelClass]:
    """Return the classes of these names in the table's order, or refuse one without objects."""
    named = [find_class(name, classes, "split") for name in names]
    if ignored := [entry.name for entry in named if not entry.counts_in_percentages]:
        raise InputError(f"`split=` names {ignored[0]}, but a class that ends in * has no objects")
    return [entry for entry in classes if entry in named]


def border_network() -> ModuleType:
    """Return the module of the network that outlines teach, or say how to get torch."""
    return require("tiledseg.algorithms.cells.network", "outlines", "learning from outlines")
