"""The curves that drawing tools store as a few points, as ``(n, 2)`` points along them."""

import numpy as np
import scipy  # Loads `interpolate` only when it is used, which few commands need.

_STEP = 2  # Pixels between the points along a curve.
_FEWEST_STEPS = 8
_MOST_STEPS = 64


def bezier(controls: np.ndarray) -> np.ndarray:
    """Return a Bézier curve of any degree."""
    curve = scipy.interpolate.BPoly(controls[:, None], [0, 1])
    return curve(np.linspace(0, 1, _MOST_STEPS + 1))


def cubic_spline(knots: np.ndarray, is_closed: bool) -> np.ndarray:
    """Return ImageJ's spline, which has a continuous curvature."""
    nodes = _nodes(knots, is_closed)
    if len(nodes) < 3:
        return knots
    times = _centripetal_times(nodes)
    curve = scipy.interpolate.CubicSpline(
        times, nodes, bc_type="periodic" if is_closed else "natural"
    )
    return curve(_samples(times))


def catmull_rom(knots: np.ndarray) -> np.ndarray:
    """Return ASAP's closed spline, on which a knot's direction comes from its two neighbours."""
    nodes = _nodes(knots, is_closed=True)
    if len(nodes) < 4:
        return knots
    times = _centripetal_times(nodes)
    span_after = np.diff(times)[:, None]
    span_before = np.roll(span_after, 1, axis=0)
    leaving = np.diff(nodes, axis=0) / span_after
    arriving = np.roll(leaving, 1, axis=0)
    slopes = (arriving * span_after + leaving * span_before) / (span_before + span_after)
    curve = scipy.interpolate.CubicHermiteSpline(times, nodes, np.r_[slopes, slopes[:1]])
    return curve(_samples(times))


def _nodes(knots: np.ndarray, is_closed: bool) -> np.ndarray:
    """Return the knots without those of a double click; a closed curve ends on its first."""
    nodes = np.r_[knots, knots[:1]] if is_closed else knots
    return nodes[np.diff(nodes, axis=0, prepend=np.nan).any(axis=1)]


def _centripetal_times(nodes: np.ndarray) -> np.ndarray:
    """Return when a curve passes each node. Both tools take the root of the distance."""
    distances = np.linalg.norm(np.diff(nodes, axis=0), axis=1)
    return np.r_[0, np.cumsum(np.sqrt(distances))]


def _samples(times: np.ndarray) -> np.ndarray:
    distances = np.diff(times) ** 2
    steps = np.clip(distances // _STEP, _FEWEST_STEPS, _MOST_STEPS).astype(int)
    at_nodes = np.r_[0, np.cumsum(steps)]
    return np.interp(np.arange(at_nodes[-1] + 1), at_nodes, times)
