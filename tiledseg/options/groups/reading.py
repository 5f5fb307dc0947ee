"""The options for reading an image and its scribbles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from tiledseg.classes import checked_pins
from tiledseg.options import checks, texts
from tiledseg.options.declare import OptionGroup, option

Orientation = Literal["upright", "stored"]


@dataclass(frozen=True)
class ImageOptions(OptionGroup):
    """How to read an image. Numbering starts at 0, and None means "as the file says"."""

    title = "reading the image (numbering starts at 0)"

    series: int | None = option(
        "Read this image of a file that holds several.",
        parse=int,
        check=checks.whole_number,
        shown_as="N",
        label="Series",
    )
    axes: str | None = option(
        "Name each of the image's axes with t, c, z, y or x, as in zyx.",
        check=checks.one_of_kind("U", "letters"),
        label="Axes",
    )
    channels: Sequence[int] | Sequence[str] | None = option(
        "Use only these channels, by number or by name, as in 0,2,10-19 or DAPI,CD8.",
        parse=texts.channels,
        check=checks.list_of_kind("iuU", "a list of whole numbers or of names"),
        shown_as="LIST",
        label="Channels",
    )
    time: int | Sequence[int] | Literal["all"] | None = option(
        "Work on this time point. For a movie, give all, or a range such as 0-9.",
        parse=texts.time_points,
        check=checks.time_points,
        shown_as="N",
        label="Time",
    )
    level: int | None = option(
        "Work on this level of the pyramid, where 0 is full size.",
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
        "Set the size of a full-size pixel in micrometres, in place of the file's. For a volume, "
        "give z, y and x, as in 2,0.5,0.5.",
        parse=texts.list_of(float),
        check=checks.list_of_kind("iuf", "a list of numbers"),
        shown_as="[Z,]Y,X",
        label="Pixel size",
    )
    nodata: float | Literal["none"] | None = option(
        "Leave out the pixels that have this value. With the word none, the file's own "
        "no-data value, transparency and mask are ignored.",
        parse=texts.no_data_value,
        check=checks.no_data_value,
        shown_as="V|none",
        label="No data",
    )
    orientation: Orientation | None = option(
        "Say whether the strokes were drawn on the image as its EXIF tag or format turns it "
        "(upright), or on its pixels as they are stored.",
        choices=get_args(Orientation),
    )
    region: Sequence[int] | None = option(
        "Work only on this rectangle. Give its left, top, width and height in full-size pixels.",
        parse=texts.list_of(int),
        check=checks.pixel_window,
        shown_as="X,Y,W,H",
    )


@dataclass(frozen=True)
class ScribbleOptions(OptionGroup):
    """How to read scribbles, edits and truths."""

    title = "reading the scribbles"

    classes: Mapping[str, int] | None = option(
        "Set the classes' values in the result, as in Tumor=1,Stroma=2. For a mask, this gives "
        "names to its values.",
        parse=texts.pins,
        check=lambda _, value: checked_pins(value),
        shown_as="NAME=V,...",
    )
    class_field: str | None = option("Read the class from this property or field.", shown_as="NAME")
    layer: str | None = option(
        "Read this layer of a GeoPackage or zip, or this image of a COCO file.", shown_as="NAME"
    )
    unlabelled: int | str | None = option(
        "Take this value or #rrggbb colour of a mask as unlabelled, in place of 0 or black.",
        shown_as="V",
    )
