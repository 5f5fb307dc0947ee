"""How common each class is, and how far that decides where the strokes do not."""

import numpy as np

_AREA_FLOOR = 0.005
_POWER_OF_DRAWING = 1.4
# Strokes make all classes look equally common, so rare ones would claim every doubtful pixel. The
# full prior would instead lose them, which costs more in IoU. So powers of the areas are used.
_PRIOR_IN_SCORES = 0.35
_PRIOR_IN_BIAS = 0.05
# A few strokes show all of a rare class, but not of a common one. So that gets what is unfamiliar.
_PRIOR_WHEN_UNFAMILIAR = 5.0
_MOST_LEAD = 3.1  # With more, a vast background would take much of what is rare in a volume.
_HALF_UNFAMILIAR = 0.55
_UNFAMILIAR_FLOOR = 0.15  # Added to the areas, so that none of several small classes is favoured.


def estimate_areas(mapped: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Estimate each class's share of the image, from what it wins and how much of it was drawn.

    People draw more of what is common. The sample is bounded, so a large polygon cannot insist.
    """
    evidence = mapped * np.bincount(classes) ** _POWER_OF_DRAWING
    return evidence / evidence.sum() + _AREA_FLOOR


def with_priors(
    shares: np.ndarray,
    areas: np.ndarray,
    unfamiliar: np.ndarray,
    support: np.ndarray,
    scarcity: float,
) -> np.ndarray:
    """Favour the common classes, and more so for representatives that are unlike every stroke.

    A class gets such a one only as far as its strokes have the colour, by `colour_support`. A
    colony that has outgrown all that were drawn on is unfamiliar, but plainly no background.
    """
    far = 1 / (1 + (_HALF_UNFAMILIAR / np.maximum(unfamiliar, 1e-3)) ** 4)
    far *= 1 - scarcity  # Beside a few clicks all is unfamiliar, and the areas are guesses.
    plausible = np.sqrt(support / support.max(axis=1, keepdims=True))
    lead = (areas + _UNFAMILIAR_FLOOR) / (areas.min() + _UNFAMILIAR_FLOOR)
    lead = np.minimum(lead, _MOST_LEAD)
    weighted = shares * areas**_PRIOR_IN_SCORES
    weighted *= lead ** (_PRIOR_WHEN_UNFAMILIAR * far[:, None] * plausible)
    return weighted / weighted.sum(axis=1, keepdims=True)


def with_mild_prior(shares: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """Favour the classes that win much of the image by the root of that, as objects mode wants."""
    weighted = shares * np.sqrt(mapped + 2 * _AREA_FLOOR)
    return weighted / weighted.sum(axis=1, keepdims=True)


def bias_of(areas: np.ndarray) -> np.ndarray:
    """Return what is added to each class's log score everywhere."""
    return (_PRIOR_IN_BIAS * np.log(areas)).astype(np.float32)
