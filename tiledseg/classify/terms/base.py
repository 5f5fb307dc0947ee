"""What a term of the classifier provides."""

import abc
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from tiledseg.algorithms.features.channels import ChannelMix
from tiledseg.algorithms.features.scales import Scales
from tiledseg.algorithms.propagation.samples import LabelledPixels, uniform
from tiledseg.box import Box
from tiledseg.classify.view import ChunkView
from tiledseg.io.block import Block

FLOOR = np.float32(0.02)
"""Added to a share before its log is taken, so that no coarse term has a veto."""


@dataclass(frozen=True)
class Lesson:
    """What every term learns from.

    Attributes
    ----------
    labelled : LabelledPixels
    fits : ndarray of shape (fits, n)
        The pixels' weights. Fit 0 has them all, and each other lacks some whole strokes.
    held_out_by : ndarray of shape (n,)
        The fit that lacks each pixel, or 0 if none does.
    scores : ndarray of shape (fits, representatives, classes)
        Those that were propagated, for classes that are equally common.
    areas : ndarray of shape (classes,)
        Each class's estimated share of the image.
    scales : Scales
    mix : ChannelMix
        The index's.
    """

    labelled: LabelledPixels
    fits: np.ndarray
    held_out_by: np.ndarray
    scores: np.ndarray
    areas: np.ndarray
    scales: Scales
    mix: ChannelMix

    def of_coarse(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log scores of a coarse term's ``(..., n)`` shares: inside, and at borders.

        At a border, such a term is as likely as not to favour the far side.
        """
        across = uniform(self.labelled.hashes, 3).astype(np.float32)
        mixed = shares + across * (shares[..., self.labelled.partners] - shares)
        return np.log(shares + FLOOR), np.log(mixed + FLOOR)


@dataclass(frozen=True)
class Term(abc.ABC):
    """A log score for each class. Its fields are arrays, which a model stores.

    Attributes
    ----------
    name : str
    parts : tuple of str
        The names of its scores, each of which has a weight.
    """

    name: ClassVar[str]
    parts: ClassVar[tuple[str, ...]]

    @classmethod
    def weight_names(cls) -> list[str]:
        """Return the parts' names among those of all terms."""
        return [f"{cls.name}.{part}" for part in cls.parts]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undo `arrays`."""
        return cls(*(arrays[f"{cls.name}_{field.name}"] for field in dataclasses.fields(cls)))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All of it, by the names that a model stores."""
        fields = dataclasses.fields(self)
        return {f"{self.name}_{field.name}": getattr(self, field.name) for field in fields}


class Learner(Term):
    """A term that can be fitted to strokes."""

    @classmethod
    @abc.abstractmethod
    def sample(
        cls, view: ChunkView, window: Block, points: np.ndarray, hashes: np.ndarray
    ) -> np.ndarray | None:
        """Return ``(n, ...)`` values at ``(n, 3)`` scribbled pixels; None if it does not apply.

        `window` is as little of the view's block as the points' filters read.
        """

    @classmethod
    @abc.abstractmethod
    def fit(cls, samples: np.ndarray, lesson: Lesson) -> "Fitted[Self]":
        """Learn from what `sample` returned."""


class CellTerm(Learner):
    """A term that varies slowly, and so is computed on the grid of ids."""

    is_translation_free: ClassVar[bool] = True
    """Whether all chunks of one colour and one id get the same scores."""

    @abc.abstractmethod
    def on_cells(self, view: ChunkView, scores: np.ndarray) -> np.ndarray:
        """Return ``(parts, classes, z, y, x)`` over `view.part`, from the scores of each id."""


class PixelTerm(Term):
    """A term that is computed at every pixel."""

    reach: ClassVar[float]
    """The most by which one part can set a class back."""

    @abc.abstractmethod
    def add_to(
        self, coarse: np.ndarray, weights: np.ndarray, view: ChunkView, box: Box, with_logits: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the weighted parts to log scores ``(classes, z, y, x)`` on the grid of ids.

        They start where `box` does, which is a part of the chunk in whole cells of every level.
        Return 1 + the best class of each of its pixels and, if they are wanted, the sums.
        """


Learned = TypeVar("Learned", bound=Term, covariant=True)


@dataclass(frozen=True)
class Fitted(Generic[Learned]):
    """A term, and how it does on the scribbled pixels when their strokes are left out.

    Attributes
    ----------
    term : Term
    inside, at_borders : ndarray of shape (parts, classes, n)
        Its scores for the pixels as they are, and as they would be at a border with their partners.
    usual : tuple of float
        The weights from which the strokes must argue each part away.
    border_shares : ndarray of shape (n,), or float
        The chance that a pixel like each of these lies at a border, where the term can tell.
    """

    term: Learned
    inside: np.ndarray
    at_borders: np.ndarray
    usual: tuple[float, ...]
    border_shares: np.ndarray | float = 0.0
