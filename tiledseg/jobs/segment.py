"""The whole job in one call."""

from typing import Any, Unpack

from tiledseg.classify.exposure import Adapt
from tiledseg.io import storage
from tiledseg.io.options import ImageOptions
from tiledseg.jobs.build import build_index, check_delta
from tiledseg.jobs.index import Mode, SolveOptions, Solver, check_method, stride_for
from tiledseg.jobs.job import Task
from tiledseg.pipeline.features.choice import resolve_features
from tiledseg.progress import Progress, silent
from tiledseg.results.result import Result


class SegmentOptions(ImageOptions, SolveOptions, total=False):
    """The options for the image, the scribbles and the result, together."""


def segment(
    image: Any,
    scribbles: Any,
    *,
    mode: Mode = "classes",
    solver: Solver = "guided",
    adapt: Adapt | None = None,
    index: storage.PathLike | None = None,
    delta: float | None = None,
    stride: int | None = None,
    features: Any = None,
    tile: int | None = None,
    progress: Progress = silent,
    **options: Unpack[SegmentOptions],
) -> Result:
    """Index an image and solve for a set of strokes, on the current Dask scheduler.

    Parameters
    ----------
    image : path, URL, Image, or numpy, zarr, dask or xarray array
    scribbles : path, array or parsed GeoJSON
        In a mask, 0 is "not scribbled".
    mode, solver
        See `Index.segment`.
    adapt : {"auto", "always", "never"}, optional
        Whether a movie's frames are matched in exposure. ``auto``, the default, does so only if
        all of a frame's tones have moved together.
    index : path or URL, optional
        Where to keep or find the index; by default a temporary folder. On a cluster, give a
        path that the workers share. A movie has no index.
    delta, stride, features, tile, progress
        See `build_index`. For the published solver, the stride is 1 by default.
    **options
        See `ImageOptions`, `ScribbleOptions` and `ResultOptions`.

    Returns
    -------
    Result

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.random.default_rng(0).normal(size=(64, 64)) + 8 * (np.arange(64) >= 32)
    >>> scribbles = np.zeros((64, 64), np.uint8)
    >>> scribbles[10:50, 8], scribbles[10:50, 56] = 1, 2
    >>> tiledseg.segment(image, scribbles).labels[0, [20, 44]].compute().tolist()
    [1, 2]
    """
    check_delta(delta)
    check_method(mode, solver, features := resolve_features(features))
    task = Task.of(image, scribbles, mode, solver, dict(options, adapt=adapt), progress)
    settings: Any = {
        "delta": delta,
        "stride": stride_for(solver, stride),
        "features": features,
        "tile": tile,
    }
    if task.image.times:
        return task.on_movie(index, progress, **settings)
    regions = task.indexed_regions
    built = build_index(
        task.image, index, regions=regions, verify=False, progress=progress, **settings
    )
    return task.on_index(built, tile, progress)
