"""The options for cleaning a result, and for finding and measuring its objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tiledseg.options import checks, texts
from tiledseg.options.declare import OptionGroup, Unchecked, option

Sizes = float | Mapping[str, float]

_OUTLINES = (
    "Learn the size and borders of the objects that are split from these examples. Give about a "
    "dozen, as polygons or a numbered mask, each around exactly one object."
)


@dataclass(frozen=True)
class RegionOptions(OptionGroup):
    """Where to work."""

    title = "measuring and cleaning the result"

    regions: object = option(
        "Work only inside these regions, and measure each. They are polygons, or the classes of "
        "an image of labels.",
        shown_as="FILE",
    )
    region_field: str | None = option(
        "Name each region by this property. By default it goes by its name, or else its class.",
        shown_as="NAME",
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
        "Set the classes' colours, as in Tumor=red,Stroma=#00aa55.",
        parse=texts.pairs,
        shown_as="CLASS=C,...",
        aliases=("--colors",),
    )


@dataclass(frozen=True)
class CheckOptions(OptionGroup):
    """What is known to be true."""

    title = "measuring and cleaning the result"

    checks: object = option(
        "Read the points of a sample, once you have classified them. They give each area an "
        "estimate with a 95% interval, and calibrate the classifier. For several images, give a "
        "file or a folder.",
        shown_as="FILE",
    )


@dataclass(frozen=True)
class ResultOptions(CheckOptions, RegionOptions, ColourOptions):
    """What to do to the predicted labels."""

    min_area: Sizes | None = option(
        "Give specks below this size the class around them. The size is in square micrometres "
        "(cubic in a volume), square metres on a map, or else pixels. It may be given by class.",
        parse=texts.sizes,
        check=checks.sizes,
        shown_as="A|CLASS=A,...",
        label="Specks",
    )
    fill_holes: Sizes | None = option(
        "Fill holes below this size, which is in the units of specks. A size that names no class "
        "skips the classes whose names end in *.",
        parse=texts.sizes,
        check=checks.sizes,
        shown_as="A|CLASS=A,...",
        label="Holes",
    )
    edits: object = option(
        "Paint these strokes over the finished labels, and learn nothing from them. There may be "
        "several files. An edit that names no frame holds for all frames.",
        shown_as="FILE",
        is_repeated=True,
    )
    outlines: object = option(_OUTLINES, shown_as="FILE")


def _split() -> Unchecked:
    summary = "Part the touching objects of these classes, which are taken as one kind of object."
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
        "Grade the objects by a measurement, as in od_dab=0.2. One threshold gives the share of "
        "positive objects, and three give the H-score.",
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
