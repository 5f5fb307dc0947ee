"""Draw a few strokes on an image too large for memory, and get every pixel labelled."""

import importlib
from typing import TYPE_CHECKING, Any

from tiledseg.errors import DamagedIndexError, InputError, StaleIndexError, TiledsegError

if TYPE_CHECKING:
    from tiledseg.algorithms.novelty import select_novel
    from tiledseg.io.image import open_image
    from tiledseg.pipeline.building import build_index, building
    from tiledseg.pipeline.cohort import Cohort, apply
    from tiledseg.pipeline.evaluating import Evaluation, evaluate
    from tiledseg.pipeline.index import Index, open_index
    from tiledseg.pipeline.model import Model, open_model
    from tiledseg.pipeline.reader import TileFeatures
    from tiledseg.pipeline.result import Result
    from tiledseg.pipeline.segmenting import segment
    from tiledseg.pipeline.strokes import read_strokes
    from tiledseg.pipeline.training import train

__version__ = "0.1.0"

__all__ = [
    "Cohort",
    "DamagedIndexError",
    "Evaluation",
    "Index",
    "InputError",
    "Model",
    "Result",
    "StaleIndexError",
    "TileFeatures",
    "TiledsegError",
    "apply",
    "build_index",
    "building",
    "evaluate",
    "open_image",
    "open_index",
    "open_model",
    "read_strokes",
    "segment",
    "select_novel",
    "train",
]

# Imported on first use, so that `tiledseg --help` does not wait for numba, zarr and Dask.
_MODULES = {
    "Cohort": "pipeline.cohort",
    "Evaluation": "pipeline.evaluating",
    "Index": "pipeline.index",
    "Model": "pipeline.model",
    "Result": "pipeline.result",
    "TileFeatures": "pipeline.reader",
    "apply": "pipeline.cohort",
    "build_index": "pipeline.building",
    "building": "pipeline.building",
    "evaluate": "pipeline.evaluating",
    "open_image": "io.image",
    "open_index": "pipeline.index",
    "open_model": "pipeline.model",
    "read_strokes": "pipeline.strokes",
    "segment": "pipeline.segmenting",
    "select_novel": "algorithms.novelty",
    "train": "pipeline.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tiledseg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tiledseg.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
