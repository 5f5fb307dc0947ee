"""Building an index, as users meet it: in one call, or stage by stage."""

import contextlib
from collections.abc import Iterator

from tiledseg.io import storage
from tiledseg.jobs.index import Index
from tiledseg.jobs.stages import Stages, index_for, locked_stages
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_INDEXING, Options
from tiledseg.pipeline.indexing.records import Pilot
from tiledseg.progress import Progress, reporter, silent


class Build:
    """An index under construction. Get one from `building`.

    Each stage does only what is still undone.
    """

    def __init__(self, stages: Stages) -> None:
        self._stages = stages

    def pilot(self) -> Pilot:
        """Fit the embedding, choose delta, and select the first representatives.

        Returns
        -------
        Pilot
            Its ``set`` has the ``embedding``, the ``delta``, and the ``points`` as ``(n, 16)``.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> with tiledseg.building(np.eye(64), None, delta=2) as build:
        ...     build.pilot().set.delta
        2.0
        """
        return self._stages.pilot()

    def select(self) -> None:
        """Index the chunks that need it, and check the others against their pixels.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> with tiledseg.building(np.eye(64), "unfinished.tsindex") as build:
        ...     build.select()
        >>> tiledseg.build_index(np.eye(64), "unfinished.tsindex").tiles_indexed
        0
        """
        self._stages.select()

    def merge(self) -> Index:
        """Merge the chunks' representatives, which finishes the index.

        Returns
        -------
        Index

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> with tiledseg.building(np.eye(64), None) as build:
        ...     build.select()
        ...     build.merge().is_constant
        False
        """
        return Index(self._stages.merge())


@takes(*FOR_INDEXING)
def building(
    image: object,
    path: storage.PathLike | None,
    *,
    overwrite: bool = False,
    progress: Progress | bool = silent,
    **options: object,
) -> contextlib.AbstractContextManager[Build]:
    """Lock an index and prepare it for its stages.

    Parameters
    ----------
    image, path, overwrite, progress
        As `build_index` takes them.

    Returns
    -------
    context manager of Build

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> with tiledseg.building(np.eye(64), "stages.tsindex") as build:
    ...     pilot = build.pilot()
    ...     build.select()
    ...     index = build.merge()
    >>> index.tiles_indexed
    1
    """
    progress = reporter(progress)
    given = Options.allowing(FOR_INDEXING, options)  # A wrong option is refused before `with`.

    @contextlib.contextmanager
    def context() -> Iterator[Build]:
        with locked_stages(image, path, given, progress, overwrite) as stages:
            yield Build(stages)

    return context()


@takes(*FOR_INDEXING)
def build_index(
    image: object,
    path: storage.PathLike | None = None,
    *,
    overwrite: bool = False,
    verify: bool = True,
    progress: Progress | bool = silent,
    **options: object,
) -> Index:
    """Run the pass that does not depend on strokes. An unfinished index resumes.

    With `regions`, only the chunks that they need are indexed, and a later call can add more.

    Parameters
    ----------
    image : path, URL, Image, or numpy, zarr, dask or xarray array
        Files and stores are referred to by path. Other arrays are copied into the index, once.
    path : path or URL, optional
        Where to keep the index. Without it, a temporary folder lasts while the index is in use.
    overwrite : bool
        Discard an index that is there.
    verify : bool
        Check all of a finished index now. Otherwise each part is checked when it is used.
    progress : callable or True, optional

    Returns
    -------
    Index

    Raises
    ------
    StaleIndexError
        If the index there was built from other pixels or settings, and `overwrite` is not set.

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves.
    >>> tiledseg.build_index(image, "halves.tsindex").tiles_indexed
    1
    >>> tiledseg.build_index(image, "halves.tsindex").tiles_indexed
    0
    """
    progress = reporter(progress)
    given = Options.allowing(FOR_INDEXING, options)
    return Index(index_for(image, path, given, progress, overwrite=overwrite, verify=verify))
