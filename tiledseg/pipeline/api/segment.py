"""The whole job in one call."""

from typing import Any, Unpack

from tiledseg.io import storage
from tiledseg.io.image import open_image
from tiledseg.io.options import ImageOptions
from tiledseg.io.scribbles.base import ScribbleOptions
from tiledseg.pipeline.api.build import build_index
from tiledseg.pipeline.api.index import Mode, Solver, check_method, stride_for
from tiledseg.pipeline.api.result import Result
from tiledseg.pipeline.predict.objects import require_objects_fit
from tiledseg.pipeline.source.chunked_image import ChunkedImage
from tiledseg.pipeline.strokes.strokes import read_strokes
from tiledseg.progress import Progress, silent


class SegmentOptions(ImageOptions, ScribbleOptions, total=False):
    """The options for the image and for the scribbles, together."""


def split_options(options: Any) -> tuple[Any, Any]:
    """Return the image's options and the scribbles'."""
    for_scribbles = {k: v for k, v in options.items() if k in ScribbleOptions.__annotations__}
    return {k: v for k, v in options.items() if k not in for_scribbles}, for_scribbles


def segment(
    image: Any,
    scribbles: Any,
    *,
    mode: Mode = "classes",
    solver: Solver = "guided",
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
    index : path or URL, optional
        Where to keep or find the index; by default a temporary folder. On a cluster, give a
        path that the workers share.
    delta, stride, features, tile, progress
        See `build_index`. For the published solver, the stride is 1 by default.
    **options
        See `ImageOptions` and `ScribbleOptions`.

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
    check_method(mode, solver)
    for_image, for_scribbles = split_options(options)
    opened = open_image(image, **for_image)
    strokes = read_strokes(scribbles, opened, progress=progress, **for_scribbles)
    if mode == "objects":
        require_objects_fit(ChunkedImage.of(opened), strokes, solver)
    built = build_index(
        opened,
        index,
        delta=delta,
        stride=stride_for(solver, stride),
        features=features,
        tile=tile,
        verify=False,
        progress=progress,
    )
    return built.segment(strokes, mode=mode, solver=solver, tile=tile, progress=progress)
