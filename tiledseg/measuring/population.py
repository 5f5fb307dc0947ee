"""The classes that are parted together, and their objects in a window of finished labels."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from tiledseg.algorithms.cells import borders, coarse
from tiledseg.algorithms.cells.rule import ObjectRule
from tiledseg.box import Box, Triple, triple
from tiledseg.classes import LabelClass, find_class
from tiledseg.errors import InputError
from tiledseg.io.extras import require
from tiledseg.label.finishing import Finishing
from tiledseg.measuring.scene import FINE, Scene, along_axes, mask_of, read_every

_REACH = 4  # Radii that are seen around a tile.
_LEAST_REACH = 3  # With fewer, tiles disagree on where objects part.
_MOST_SEEN = 2**28  # Pixels around a tile.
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

    def halo(self, scene: Scene) -> Triple:
        """Return the pixels around a tile that `numbers` needs in its window."""
        if self._step(scene) > 1:  # It then reads the far ones itself.
            return halo_for(0, scene.aspect)
        return halo_for(self.rule.parting.radius(scene.aspect), scene.aspect)

    def require_partable(self, scene: Scene) -> None:
        """Refuse objects so large that each tile would have to read too much around it."""
        radius = self.rule.parting.radius(scene.aspect)
        seen = np.minimum(along_axes(2 * _REACH * radius, scene.aspect), scene.whole.shape)
        if math.prod(filter(None, seen.tolist())) > _MOST_SEEN:
            raise InputError(
                f"the objects of `split=` have a radius of about {radius:,.0f} pixels, which is "
                "too large to part; work on a coarser `level=` or `mpp=`"
            )

    def numbers(self, scene: Scene, window: Box, labels: np.ndarray) -> np.ndarray:
        """Return a number for each object in a window of labels, and 0 elsewhere."""
        mask = mask_of(labels, self.classes)
        if not mask.any():
            return np.zeros(mask.shape, np.int32)
        if self._step(scene) > 1:
            found = self._parted_coarsely(scene, window, mask)
        else:
            found = self._parted(scene, window, FINE, mask)
        may_join = [entry for entry in scene.frame.classes if entry not in scene.frame.taken_out]
        if self.rule.network:
            return borders.only_touching(np.where(mask_of(labels, may_join), found, 0), mask)
        # A hole of a class that is counted, such as a vacuole, stays an object of its own.
        fills = [entry for entry in may_join if not entry.counts_in_percentages]
        return np.where(mask | mask_of(labels, fills), found, 0)

    def _step(self, scene: Scene) -> int:
        """Return by how much the grid must be coarser for a halo to hold the objects."""
        _, most = _HALOS[3 if scene.aspect[0] else 2]
        return math.ceil(_LEAST_REACH * self.rule.parting.radius(scene.aspect) / most)

    def _parted(self, scene: Scene, window: Box, stride: Triple, mask: np.ndarray) -> np.ndarray:
        """Part the mask of every `stride`-th pixel of a window."""
        share = 1 / math.prod(stride)
        parting = self.rule.parting.scaled(share)
        aspect = coarse.aspect_at(stride, scene.aspect)
        if self.rule.network:
            chances = read_every(functools.partial(self._chances, scene), window, stride)
            return borders.objects_of(chances, parting, aspect)
        planes = read_every(scene.planes, window, stride) if parting.brightness else None
        return parting(mask, planes, aspect, share * self.least)

    def _parted_coarsely(self, scene: Scene, window: Box, mask: np.ndarray) -> np.ndarray:
        stride = coarse.stride_of(self._step(scene), scene.aspect)
        reach = _REACH * self.rule.parting.radius(scene.aspect)
        wide = window.grown(along_axes(reach, scene.aspect)) & scene.whole
        wide_mask = mask_of(read_every(scene.labels, wide, stride), self.classes)
        numbers = self._parted(scene, wide, stride, wide_mask)
        if self.rule.network:  # Its objects have edges of their own.
            return coarse.enlarged(numbers, wide.coarsened(stride), stride, window)
        return coarse.fitted(numbers, wide.coarsened(stride), stride, window, mask)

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
