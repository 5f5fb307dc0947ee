"""When a movie's frames were taken."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class _Unit(NamedTuple):
    seconds: float
    symbol: str  # OME-XML's.
    spellings: tuple[str, ...] = ()


_UNITS = {  # By OME-Zarr's names.
    "nanosecond": _Unit(1e-9, "ns", ("nsec",)),
    "microsecond": _Unit(1e-6, "µs", ("μs", "us", "usec", "µsec")),
    "millisecond": _Unit(1e-3, "ms", ("msec",)),
    "second": _Unit(1, "s", ("sec",)),
    "minute": _Unit(60, "min"),
    "hour": _Unit(3600, "h", ("hr",)),
    "day": _Unit(86_400, "d"),
}
_JITTER = 0.05  # Of the interval. A microscope's clock is never exact.


@dataclass(frozen=True)
class Timing:
    """The times of a file's frames. The default only counts them.

    Attributes
    ----------
    interval : float
        From one frame to the next; the mean, if there are `stamps`.
    unit : str or None
        OME-Zarr's name, such as ``"second"``; None if the file names no unit that is known.
    start : float
        The first frame's time.
    stamps : tuple of float
        Each frame's time, if the file lists them.
    epoch : str or None
        The date and time, in ISO 8601, from which the times count.
    """

    interval: float = 1.0
    unit: str | None = None
    start: float = 0.0
    stamps: tuple[float, ...] = ()
    epoch: str | None = None

    @property
    def symbol(self) -> str | None:
        """OME-XML's symbol for the unit."""
        return _UNITS[self.unit].symbol if self.unit else None

    def time_of(self, frame: int) -> float:
        """Return a frame's time, in `unit`."""
        return self.stamps[frame] if self.stamps else self.start + frame * self.interval

    def seconds_of(self, frame: int) -> float | None:
        """Return a frame's time in seconds, if its unit is known."""
        return self.time_of(frame) * _UNITS[self.unit].seconds if self.unit else None

    def date_of(self, frame: int) -> datetime.datetime | None:
        """Return when a frame was taken, if the file has dates."""
        seconds = self.seconds_of(frame)
        if not self.epoch or seconds is None:
            return None
        return datetime.datetime.fromisoformat(self.epoch) + datetime.timedelta(seconds=seconds)

    def step_between(self, frames: Sequence[int]) -> float | None:
        """Return the time from each of some frames to the next, or None if it is uneven."""
        if len(frames) < 2:
            return self.interval
        times = np.array([self.time_of(frame) for frame in frames])
        even, step = np.linspace(times[0], times[-1], len(times), retstep=True)
        return float(step) if step > 0 and np.abs(times - even).max() <= _JITTER * step else None


def every(interval: str | float | None, unit: object, start: float = 0.0) -> Timing | None:
    """Return the timing of evenly spaced frames, or None if no interval is stated."""
    if not interval or not 0 < float(interval) < np.inf:
        return None
    return Timing(float(interval), _unit_name(unit), start)


def stamped(times: ArrayLike, unit: object = None) -> Timing | None:
    """Return the timing of frames with a date, a duration or a number each; else None.

    A number's unit may name an epoch as CF does, as in ``days since 2020-01-01``.
    """
    times = np.asarray(times)
    epoch = None
    if times.dtype.kind == "M" and times.size:
        epoch = str(times[0].astype("M8[us]"))
        times = times - times[0]
    if times.dtype.kind == "m":
        times = times / np.timedelta64(1, "s")
        unit = "s"
    elif since := re.fullmatch(r"(\w+) since (\d{4}-\d\d-\d\d[ T\d:.]*)", str(unit)):
        unit = since[1]
        epoch = since[2].strip()
    if times.dtype.kind not in "iuf" or times.size < 2 or not np.isfinite(times).all():
        return None
    stamps = tuple(times.astype(float).tolist())
    if len(set(stamps)) == 1:  # Writers put the same time on all frames where they know none.
        return None
    interval = (stamps[-1] - stamps[0]) / (len(stamps) - 1)
    return Timing(interval, _unit_name(unit), stamps[0], stamps, epoch)


def _unit_name(unit: object) -> str | None:
    given = str(unit).strip().lower().replace("\\u00b5", "µ")
    for name, known in _UNITS.items():
        if {given, given.removesuffix("s")} & {name, known.symbol, *known.spellings}:
            return name
    return None
