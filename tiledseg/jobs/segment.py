"""The whole job in one call."""

from tiledseg.jobs.job import Job
from tiledseg.jobs.model import unwrapped
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_SEGMENTING, Options
from tiledseg.progress import Progress, reporter, silent
from tiledseg.results.result import Result


@takes(*FOR_SEGMENTING)
def segment(
    image: object, scribbles: object, *, progress: Progress | bool = silent, **options: object
) -> Result:
    """Index an image and solve for a set of strokes, on the current Dask scheduler.

    Parameters
    ----------
    image : path, URL, Image, or numpy, zarr, dask or xarray array
    scribbles : path, array of shape ([z,] y, x) or parsed GeoJSON
        In a mask, 0 is "not scribbled". A `Model` may stand in their place.
    progress : callable or True, optional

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
    progress = reporter(progress)
    given = Options.allowing(FOR_SEGMENTING, options)
    return Job.of(image, unwrapped(scribbles), given, progress).run(progress)
