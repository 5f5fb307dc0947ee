"""The options. A new one needs a field here, and the code that uses it."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar, get_args

from tiledseg.classes import checked_pins
from tiledseg.options import checks, texts
from tiledseg.options.declare import OptionGroup, Unchecked, option, refuse_unknown

Mode = Literal["classes", "objects"]
Solver = Literal["guided", "published"]
Adapt = Literal["auto", "always", "never"]
Orientation = Literal["upright", "stored"]
Sizes = float | Mapping[str, float]
Group = TypeVar("Group", bound=OptionGroup)
MAX_STRIDE = 32
USUAL_SAMPLE_SIZE = 200
MAX_SAMPLE_SIZE = 4000


@dataclass(frozen=True)
class ImageOptions(OptionGroup):
    """How to read an image. Numbering starts at 0, and None means "as the file says"."""

    title = "reading the image (numbering starts at 0)"

    series: int | None = option(
        "Which image to read, in a file that holds several.",
        parse=int,
        check=checks.whole_number,
        shown_as="N",
        label="Series",
    )
    axes: str | None = option(
        "One of t, c, z, y and x for each axis, such as zyx.",
        check=checks.one_of_kind("U", "letters"),
        label="Axes",
    )
    channels: Sequence[int] | Sequence[str] | None = option(
        "The channels to use, by number or by name, such as 0,2,10-19 or DAPI,CD8.",
        parse=texts.channels,
        check=checks.list_of_kind("iuU", "a list of whole numbers or of names"),
        shown_as="LIST",
        label="Channels",
    )
    time: int | Sequence[int] | Literal["all"] | None = option(
        "One time point. Or all, or a range such as 0-9, for a movie.",
        parse=texts.time_points,
        check=checks.time_points,
        shown_as="N",
        label="Time",
    )
    level: int | None = option(
        "The pyramid level to work on; 0 is full size.",
        parse=int,
        check=checks.whole_number,
        shown_as="N",
        label="Pyramid level",
    )
    mpp: float | None = option(
        "Resample to this pixel size, in micrometres, or in metres on a map.",
        parse=float,
        check=checks.number,
        shown_as="X",
        label="Resample to",
    )
    spacing: Sequence[float] | None = option(
        "The size of a level-0 pixel in micrometres, in place of the file's. For a volume, give "
        "z, y and x, as in 2,0.5,0.5.",
        parse=texts.list_of(float),
        check=checks.list_of_kind("iuf", "a list of numbers"),
        shown_as="[Z,]Y,X",
        label="Pixel size",
    )
    nodata: float | Literal["none"] | None = option(
        "The value of pixels that have no data. The word none also ignores alpha and masks.",
        parse=texts.no_data_value,
        check=checks.no_data_value,
        shown_as="V|none",
        label="No data",
    )
    orientation: Orientation | None = option(
        "Whether strokes were drawn with the turn that the image's EXIF tag or format asks for.",
        choices=get_args(Orientation),
    )
    region: Sequence[int] | None = option(
        "Work on this part: its left, top, width and height in level-0 pixels.",
        parse=texts.list_of(int),
        check=checks.pixel_window,
        shown_as="X,Y,W,H",
    )


@dataclass(frozen=True)
class ScribbleOptions(OptionGroup):
    """How to read scribbles, edits and truths."""

    title = "reading the scribbles"

    classes: Mapping[str, int] | None = option(
        "The classes' values in the result, such as Tumor=1,Stroma=2; or a mask's names.",
        parse=texts.pins,
        check=lambda _, value: checked_pins(value),
        shown_as="NAME=V,...",
    )
    class_field: str | None = option("The property or field that holds the class.", shown_as="NAME")
    layer: str | None = option(
        "The layer of a GeoPackage or zip, or the image of a COCO file.", shown_as="NAME"
    )
    unlabelled: int | str | None = option(
        "The mask value or #rrggbb colour that means 'not scribbled', in place of 0 or black.",
        shown_as="V",
    )


@dataclass(frozen=True)
class IndexOptions(OptionGroup):
    """What decides an index or a model's representatives, besides the pixels."""

    title = "indexing"

    delta: float | None = option(
        "The novelty threshold. By default it is chosen from the image.",
        parse=float,
        check=checks.positive_number,
        shown_as="X",
    )
    stride: int | None = option(
        "Index every Nth pixel. The default is 4, or 1 for the published solver.",
        parse=int,
        check=checks.whole_number_up_to(MAX_STRIDE),
        shown_as="N",
    )
    features: object = option(
        "Add a network's features: pretrained, or pretrained:NAME with resnet18, a Hugging Face "
        "model or a folder. In Python, your own features may take the place of the built-in ones.",
        shown_as="pretrained[:NAME]",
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
        "The default, guided, is more accurate; published follows the papers.",
        default="guided",
        choices=get_args(Solver),
    )


@dataclass(frozen=True)
class ExposureOptions(OptionGroup):
    """How other images and frames are brought to the exposure of the strokes."""

    title = "the method"

    adapt: Adapt | None = option(
        "Whether a model or a movie matches each image's exposure. The default, auto, does so only "
        "if all of an image's tones have moved together. A model keeps what it was trained with.",
        choices=get_args(Adapt),
    )


@dataclass(frozen=True)
class RegionOptions(OptionGroup):
    """Where to work."""

    title = "measuring and cleaning the result"

    regions: object = option(
        "Polygons; or labels, whose classes are the regions. Work only inside them, and measure "
        "each.",
        shown_as="FILE",
    )
    region_field: str | None = option(
        "The property that names a region; by default its name, or else its class.", shown_as="NAME"
    )
    margin: Mapping[str, float] | None = option(
        "Add a band of this width around a region, and give each object its distance to the "
        "region's border. The width is in micrometres, metres on a map, or else pixels.",
        parse=texts.sizes,
        check=checks.widths,
        shown_as="REGION=W,...",
    )


@dataclass(frozen=True)
class ColourOptions(OptionGroup):
    """How classes look."""

    title = "measuring and cleaning the result"

    colours: Mapping[str, object] | None = option(
        "Colours by class, such as Tumor=red,Stroma=#00aa55.",
        parse=texts.pairs,
        shown_as="CLASS=C,...",
        aliases=("--colors",),
    )


@dataclass(frozen=True)
class CheckOptions(OptionGroup):
    """What is known to be true."""

    title = "measuring and cleaning the result"

    checks: object = option(
        "The points of a sample, classified. They give each area an estimate with a 95% interval, "
        "and calibrate the classifier. For several images, it may be a folder.",
        shown_as="FILE",
    )


_OUTLINES = (
    "Polygons or a numbered mask, each of which is exactly one object of the classes that are "
    "split. A dozen teach their size and their borders."
)


@dataclass(frozen=True)
class ResultOptions(CheckOptions, RegionOptions, ColourOptions):
    """What to do to the predicted labels."""

    min_area: Sizes | None = option(
        "Give smaller specks the class around them. The size is in square micrometres, square "
        "metres on a map, or else pixels, and in a volume a volume. It may be given by class.",
        parse=texts.sizes,
        check=checks.sizes,
        shown_as="A|CLASS=A,...",
        label="Specks",
    )
    fill_holes: Sizes | None = option(
        "Fill smaller holes, in the same units. A single size skips classes that end in *.",
        parse=texts.sizes,
        check=checks.sizes,
        shown_as="A|CLASS=A,...",
        label="Holes",
    )
    edits: object = option(
        "Strokes that set the labels last of all, and teach nothing; there may be several files. "
        "An edit that names no frame holds for all frames.",
        shown_as="FILE",
        is_repeated=True,
    )
    outlines: object = option(_OUTLINES, shown_as="FILE")


def _split() -> Any:
    summary = "The classes whose touching objects are parted. They are one population."
    return option(summary, parse=texts.names, check=checks.names, shown_as="CLASS,...")


@dataclass(frozen=True)
class CellOptions(OptionGroup):
    """What else is measured of objects."""

    title = "objects"

    ring: float | None = option(
        "Also measure a ring of this width around each nucleus, and both as its cell. The width is "
        "in micrometres, metres on a map, or else pixels.",
        parse=float,
        check=checks.positive_number,
        shown_as="W",
    )
    positive: str | None = option(
        "Thresholds on a measurement, such as od_dab=0.2. One gives the share of positive objects, "
        "and three the H-score.",
        check=checks.thresholds,
        shown_as="COLUMN=T,...",
    )


@dataclass(frozen=True)
class ObjectOptions(CellOptions):
    """How objects are found and measured."""

    split: Sequence[str] | None = _split()


@dataclass(frozen=True)
class TeachingOptions(OptionGroup):
    """What a model learns of objects."""

    title = "objects"

    split: Sequence[str] | None = _split()
    outlines: object = option(
        f"{_OUTLINES} Give one file for each pair, in their order; later pairs may go without.",
        shown_as="FILE",
        is_repeated=True,
    )


def _also_write(what: str) -> Any:
    return option(f"Also write {what}.", check=checks.names, shown_as="OUT", is_repeated=True)


@dataclass(frozen=True)
class OutputOptions(ObjectOptions):
    """What to write besides the labels, and how. For a cohort, each path is only a suffix."""

    title = "other outputs"

    confidence: Sequence[str] | None = _also_write("the winning class's probability, from 1 to 255")
    probabilities: Sequence[str] | None = _also_write("each class's probability (.zarr, .tif)")
    unfamiliarity: Sequence[str] | None = _also_write("how unlike every stroke each pixel is")
    places: Sequence[str] | None = _also_write("places worth a stroke (.geojson), ringed in a .jpg")
    instances: Sequence[str] | None = _also_write(
        "the objects: their table (.csv, .parquet), outlines (.geojson) or numbers (.zarr, .tif)"
    )
    changes: Sequence[str] | None = _also_write("a movie's from-to table between frames (.csv)")
    sample: Sequence[str] | None = _also_write(
        "random points to check (.geojson). For a cohort, it is one file or a folder"
    )
    sample_size: int | None = option(
        f"How many points the sample has. The default is {USUAL_SAMPLE_SIZE}.",
        parse=int,
        check=checks.whole_number_up_to(MAX_SAMPLE_SIZE),
        shown_as="N",
    )
    sharded: bool = option("Write a .zarr as OME-Zarr 0.5, in far fewer files.", default=False)

    def files(self) -> dict[str, Sequence[str]]:
        """Return the paths by what they are to hold."""
        declared = self.declared()
        given = self.given()
        return {name: given[name] for name in given if declared[name].shown_as == "OUT"}


@dataclass(frozen=True)
class KeepOptions(OptionGroup):
    """Where the slow pass is kept."""

    title = "indexing"

    index: str | os.PathLike[str] | None = option(
        "Where to keep or find the index. By default it lies beside the command's first output, "
        "or for Python in a temporary folder. On a cluster, the workers must share it.",
        shown_as="PATH",
    )


@dataclass(frozen=True)
class TileOptions(OptionGroup):
    """How work is cut up."""

    title = "running (none of these changes a label)"

    tile: int | None = option(
        "The side, in pixels, of one task's work. It changes no label.",
        parse=int,
        check=checks.whole_number_up_to(math.inf),
        shown_as="N",
    )


FOR_SOLVING = (ModeOptions, SolverOptions, ScribbleOptions, ResultOptions, TileOptions)
FOR_SEGMENTING = (*FOR_SOLVING, ExposureOptions, IndexOptions, KeepOptions, ImageOptions)
FOR_APPLYING = (ExposureOptions, ResultOptions, ImageOptions, TileOptions)
FOR_INDEXING = (IndexOptions, RegionOptions, ImageOptions, TileOptions)
FOR_MEASURING = (CellOptions, RegionOptions, ImageOptions)
FOR_VIEWING = (ExposureOptions, IndexOptions, KeepOptions, ImageOptions)
FOR_TRAINING = (
    SolverOptions,
    ExposureOptions,
    ColourOptions,
    CheckOptions,
    IndexOptions,
    ImageOptions,
    ScribbleOptions,
    TileOptions,
)


@dataclass(frozen=True)
class Options(
    ImageOptions,
    ScribbleOptions,
    IndexOptions,
    ModeOptions,
    SolverOptions,
    ExposureOptions,
    ResultOptions,
    KeepOptions,
    TileOptions,
):
    """All options of a job. `part` returns any one group of them."""

    @classmethod
    def allowing(
        cls, groups: Sequence[type[OptionGroup]], keywords: Mapping[str, Unchecked]
    ) -> Self:
        """Return the options of a function that takes only some groups."""
        refuse_unknown(keywords, *groups)
        return cls(**keywords)

    def part(self, group: type[Group]) -> Group:
        """Return the options of one group."""
        return group.among(vars(self))

    def only(self, *groups: type[OptionGroup]) -> "Options":
        """Return these options with all other groups at their defaults."""
        names = {name for group in groups for name in group.declared()}
        return Options(**{name: value for name, value in vars(self).items() if name in names})
