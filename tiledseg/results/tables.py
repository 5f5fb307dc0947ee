"""Tables as pandas, GeoPandas and AnnData have them. None of those is a dependency."""

import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.errors import InputError
from tiledseg.grid import Grid, apply_matrix
from tiledseg.io.outputs.areas import area_rows
from tiledseg.io.outputs.measures import ClassArea
from tiledseg.io.outputs.object_table import Columns

if TYPE_CHECKING:
    import anndata
    import geopandas
    import pandas


class Areas(list[ClassArea]):
    """A list of `ClassArea`, for each frame, region and class."""

    def __init__(self, areas: Iterable[ClassArea], measure_name: str | None) -> None:
        super().__init__(areas)
        self._measure_name = measure_name

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the rows and columns of a ``.csv`` output."""
        return _installed("pandas").DataFrame(area_rows(self, self._measure_name))


def objects_as_pandas(table: Columns) -> "pandas.DataFrame":
    """Return a row for each object."""
    return _installed("pandas").DataFrame(table)


def objects_as_geopandas(table: Columns, grid: Grid) -> "geopandas.GeoDataFrame":
    """Return a row for each object, at its centroid in the coordinates of annotations."""
    library = _installed("geopandas")
    centres = apply_matrix(grid.to_annotations, np.c_[table["x"], table["y"]] + 0.5)
    return library.GeoDataFrame(table, geometry=library.points_from_xy(*centres.T), crs=grid.crs)


def objects_as_anndata(table: Columns) -> "anndata.AnnData":
    """Return the channels' means as ``X``, and all other columns as ``obs``."""
    frame = objects_as_pandas(table).rename(index=str)
    means = [title for title in table if title.startswith("mean_")]
    values = frame[means].rename(columns=lambda title: title.removeprefix("mean_"))
    spatial = frame[[letter for letter in "xyz" if letter in table]].to_numpy()
    return _installed("anndata").AnnData(
        values, frame.drop(columns=means), obsm={"spatial": spatial}
    )


def _installed(library: str) -> ModuleType:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise InputError(f"this needs {library} ({error}); run: pip install {library}") from error
