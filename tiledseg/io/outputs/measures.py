"""What is measured of a result, before it becomes the rows of a table."""

from dataclasses import dataclass
from typing import NamedTuple

from tiledseg.classes import LabelClass
from tiledseg.intervals import Estimate

UNGRADED = -1
"""The grade of an object that lacks the measurement, as an enclosed cell lacks a ring."""


@dataclass(frozen=True)
class ClassArea:
    """How much of the image, or of one region or frame, one class covers.

    `pixels`, `measure` and `percent` count the labels, whose error only check points can tell.

    Attributes
    ----------
    label : LabelClass
    pixels : int
    measure : float or None
        Area or volume, in the unit of `Grid.measure_name`; None if the image is not calibrated.
    percent : float or None
        Of all classes whose names do not end in ``*``; None for those that do.
    region : str or None
    time : int or None
        For a movie.
    seconds : float or None
    date : str or None
        When that frame was taken, if the file says. The date is in ISO 8601.
    count : int or None
        The class's objects, if they were counted.
    density : float or None
        Objects for each unit of `reference`.
    reference : float or None
        The `measure` in which objects were counted: that of all classes, less what was taken out.
    percent_of_count : float or None
        The class's share of the objects: of the split classes' if any were split.
    positive : int or None
        The objects that reach the first threshold of `positive=`.
    ungraded : int
        The objects that lack that measurement. They are in no positive share or `h_score`.
    h_score : float or None
        With three thresholds: 100 times the objects' mean grade, from 0 to 300.
    gain, offset : tuple of float, or None
        For a model or a movie: each channel was labelled as ``gain * value + offset``.
    checks : int or None
        The answered check points there, if any were given.
    estimated_pixels, estimated_measure, estimated_percent : Estimate or None
        From those points, if they are enough.
    accuracy : Estimate or None
        The share of all classes' area there that is labelled rightly.
    is_as_drawn : bool
        Whether `accuracy` is that of an earlier map, from which the points were drawn.

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.random.default_rng(0).normal(size=(64, 64)) + 8 * (np.arange(64) >= 32)
    >>> scribbles = np.zeros((64, 64), np.uint8)
    >>> scribbles[10:50, 8], scribbles[10:50, 56] = 1, 2
    >>> areas = tiledseg.segment(image, scribbles, spacing=[0.5]).save("areas.csv")
    >>> [(area.label.name, area.pixels, area.measure) for area in areas]
    [('1', 2048, 512.0), ('2', 2048, 512.0)]
    """

    label: LabelClass
    pixels: int
    measure: float | None
    percent: float | None
    region: str | None = None
    time: int | None = None
    count: int | None = None
    density: float | None = None
    reference: float | None = None
    gain: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None
    seconds: float | None = None
    date: str | None = None
    checks: int | None = None
    estimated_pixels: Estimate | None = None
    estimated_measure: Estimate | None = None
    estimated_percent: Estimate | None = None
    accuracy: Estimate | None = None
    is_as_drawn: bool = False
    percent_of_count: float | None = None
    positive: int | None = None
    h_score: float | None = None
    ungraded: int = 0


class Moment(NamedTuple):
    """A frame: its time point, and its time in seconds and its date if the file has them."""

    time: int
    seconds: float | None
    date: str | None


@dataclass(frozen=True)
class Change:
    """How much of one class in a frame is another, or the same, in the next."""

    earlier: Moment
    later: Moment
    region: str | None
    before: LabelClass
    after: LabelClass
    pixels: int
    measure: float | None


@dataclass(frozen=True)
class Checked:
    """What check points say of a whole result or cohort.

    Attributes
    ----------
    areas : list of ClassArea
        Of all frames, regions and images together; none if some images had no checks.
    answered, left_out : int
        The points that the estimates rest on, and the others.
    passed_over : int
        Points without a class that come before the last with one. The estimates take them to be
        like the others.
    is_calibrated : bool
        Whether they have recalibrated the classifier.
    is_as_drawn : bool
        Whether `accuracy` is that of the map from which they were drawn. It is once the strokes,
        the edits or the model have changed, since those may have been mended at the points.

    Examples
    --------
    >>> tumour = ClassArea(LabelClass("Tumour", 1, (200, 0, 0)), 900, None, 90.0)
    >>> Checked([tumour], 5, 195, 0, is_calibrated=False, is_as_drawn=False).accuracy is None
    True
    """

    areas: list[ClassArea]
    answered: int
    left_out: int
    passed_over: int
    is_calibrated: bool
    is_as_drawn: bool

    @property
    def accuracy(self) -> Estimate | None:
        """The share of the area that is labelled rightly; None with too few points."""
        return self.areas[0].accuracy if self.areas else None
