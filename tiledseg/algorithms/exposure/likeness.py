"""How unlike the training images an image is, with a shift and without one.

Some shift can be fitted to most images, even to a part of a training image, since a part holds the
classes in other shares than the whole. So every shift is weighed against leaving the image alone.
"""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.exposure.known import QUANTILES, WINDOW, KnownTones
from tiledseg.algorithms.exposure.tones import Patches, Tones

_SLACK = 0.004  # Of the range of colours. Without it, the ranks within even glass would count.
# These are shares of an image's patches.
_SAME_SCENE = 0.02  # The gap between two samples of one image.
_ALIKE = 0.05
_FAR = 0.25
_MUCH_STRANGER = 0.2
# Times by which a shift must narrow the gap.
_LEAD_IF_NEAR = 6
_LEAD_IF_FAR = 2


@dataclass(frozen=True)
class Unlikeness:
    """Two shares of an image's patches, which are near 0 for a training image.

    Attributes
    ----------
    gap : float
        The Kolmogorov-Smirnov distance to the nearest training image, at its stored quantiles and
        in the worst channel. It is 1 for a model that has no quantiles.
    strange : float
        The patches that lie outside the training images' range, or near none of their tones. Unlike
        `gap`, it does not grow if only the classes' shares change.
    """

    gap: float
    strange: float

    @classmethod
    def of(cls, patches: Patches, tones: Tones, known: KnownTones) -> "Unlikeness":
        """Measure patches that are in the training images' values."""
        slack = _SLACK * tones.span
        colours = patches.colours
        gaps = [_gap(colours, quantiles, slack) for quantiles in known.quantiles]
        low, high = tones.limits
        is_outside = ((colours < low - slack) | (colours > high + slack)).any(axis=1)
        has_tone = np.zeros(len(colours), np.bool_)
        for colour, spread in zip(known.colours, known.spreads, strict=True):
            has_tone |= np.square((colours - colour) / spread).mean(axis=1) < WINDOW**2
        return cls(min(gaps, default=1.0), float(np.mean(is_outside | ~has_tone)))

    @property
    def is_slight(self) -> bool:
        """Whether the image has the histogram of a training image, and so has not shifted."""
        return self.gap <= _ALIKE

    def is_less_than(self, other: "Unlikeness") -> bool:
        """Return whether either share is smaller than that of an image which may have shifted."""
        return not other.is_slight and (self.gap < other.gap or self.strange < other.strange)

    def is_clearly_less_than(self, other: "Unlikeness") -> bool:
        """Return whether it is smaller by more than a shift gains on a part of a training image."""
        if other.is_slight:
            return False
        is_same_scene = self.gap < min(_SAME_SCENE, other.gap / _LEAD_IF_NEAR)
        is_much_nearer = other.gap > _FAR and self.gap < other.gap / _LEAD_IF_FAR
        return is_same_scene or is_much_nearer or other.strange - self.strange > _MUCH_STRANGER


def _gap(colours: np.ndarray, quantiles: np.ndarray, slack: np.ndarray) -> float:
    """Return the most by which the share of colours below any of `quantiles` misses its own."""
    wanted = np.array(QUANTILES)[:, None]
    fewest = (colours[:, None] < quantiles - slack).mean(axis=0)
    most = (colours[:, None] <= quantiles + slack).mean(axis=0)
    return float(np.maximum(fewest - wanted, wanted - most).max(initial=0))
