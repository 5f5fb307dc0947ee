"""The commands. Their options come from `tiledseg.options.groups`."""

import argparse
import dataclasses
from collections.abc import Callable, Collection

from tiledseg import __version__
from tiledseg.options import groups, texts
from tiledseg.options.command import flag_of
from tiledseg.options.declare import Option, OptionGroup

_IMAGE = "a file, a folder or quoted pattern of slices or bands, or an s3:// URL"
_SCRIBBLES = "annotations such as GeoJSON or a shapefile, or a mask in which 0 is 'not scribbled'"


class _Command:
    """Adds one command's arguments, with the options in groups by their titles."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self.add = parser.add_argument
        self._parser = parser
        self._sections: dict[str, Callable[..., object]] = {}

    def switch(self, flag: str, summary: str) -> None:
        self.add(flag, action="store_true", help=summary)

    def options(self, *kinds: type[OptionGroup], without: Collection[str] = ()) -> None:
        for kind in kinds:
            for field in dataclasses.fields(kind):
                if field.name not in without:
                    add = self._section(kind.title)
                    _add_option(add, field.name, field.metadata["option"], field.default)

    def scheduler(self) -> None:
        add = self._section(groups.TileOptions.title)
        add(
            "--scheduler",
            default="threads",
            metavar="S",
            help="threads (default), processes, or tcp://HOST:PORT",
        )
        add(
            "--workers",
            type=int,
            metavar="N",
            help="default: the cores and memory that this job has",
        )

    def running(self, with_dry_run: bool = True) -> None:
        self.scheduler()
        if with_dry_run:
            self._section(groups.TileOptions.title)(
                "--dry-run",
                action="store_true",
                help="check the input, estimate the run, write nothing",
            )
        self.switch("--json", "print one summary object to stdout")

    def _section(self, title: str) -> Callable[..., object]:
        if title not in self._sections:
            self._sections[title] = self._parser.add_argument_group(title).add_argument
        return self._sections[title]


def _add_option(add: Callable[..., object], name: str, option: Option, default: object) -> None:
    flags = flag_of(name), *option.aliases
    summary = option.help.replace("%", "%%")
    if default is False:
        add(*flags, action="store_true", help=summary)
        return

    def parse(text: str) -> object:
        try:
            return option.parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    action = "append" if option.is_repeated else "store"
    choices = option.choices or None
    add(*flags, action=action, type=parse, choices=choices, metavar=option.shown_as, help=summary)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = argparse.ArgumentParser(
        prog="tiledseg",
        description="Draw a few strokes on a huge image, and get every pixel labelled.",
    )
    parser.add_argument("--version", action="version", version=f"tiledseg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, describe in _COMMANDS.items():
        summary = (describe.__doc__ or "").rstrip(".")
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        describe(_Command(subparser))
    return parser


def _segment(command: _Command) -> None:
    """Label every pixel of an image from a few strokes."""
    command.add("image", help=_IMAGE)
    command.add("scribbles", help=f"{_SCRIBBLES}; or a model")
    command.add(
        "-o",
        "--output",
        action="append",
        metavar="OUT",
        help="labels (.zarr, .tif, .png), polygons (.geojson, .gpkg), areas (.csv, .xlsx), a "
        "report (.html) or a picture (.jpg); may be repeated",
    )
    command.switch("--overwrite", "replace existing outputs, and an --index of other pixels")
    command.options(groups.OutputOptions, *groups.FOR_SEGMENTING)
    command.running()


def _index(command: _Command) -> None:
    """Run the pass that does not depend on strokes."""
    command.add("image", help=_IMAGE)
    command.add("-o", "--output", required=True, metavar="INDEX")
    command.switch("--overwrite", "replace an index of other pixels or settings")
    command.options(*groups.FOR_INDEXING)
    command.running()


def _train(command: _Command) -> None:
    """Learn from strokes on a few images."""
    command.add(
        "--pair",
        nargs=2,
        action="append",
        required=True,
        metavar=("IMAGE", "SCRIBBLES"),
        help="may be repeated; classes are joined by name",
    )
    command.add("-o", "--output", required=True, metavar="MODEL")
    command.switch("--overwrite", "replace an existing model")
    command.options(*groups.FOR_TRAINING, groups.TeachingOptions)
    command.running()


def _apply(command: _Command) -> None:
    """Label many images with a model, and rank them by expected error."""
    command.add("model")
    command.add("images", nargs="+", metavar="image")
    command.add(
        "-o",
        "--output",
        action="append",
        required=True,
        metavar="FOLDER",
        help="it gets cohort.csv, cohort.html and each image's files; another -o may name a copy "
        "of the report (.html) or a workbook (.xlsx)",
    )
    command.add(
        "--format",
        action="extend",
        type=texts.names,
        dest="formats",
        metavar="LIST",
        help="any of zarr (default), tif, png, geojson, gpkg, csv, xlsx, html; an overlay is "
        "always drawn",
    )
    command.add("--features", metavar="pretrained:FOLDER", help="a copy of the model's weights")
    command.switch("--overwrite", "replace outputs of another model or an older image")
    fixed = ("level", "mpp", "channels", "places", "outlines")
    command.options(groups.OutputOptions, *groups.FOR_APPLYING, without=fixed)
    command.running()


def _measure(command: _Command) -> None:
    """Measure the numbered objects of Cellpose, StarDist or any other tool."""
    command.add("image", help=_IMAGE)
    command.add("ids", help="a raster of the same size, with each object's number and 0 elsewhere")
    command.add(
        "-o",
        "--output",
        action="append",
        required=True,
        metavar="OUT",
        help="the table (.csv, .parquet) or QuPath's detections (.geojson); may be repeated",
    )
    command.add("--counts", metavar="OUT", help="also write the counts in each region (.csv)")
    command.switch("--overwrite", "replace existing outputs")
    command.options(*groups.FOR_MEASURING)
    command.running(with_dry_run=False)


def _evaluate(command: _Command) -> None:
    """Score labels against annotations, check points or a truth mask."""
    command.add("result", help="labels as .zarr, .tif or .png, or a folder of them")
    command.add("truth", help=_SCRIBBLES.replace("not scribbled", "unknown"))
    command.add("-o", "--output", metavar="OUT", help="write the error matrix (.csv, .xlsx)")
    command.switch("--overwrite", "replace an existing report")
    command.add("--exclude", metavar="SCRIBBLES", help="leave these pixels out")
    command.options(groups.ScribbleOptions)
    command.running(with_dry_run=False)


def _view(command: _Command) -> None:
    """Draw, see and correct, in a browser."""
    command.add("image", nargs="?", help=f"{_IMAGE}; or a folder of images, or of a cohort")
    command.add(
        "scribbles", nargs="?", help="GeoJSON to load and keep saving to; default: beside the image"
    )
    command.add("--model", metavar="PATH", help="show a model's labels")
    command.add("--port", type=int, metavar="N", help="default: 8765 or the next; 0: any free one")
    command.add("--host", default="127.0.0.1", metavar="H", help="default: only this machine")
    command.switch("--no-browser", "only print the address")
    command.switch("--napari", "open napari's window instead")
    command.options(*groups.FOR_VIEWING)
    command.scheduler()


def _info(command: _Command) -> None:
    """Describe an image, scribbles, an index or a model."""
    command.add("path")
    command.switch("--json", "print one summary object to stdout")
    command.options(groups.ImageOptions, groups.ScribbleOptions)


_COMMANDS = {
    "segment": _segment,
    "index": _index,
    "train": _train,
    "apply": _apply,
    "measure": _measure,
    "evaluate": _evaluate,
    "view": _view,
    "info": _info,
}
