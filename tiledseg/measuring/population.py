"""The classes that are parted together, and their objects in a window of finished labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from tiledseg.algorithms.cells import borders
from tiledseg.algorithms.cells.rule import ObjectRule
from tiledseg.box import Box, Triple, triple
from tiledseg.classes import LabelClass, find_class
from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.label.finishing import Finishing
from tiledseg.measuring.scene import Scene, along_axes, mask_of

_REACH = 4  # Radii that are seen around a tile.
_HALOS = {2: (32, 256), 3: (8, 48)}  # The least and the most pixels, by the number of axes.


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
    return along_axes(reach, aspect)


def classes_to_split(names: Sequence[str], classes: Sequence[LabelClass]) -> list[LabelClass]:
    """Return the classes of these names in the table's order, or refuse one without objects."""
    named = [find_class(name, classes, "split") for name in names]
    if ignored := [entry.name for entry in named if not entry.counts_in_percentages]:
        raise InputError(f"`split=` names {ignored[0]}, but a class that ends in * has no objects")
    return [entry for entry in classes if entry in named]


def border_network() -> ModuleType:
    """Return the module of the network that outlines teach, or say how to get torch."""
    return require("tiledseg.algorithms.cells.network", "outlines", "learning from outlines")
