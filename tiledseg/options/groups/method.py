"""The options for indexing, learning and running."""

import math
import os
from dataclasses import dataclass
from typing import Literal, get_args

from tiledseg.options import checks
from tiledseg.options.declare import OptionGroup, option

Mode = Literal["classes", "objects"]
Solver = Literal["guided", "published"]
Adapt = Literal["auto", "always", "never"]

_MAX_STRIDE = 32


@dataclass(frozen=True)
class IndexOptions(OptionGroup):
    """What decides an index or a model's representatives, besides the pixels."""

    title = "indexing"

    delta: float | None = option(
        "Set how much a pixel must differ from all others in the index to be added to it. A "
        "smaller value is finer and slower. By default it is chosen from the image.",
        parse=float,
        check=checks.positive_number,
        shown_as="X",
    )
    stride: int | None = option(
        "Index every Nth pixel. The default is 4, or 1 for the published solver.",
        parse=int,
        check=checks.whole_number_up_to(_MAX_STRIDE),
        shown_as="N",
    )
    features: object = option(
        "Add a pretrained network's features. Give pretrained for DINOv2, or pretrained:NAME, "
        "where NAME is resnet18, a Hugging Face model or a folder. In Python, your own features "
        "may take the place of the built-in ones.",
        shown_as="pretrained[:NAME]",
    )


@dataclass(frozen=True)
class KeepOptions(OptionGroup):
    """Where the slow pass is kept."""

    title = "indexing"

    index: str | os.PathLike[str] | None = option(
        "Keep or find the index here. By default it lies beside the command's first output, "
        "or for Python in a temporary folder. On a cluster, the workers must share it.",
        shown_as="PATH",
    )


@dataclass(frozen=True)
class ModeOptions(OptionGroup):
    """What a stroke claims."""

    title = "the method"

    mode: Mode = option(
        "Label all that looks like a stroke (classes), or only what is connected to it (objects).",
        default="classes",
        choices=get_args(Mode),
    )


@dataclass(frozen=True)
class SolverOptions(OptionGroup):
    """How strokes are learned."""

    title = "the method"

    solver: Solver = option(
        "Choose how the strokes are learned. The default, guided, is more accurate; published "
        "follows the papers on which tiledseg is based.",
        default="guided",
        choices=get_args(Solver),
    )


@dataclass(frozen=True)
class ExposureOptions(OptionGroup):
    """How other images and frames are brought to the exposure of the strokes."""

    title = "the method"

    adapt: Adapt | None = option(
        "Choose when a model or a movie corrects each image's exposure. The default, auto, does so "
        "only if all of an image's tones have moved together. A model keeps the choice that it was "
        "trained with, unless another is given.",
        choices=get_args(Adapt),
    )


@dataclass(frozen=True)
class TileOptions(OptionGroup):
    """How work is cut up."""

    title = "running (none of these changes a label)"

    tile: int | None = option(
        "Give each task a tile with this side, in pixels. It changes no label.",
        parse=int,
        check=checks.whole_number_up_to(math.inf),
        shown_as="N",
    )
