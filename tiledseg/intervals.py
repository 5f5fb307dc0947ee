"""A figure with its error bar."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """A value that was estimated from check points, and its 95% confidence interval.

    Attributes
    ----------
    value, low, high : float

    Examples
    --------
    >>> Estimate(0.25, 0.2, 0.32).times(100)
    Estimate(value=25.0, low=20.0, high=32.0)
    """

    value: float
    low: float
    high: float

    @property
    def half_width(self) -> float:
        """Half of the interval's length."""
        return (self.high - self.low) / 2

    def times(self, factor: float) -> "Estimate":
        """Return the estimate in another unit.

        Examples
        --------
        >>> Estimate(2.0, 1.0, 4.0).times(10).high
        40.0
        """
        return Estimate(*(float(factor * number) for number in self))
