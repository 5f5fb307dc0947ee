"""Draw a few strokes on an image too large for memory, and get every pixel labelled."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiledseg.algorithms.novelty import select_novel
    from tiledseg.classes import LabelClass
    from tiledseg.errors import (
        DamagedIndexError,
        InputError,
        StaleIndexError,
        StorageError,
        TiledsegError,
    )
    from tiledseg.grid import Grid
    from tiledseg.io.image import Image, open_image
    from tiledseg.io.options import ImageOptions
    from tiledseg.io.outputs.base import ClassArea
    from tiledseg.io.scribbles.base import ScribbleOptions
    from tiledseg.pipeline.api.accuracy import Evaluation
    from tiledseg.pipeline.api.build import Build, build_index, building
    from tiledseg.pipeline.api.cohort import Cohort, apply
    from tiledseg.pipeline.api.evaluate import evaluate
    from tiledseg.pipeline.api.finishing import ResultOptions
    from tiledseg.pipeline.api.index import Index, open_index
    from tiledseg.pipeline.api.instances import Instances
    from tiledseg.pipeline.api.model import Model, open_model
    from tiledseg.pipeline.api.result import Result
    from tiledseg.pipeline.api.segment import segment
    from tiledseg.pipeline.api.train import train
    from tiledseg.pipeline.features.custom import TileFeatures
    from tiledseg.pipeline.predict.classes import Solution
    from tiledseg.pipeline.strokes.strokes import Strokes, read_strokes
    from tiledseg.progress import Note, Step

__version__ = "0.1.0"

# Imported on first use, so that `tiledseg --help` does not wait for numba, zarr and Dask.
_NAMES_BY_MODULE = {
    "algorithms.novelty": ["select_novel"],
    "classes": ["LabelClass"],
    "errors": [
        "DamagedIndexError",
        "InputError",
        "StaleIndexError",
        "StorageError",
        "TiledsegError",
    ],
    "grid": ["Grid"],
    "io.image": ["Image", "open_image"],
    "io.options": ["ImageOptions"],
    "io.outputs.base": ["ClassArea"],
    "io.scribbles.base": ["ScribbleOptions"],
    "pipeline.api.accuracy": ["Evaluation"],
    "pipeline.api.build": ["Build", "build_index", "building"],
    "pipeline.api.cohort": ["Cohort", "apply"],
    "pipeline.api.evaluate": ["evaluate"],
    "pipeline.api.finishing": ["ResultOptions"],
    "pipeline.api.instances": ["Instances"],
    "pipeline.api.index": ["Index", "open_index"],
    "pipeline.api.model": ["Model", "open_model"],
    "pipeline.api.result": ["Result"],
    "pipeline.api.segment": ["segment"],
    "pipeline.api.train": ["train"],
    "pipeline.features.custom": ["TileFeatures"],
    "pipeline.predict.classes": ["Solution"],
    "pipeline.strokes.strokes": ["Strokes", "read_strokes"],
    "progress": ["Note", "Step"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

if not TYPE_CHECKING:  # A type checker cannot evaluate this, and exports the imports above.
    __all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tiledseg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tiledseg.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
