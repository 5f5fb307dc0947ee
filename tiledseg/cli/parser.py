"""The commands and their options."""

import argparse
from collections.abc import Callable
from typing import Any

from tiledseg import __version__
from tiledseg.options.texts import (
    list_of,
    parse_channels,
    parse_nodata,
    parse_pairs,
    parse_pins,
    parse_sizes,
    parse_time,
)
from tiledseg.quantities import QUANTITIES

_IMAGE = "a file, a folder or quoted pattern of slices or bands, or an s3:// URL"
_SCRIBBLES = "annotations such as GeoJSON or a shapefile, or a mask in which 0 is 'not scribbled'"


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = argparse.ArgumentParser(
        prog="tiledseg",
        description="Draw a few strokes on a huge image, and get every pixel labelled.",
    )
    parser.add_argument("--version", action="version", version=f"tiledseg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print one summary object to stdout")
        return added

    segment = command("segment", "label every pixel of an image from a few strokes")
    segment.add_argument("image", help=_IMAGE)
    segment.add_argument("scribbles", help=f"{_SCRIBBLES}; or a model")
    segment.add_argument(
        "-o",
        "--output",
        action="append",
        required=True,
        metavar="OUT",
        help="labels (.zarr, .tif, .png), polygons (.geojson, .gpkg), areas (.csv) or a "
        "picture (.jpg); may be repeated",
    )
    _add_output_options(segment, "OUT")
    segment.add_argument(
        "--places",
        metavar="OUT",
        help="also write places worth a stroke (.geojson), and ring them in a .jpg",
    )
    segment.add_argument(
        "--overwrite",
        action="store_true",
        help="replace existing outputs, and an --index of other pixels",
    )
    segment.add_argument(
        "--mode",
        choices=("classes", "objects"),
        default="classes",
        help="label all that looks like a stroke (default), or only what is connected to it",
    )
    _add_solver(segment)
    _add_adapt(segment)
    _add_index_options(segment)
    segment.add_argument("--index", metavar="PATH", help="default: beside the first output")
    _add_image_options(segment)
    _add_scribble_options(segment)
    _add_run_options(segment)

    index = command("index", "run the pass that does not depend on strokes")
    index.add_argument("image", help=_IMAGE)
    index.add_argument("-o", "--output", required=True, metavar="INDEX")
    index.add_argument(
        "--overwrite", action="store_true", help="replace an index of other pixels or settings"
    )
    _add_index_options(index)
    _add_regions(index.add_argument)
    _add_image_options(index)
    _add_run_options(index)

    train = command("train", "learn from strokes on a few images")
    train.add_argument(
        "--pair",
        nargs=2,
        action="append",
        required=True,
        metavar=("IMAGE", "SCRIBBLES"),
        help="may be repeated; classes are joined by name",
    )
    train.add_argument("-o", "--output", required=True, metavar="MODEL")
    train.add_argument("--overwrite", action="store_true", help="replace an existing model")
    _add_solver(train)
    _add_adapt(train)
    _add_colours(train.add_argument)
    _add_index_options(train)
    _add_image_options(train)
    _add_scribble_options(train)
    _add_run_options(train)

    apply = command("apply", "label many images with a model, and rank them by expected error")
    apply.add_argument("model")
    apply.add_argument("images", nargs="+", metavar="image")
    apply.add_argument("-o", "--output", required=True, metavar="FOLDER")
    apply.add_argument(
        "--format",
        action="extend",
        type=list_of(str),
        dest="formats",
        metavar="LIST",
        help="any of zarr (default), tif, png, geojson, gpkg, csv; an overlay is always drawn",
    )
    apply.add_argument(
        "--features", metavar="pretrained:FOLDER", help="a copy of the model's pretrained weights"
    )
    _add_adapt(apply)
    _add_output_options(apply, "SUFFIX")
    apply.add_argument(
        "--overwrite",
        action="store_true",
        help="replace outputs of another model or an older image",
    )
    _add_image_options(apply, with_resolution=False)
    _add_run_options(apply)

    evaluate = command("evaluate", "score labels against annotations, check points or a truth mask")
    evaluate.add_argument("result", help="labels as .zarr, .tif or .png, or a folder of them")
    evaluate.add_argument("-o", "--output", metavar="OUT.csv", help="write the error matrix")
    evaluate.add_argument("--overwrite", action="store_true", help="replace an existing report")
    evaluate.add_argument("truth", help=_SCRIBBLES.replace("not scribbled", "unknown"))
    evaluate.add_argument("--exclude", metavar="SCRIBBLES", help="leave these pixels out")
    _add_scribble_options(evaluate, "which value of the result each class of the truth is")
    _add_scheduler(evaluate)

    view = commands.add_parser("view", help="draw, see and correct in napari", allow_abbrev=False)
    view.add_argument("image", nargs="?", help=f"{_IMAGE}; or the folder of a cohort")
    view.add_argument(
        "scribbles",
        nargs="?",
        help="GeoJSON to load and keep saving to; default: beside the image",
    )
    view.add_argument("--index", metavar="PATH", help="default: beside the scribbles")
    view.add_argument("--model", metavar="PATH", help="show a model's labels")
    _add_adapt(view)
    _add_index_options(view)
    _add_image_options(view)

    info = command("info", "describe an image, scribbles, an index or a model")
    info.add_argument("path")
    _add_image_options(info)
    _add_scribble_options(info)
    return parser


def _add_output_options(parser: argparse.ArgumentParser, target: str) -> None:
    add = parser.add_argument_group("measuring and cleaning the result").add_argument
    _add_regions(add)
    add(
        "--edits",
        action="append",
        metavar="FILE",
        help="strokes that set the labels, and teach nothing; may be repeated",
    )
    sizes = "square micrometres, square metres on a map, else pixels; or CLASS=A,..."
    add("--min-area", type=parse_sizes, metavar="A", help=f"remove smaller specks: {sizes}")
    add("--fill-holes", type=parse_sizes, metavar="A", help="fill smaller holes, in the same units")
    add(
        "--instances",
        action="append",
        metavar=target,
        help="number the connected objects, as a table (csv, parquet) or as ids (zarr, tif)",
    )
    add("--split", type=list_of(str.strip), metavar="CLASS,...", help="part objects that touch")
    _add_colours(add)
    add("--sharded", action="store_true", help="write a .zarr as OME-Zarr 0.5, in far fewer files")
    for name, quantity in QUANTITIES.items():
        if name != "labels":
            add(f"--{name}", metavar=target, help=f"also write {quantity.summary}")


def _add_regions(add: Callable[..., Any]) -> None:
    add("--regions", metavar="FILE", help="polygons; work only inside them, and measure each")
    add("--region-field", metavar="NAME", help="the property that names a region")


def _add_colours(add: Callable[..., Any]) -> None:
    add(
        "--colours",
        "--colors",
        type=parse_pairs,
        metavar="CLASS=C,...",
        help="such as Tumor=red,Stroma=#00aa55",
    )


def _add_solver(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--solver",
        choices=("guided", "published"),
        default="guided",
        help="guided (default) is more accurate; published follows the papers",
    )


def _add_adapt(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--adapt",
        choices=("auto", "always", "never"),
        help="whether a model or a movie matches each image's exposure; auto (default) does so "
        "only if all of its tones have moved together",
    )


def _add_index_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--delta", type=float, help="novelty threshold; default: chosen from the image"
    )
    parser.add_argument(
        "--stride",
        type=int,
        metavar="N",
        help="index every Nth pixel; default: 4, or 1 for the published solver",
    )
    parser.add_argument(
        "--features",
        metavar="pretrained[:NAME]",
        help="add a network: dinov2 (default), resnet18, a Hugging Face model or a folder",
    )


def _add_image_options(parser: argparse.ArgumentParser, with_resolution: bool = True) -> None:
    add = parser.add_argument_group("reading the image (numbering starts at 0)").add_argument
    if with_resolution:
        add("--level", type=int, metavar="N", help="pyramid level to work on")
        add(
            "--mpp",
            type=float,
            metavar="X",
            help="resample to X micrometres per pixel (metres on a map)",
        )
        add("--channels", type=parse_channels, metavar="LIST", help="such as 0,2,10-19 or DAPI,CD8")
    add(
        "--region",
        type=list_of(int),
        metavar="X,Y,W,H",
        help="work on this part, in level-0 pixels",
    )
    add("--axes", help="one of t, c, z, y, x for each axis, such as zyx")
    add("--series", type=int, metavar="N", help="which image, in a file that holds several")
    add(
        "--time",
        type=parse_time,
        metavar="N",
        help="one time point; or all, or a range such as 0-9",
    )
    add(
        "--spacing",
        type=list_of(float),
        metavar="[Z,]Y,X",
        help="level-0 pixel size in micrometres",
    )
    add(
        "--nodata",
        type=parse_nodata,
        metavar="V|none",
        help="the value of pixels that have no data",
    )
    add(
        "--orientation",
        choices=("upright", "stored"),
        help="whether strokes were drawn with the turn that an EXIF tag or MRC's rows ask for",
    )


def _add_scribble_options(
    parser: argparse.ArgumentParser,
    pins: str = "output values (default: 1, 2, ... by name), or names for a mask's values",
) -> None:
    add = parser.add_argument_group("reading the scribbles").add_argument
    add("--classes", type=parse_pins, metavar="NAME=V,...", help=pins)
    add("--class-field", metavar="NAME", help="the property or field that holds the class")
    add("--layer", metavar="NAME", help="the layer of a GeoPackage or zip, or a COCO file's image")
    add("--unlabelled", metavar="V", help="the mask value or colour that means 'not scribbled'")


def _add_scheduler(parser: argparse.ArgumentParser) -> Callable[..., Any]:
    add = parser.add_argument_group("running (none of these changes a label)").add_argument
    add(
        "--scheduler",
        default="threads",
        metavar="S",
        help="threads (default), processes, or tcp://HOST:PORT",
    )
    add("--workers", type=int, metavar="N", help="default: the cores and memory that this job has")
    return add


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = _add_scheduler(parser)
    add("--tile", type=int, metavar="N", help="side in pixels of one task's work")
    add("--dry-run", action="store_true", help="check the input, estimate the run, write nothing")
