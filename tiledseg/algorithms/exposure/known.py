"""Recognising the tones of the training images in another image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure, Patches, Tones

WINDOW = 2.5
"""Spreads around a tone, within which patches may belong to it."""
QUANTILES = (0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98)
_LEAST_SPREAD = 0.015  # Of the range of colours. A smaller shift changes no label.
_VISIBLE = 0.003  # Of an image's patches.
_OFF_CENTRE = 0.6  # Spreads by which the median of a tone's patches may miss it.
_MOST_TEXTURE = 2.0  # Times the median.
_MAD_TO_DEVIATION = 1.4826


def centre_and_spread(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median of ``(n, channels)`` colours, and their robust deviation from it."""
    centre = np.median(colours, axis=0)
    return centre, _MAD_TO_DEVIATION * np.median(np.abs(colours - centre), axis=0)


@dataclass(frozen=True)
class Peaks:
    """Colours around which patches gather, and their spreads, both ``(n, channels)``."""

    colours: np.ndarray
    spreads: np.ndarray


@dataclass(frozen=True)
class KnownTones:
    """The tones of each image that was trained on.

    Attributes
    ----------
    colours, spreads : ndarray of shape (n, channels)
        The median of a tone's patches, and their robust deviation from it.
    numbers : ndarray of shape (n,)
        Which of the `Tones` each is.
    textures : ndarray of shape (n, channels)
        The deviation within a patch, up to which it lies inside the tone and not on an edge.
    quantiles : ndarray of shape (images, len(QUANTILES), channels)
        Of all the patches of each image.
    """

    colours: np.ndarray
    spreads: np.ndarray
    numbers: np.ndarray
    textures: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def of(cls, images: Sequence[Patches], tones: Tones) -> "KnownTones":
        """Measure each tone in each image that shows it."""
        colours, spreads, numbers, textures = [], [], [], []
        for patches in images:
            nearest = tones.nearest(patches.colours)
            for number in np.flatnonzero(np.bincount(nearest) >= _VISIBLE * len(nearest)):
                centre, spread = centre_and_spread(patches.colours[nearest == number])
                colours.append(centre)
                spreads.append(spread)
                numbers.append(number)
                textures.append(_MOST_TEXTURE * np.median(patches.deviations[nearest == number], 0))
        least = _LEAST_SPREAD * tones.span
        return cls(
            colours=np.array(colours),
            spreads=np.maximum(spreads, least),
            numbers=np.array(numbers),
            textures=np.maximum(textures, least),
            quantiles=np.array(
                [np.quantile(patches.colours, QUANTILES, axis=0) for patches in images]
            ),
        )

    @property
    def is_measured(self) -> bool:
        """Whether they were measured in each image, and not guessed from the pool of all."""
        return len(self.quantiles) > 0

    def __add__(self, other: "KnownTones") -> "KnownTones":
        return KnownTones(
            np.concatenate([self.colours, other.colours]),
            np.concatenate([self.spreads, other.spreads]),
            np.concatenate([self.numbers, other.numbers]),
            np.concatenate([self.textures, other.textures]),
            np.concatenate([self.quantiles, other.quantiles]),
        )

    def pooled(self) -> "Peaks":
        """Return each tone once, as it is in the typical image, in the order of their numbers."""
        by_tone = [self.numbers == number for number in np.unique(self.numbers)]
        colours = [np.median(self.colours[rows], axis=0) for rows in by_tone]
        spreads = [np.median(self.spreads[rows], axis=0) for rows in by_tone]
        return Peaks(np.array(colours), np.array(spreads))

    def find(
        self, patches: Patches, exposure: Exposure, tolerance: float = _OFF_CENTRE
    ) -> "Recognition":
        """Return the known tones that an image so exposed shows, within `tolerance` spreads."""
        colours = exposure(patches.colours)
        members = np.zeros((len(self.colours), len(colours)), np.bool_)
        for row, colour, spread in zip(members, self.colours, self.spreads, strict=True):
            gaps = (colours - colour) / spread
            is_near = np.square(gaps).mean(axis=1) < WINDOW**2
            # The flank of another tone can reach into the window, but is not centred in it.
            if is_near.mean() >= _VISIBLE:
                row[:] = is_near & (np.abs(np.median(gaps[is_near], axis=0)).max() < tolerance)
        # Edges between two tones take every value in between, and so prove nothing.
        deviations = patches.deviations * exposure.gain
        is_inside = np.array([(deviations / most).mean(axis=1) < 1 for most in self.textures])
        is_shown = members.any(axis=1)
        return Recognition(
            exposure,
            self.colours[is_shown],
            self.spreads[is_shown],
            distinct=len(set(self.numbers[is_shown])),
            largest=float((members & is_inside).mean(axis=1).max()),
            members=np.any(members, axis=0),
        )


@dataclass(frozen=True)
class Recognition:
    """The known tones in an image, under one exposure.

    Attributes
    ----------
    exposure : Exposure
    colours, spreads : ndarray of shape (n, channels)
    distinct : int
        How many they are, if a tone that several training images have counts once.
    largest : float
        The share of the image that the largest has, without edges.
    members : ndarray of bool, shape (patches,)
        The patches that have any of them.
    """

    exposure: Exposure
    colours: np.ndarray
    spreads: np.ndarray
    distinct: int
    largest: float
    members: np.ndarray

    @property
    def share(self) -> float:
        """The share of the image that all have together."""
        return float(self.members.mean())

    def moves(self, start: Exposure) -> np.ndarray:
        """Return how far each is from where `start` puts it, as ``(n, channels)``."""
        return np.abs(start(self.exposure.undone(self.colours)) - self.colours)
