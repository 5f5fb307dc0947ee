"""A result's connected objects, as users meet them."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.box import Box
from tiledseg.export.objects import count_objects, describing_of
from tiledseg.export.rasters import Rasters
from tiledseg.io.image import Image, with_coordinates
from tiledseg.label.image import LabelledImage
from tiledseg.measuring.numbering import tiles_of
from tiledseg.measuring.objects import ObjectFiles, Objects
from tiledseg.options.groups import ObjectOptions
from tiledseg.pipeline.execution.dask_array import LazyArray, lazy_tiles, over_time
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.pipeline.execution.shared_storage import require_shared
from tiledseg.pipeline.execution.tempdir import TempDir
from tiledseg.progress import Progress
from tiledseg.results import tables

if TYPE_CHECKING:
    import anndata
    import geopandas
    import pandas


class Instances:
    """Numbered objects and their measurements. Get them from `Result.instances` or `measure`.

    ``len()`` counts them, and ``instances["pixels"]`` is a column of `table`.

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
    >>> scribbles = image * np.eye(64, dtype=int)
    >>> instances = tiledseg.segment(image, scribbles).instances()
    >>> len(instances), instances["x"].tolist()
    (2, [15.5, 47.5])
    """

    def __init__(self, objects: Objects, image: Image, folder: TempDir) -> None:
        self._objects = objects
        self._image = image
        self._folder = folder

    def __len__(self) -> int:
        return len(self._objects)

    def __repr__(self) -> str:
        return f"<tiledseg.Instances: {len(self):,} objects>"

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column]

    @functools.cached_property
    def table(self) -> dict[str, np.ndarray]:
        """The columns by name, with a row for each object. ``pandas.DataFrame`` takes it."""
        batches = list(self.batches())
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def batches(self) -> Iterator[dict[str, np.ndarray]]:
        """Yield `table` in parts of bounded size, for when all of it would not fit in memory.

        Yields
        ------
        dict of ndarray
            The columns, each of shape ``(objects,)``.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> instances = tiledseg.segment(image, scribbles).instances()
        >>> [batch["id"].tolist() for batch in instances.batches()]
        [[1, 2]]
        """
        return self._objects.batches()

    def to_pandas(self) -> "pandas.DataFrame":
        """Return `table` as pandas has it.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> ids = np.diag([3] * 8 + [0] * 8)
        >>> tiledseg.measure(ids, ids).to_pandas()["pixels"].tolist()
        [8]
        """
        return tables.objects_as_pandas(self.table)

    def to_geopandas(self) -> "geopandas.GeoDataFrame":
        """Return `table` with each centroid as a point: on the map, or else in level-0 pixels.

        Returns
        -------
        geopandas.GeoDataFrame

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> ids = np.diag([3] * 8 + [0] * 8)
        >>> tiledseg.measure(ids, ids).to_geopandas().geometry[0].wkt
        'POINT (4 4)'
        """
        return tables.objects_as_geopandas(self.table, self._image.grid)

    def to_anndata(self) -> "anndata.AnnData":
        """Return the channels' means as ``X``, centroids as ``spatial``, and the rest as ``obs``.

        Returns
        -------
        anndata.AnnData
            Of shape ``(objects, channels)``.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> ids = np.diag([3] * 8 + [0] * 8)
        >>> tiledseg.measure(ids, ids).to_anndata().X.tolist()
        [[3.0]]
        """
        return tables.objects_as_anndata(self.table)

    @functools.cached_property
    def ids(self) -> LazyArray:
        """A lazy array of uint32, shaped like the labels: each pixel's object, or 0."""
        files = self._objects.files
        frames = [
            lazy_tiles(
                "ids",
                identity=(files.location, number),
                function=functools.partial(_read, files, self._folder, number),
                tiles=tiles_of(files.ids),
                ndim=self._image.grid.ndim,
                dtype=np.uint32,
            )
            for number in range(files.ids.frames or 1)
        ]
        return with_coordinates(self._image, over_time(frames, self._image.times))


def instances_of(labelled: LabelledImage, options: ObjectOptions, progress: Progress) -> Instances:
    """Label everything in a temporary folder, which lasts as long as its objects do."""
    image, finishing = labelled.image, labelled.finishing
    describing = describing_of(options, labelled.shared_image, finishing)
    folder = TempDir()
    require_shared(folder.location, labelled.chunked.locations)
    executor = Executor(progress)
    is_movie = image.times is not None
    rasters = Rasters(f"{folder.location}/rasters", labelled.frames, is_movie, labelled.tiles)
    rasters.compute(executor)
    objects = count_objects(folder.location, rasters, finishing, describing, executor)
    return Instances(objects, image, folder)


def objects_of(instances: Instances) -> Objects:
    """Return what lies behind them, for the rest of this package."""
    return instances._objects


def _read(files: ObjectFiles, folder: TempDir, frame_number: int, tile: Box) -> np.ndarray:
    folder.require_present()
    return files.read_ids(frame_number, tile)
