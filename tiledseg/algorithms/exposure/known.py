"""Recognising the tones of the training images in another image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.exposure.tones import Exposure, Patches, Tones

WINDOW = 2.5
"""Spreads around a tone, within which patches may belong to it."""
_LEAST_SPREAD = 0.015  # Of the range of colours. A smaller shift changes no label.
_VISIBLE = 0.003  # Of an image's patches.
_OFF_CENTRE = 0.6  # Spreads by which the median of a tone's patches may miss it.
_MAD_TO_DEVIATION = 1.4826


def centre_and_spread(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the median of ``(n, channels)`` colours, and their robust deviation from it."""
    centre = np.median(colours, axis=0)
    return centre, _MAD_TO_DEVIATION * np.median(np.abs(colours - centre), axis=0)


@dataclass(frozen=True)
class KnownTones:
    """The tones of each image that was trained on.

    Attributes
    ----------
    colours, spreads : ndarray of shape (n, channels)
        The median of a tone's patches, and their robust deviation from it.
    numbers : ndarray of shape (n,)
        Which of the `Tones` each is.
    """

    colours: np.ndarray
    spreads: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, images: Sequence[Patches], tones: Tones) -> "KnownTones":
        """Measure each tone in each image that shows it."""
        colours, spreads, numbers = [], [], []
        for patches in images:
            nearest = tones.nearest(patches.colours)
            for number in np.flatnonzero(np.bincount(nearest) >= _VISIBLE * len(nearest)):
                centre, spread = centre_and_spread(patches.colours[nearest == number])
                colours.append(centre)
                spreads.append(spread)
                numbers.append(number)
        least = _LEAST_SPREAD * tones.span
        return cls(np.array(colours), np.maximum(spreads, least), np.array(numbers))

    @classmethod
    def guessed(cls, tones: Tones) -> "KnownTones":
        """Return the tones of a model that did not measure them, each as wide as its texture."""
        numbers = np.flatnonzero(tones.shares.reshape(-1, 2).sum(axis=1) >= _VISIBLE)
        spread = max(2 * tones.contrasts[0], _LEAST_SPREAD) * tones.span
        return cls(tones.centres[numbers], np.tile(spread, (len(numbers), 1)), numbers)

    def __add__(self, other: "KnownTones") -> "KnownTones":
        return KnownTones(
            np.concatenate([self.colours, other.colours]),
            np.concatenate([self.spreads, other.spreads]),
            np.concatenate([self.numbers, other.numbers]),
        )

    def pooled(self) -> "KnownTones":
        """Return each tone once, as it is in the typical image."""
        numbers = np.unique(self.numbers)
        colours = [np.median(self.colours[self.numbers == number], axis=0) for number in numbers]
        spreads = [np.median(self.spreads[self.numbers == number], axis=0) for number in numbers]
        return KnownTones(np.array(colours), np.array(spreads), numbers)

    def find(self, patches: Patches, exposure: Exposure, tolerance: float = _OFF_CENTRE) -> "Found":
        """Return the known tones that an image so exposed shows, within `tolerance` spreads."""
        colours = exposure(patches.colours)
        members = np.zeros((len(self.colours), len(colours)), np.bool_)
        for row, colour, spread in zip(members, self.colours, self.spreads, strict=True):
            gaps = (colours - colour) / spread
            is_near = np.square(gaps).mean(axis=1) < WINDOW**2
            # The flank of another tone can reach into the window, but is not centred in it.
            if is_near.mean() >= _VISIBLE:
                row[:] = is_near & (np.abs(np.median(gaps[is_near], axis=0)).max() < tolerance)
        is_shown = members.any(axis=1)
        return Found(
            exposure,
            self.colours[is_shown],
            self.spreads[is_shown],
            distinct=len(set(self.numbers[is_shown])),
            largest=float(members.mean(axis=1).max()),
            share=float(members.any(axis=0).mean()),
        )


@dataclass(frozen=True)
class Found:
    """The known tones in an image, under one exposure.

    Attributes
    ----------
    exposure : Exposure
    colours, spreads : ndarray of shape (n, channels)
    distinct : int
        How many they are, if a tone that several training images have counts once.
    largest, share : float
        The share of the image that the largest has, and that all have together.
    """

    exposure: Exposure
    colours: np.ndarray
    spreads: np.ndarray
    distinct: int
    largest: float
    share: float

    def moves(self, start: Exposure) -> np.ndarray:
        """Return how far each is from where `start` puts it, as ``(n, channels)``."""
        return np.abs(start(self.exposure.undone(self.colours)) - self.colours)
