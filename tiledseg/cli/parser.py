"""The commands. Their options come from `tiledseg.options.groups`."""

import argparse
import dataclasses
from collections.abc import Callable, Collection

from tiledseg import __version__
from tiledseg.options import groups, texts
from tiledseg.options.command import flag_of
from tiledseg.options.declare import Option, OptionGroup

_IMAGE = "The image is a file, an s3:// URL, or a folder or quoted pattern of slices or bands."
_ANNOTATIONS = "annotations, such as GeoJSON or a shapefile, or a mask in which 0 is unlabelled"
_JSON = "Print the summary as one JSON object."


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
            help="Run on threads (the default), on processes, or on the Dask cluster at "
            "tcp://HOST:PORT.",
        )
        add(
            "--workers",
            type=int,
            metavar="N",
            help="Use this many workers. The default is one for each core, if memory allows.",
        )

    def running(self, with_dry_run: bool = True) -> None:
        self.scheduler()
        if with_dry_run:
            self._section(groups.TileOptions.title)(
                "--dry-run",
                action="store_true",
                help="Check the input and describe the run, but write nothing.",
            )
        self.switch("--json", _JSON)

    def _section(self, title: str) -> Callable[..., object]:
        if title not in self._sections:
            self._sections[title] = self._parser.add_argument_group(title).add_argument
        return self._sections[title]


class _StoreOnce(argparse.Action):
    """Refuses a second input file or list. Users mean both, and argparse would keep the last."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            raise argparse.ArgumentError(self, f"give it only once, as one {self.metavar}")
        setattr(namespace, self.dest, values)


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

    action: str | type[argparse.Action] = "store"
    if option.is_repeated:
        action = "append"
    elif option.shown_as == "FILE" or option.is_list:
        action = _StoreOnce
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
        summary = describe.__doc__
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        describe(_Command(subparser))
    return parser


def _segment(command: _Command) -> None:
    """Label every pixel of an image from a few strokes."""
    command.add("image", help=_IMAGE)
    command.add("scribbles", help=f"The strokes are {_ANNOTATIONS}. A model may take their place.")
    command.add(
        "-o",
        "--output",
        action="append",
        metavar="OUT",
        help="Write labels (.zarr, .tif, .png), polygons (.geojson, .gpkg), areas (.csv, .xlsx), "
        "a report (.html) or a picture (.jpg). Repeat it for several outputs.",
    )
    command.switch("--overwrite", "Replace existing outputs, and an --index that is out of date.")
    command.options(groups.OutputOptions, *groups.FOR_SEGMENTING)
    command.running()


def _index(command: _Command) -> None:
    """Do the slow work that needs no strokes ahead of time, and keep it as an index."""
    command.add("image", help=_IMAGE)
    command.add(
        "-o", "--output", required=True, metavar="INDEX", help="Write the index to this folder."
    )
    command.switch("--overwrite", "Replace an index that was built from other pixels or settings.")
    command.options(*groups.FOR_INDEXING)
    command.running()


def _train(command: _Command) -> None:
    """Learn a model from strokes on a few images."""
    command.add(
        "--pair",
        nargs=2,
        action="append",
        required=True,
        metavar=("IMAGE", "SCRIBBLES"),
        help="Learn from this image and its strokes. Repeat it for each image. Classes with the "
        "same name are one class.",
    )
    command.add(
        "-o", "--output", required=True, metavar="MODEL", help="Write the model to this folder."
    )
    command.switch("--overwrite", "Replace an existing model.")
    command.options(*groups.FOR_TRAINING, groups.TeachingOptions)
    command.running()


def _apply(command: _Command) -> None:
    """Label many images with a model, and rank them by expected error."""
    command.add("model", help="The model is a folder that tiledseg train wrote.")
    command.add(
        "images",
        nargs="+",
        metavar="image",
        help="Label each of these images. Wildcards may be used.",
    )
    command.add(
        "-o",
        "--output",
        action="append",
        required=True,
        metavar="FOLDER",
        help="Write cohort.csv, cohort.html and each image's files to this folder. Another -o may "
        "name a copy of the report (.html) or a workbook (.xlsx). For the other outputs of each "
        "image, give only a suffix, as in --instances csv.",
    )
    command.add(
        "--format",
        action="extend",
        type=texts.names,
        dest="formats",
        metavar="LIST",
        help="Write each image's result in these formats: any of zarr (the default), tif, png, "
        "geojson, gpkg, csv, xlsx and html. A picture is always drawn.",
    )
    command.add(
        "--features",
        metavar="pretrained:FOLDER",
        help="Find the weights of the model's pretrained network in this folder.",
    )
    command.switch("--overwrite", "Replace outputs that came from another model or an older image.")
    decided_by_model = ("level", "mpp", "channels", "outlines")
    command.options(
        groups.OutputOptions, *groups.FOR_APPLYING, without=(*decided_by_model, "places")
    )
    command.running()


def _measure(command: _Command) -> None:
    """Measure the numbered objects of Cellpose, StarDist or any other tool."""
    command.add("image", help=_IMAGE)
    command.add(
        "ids",
        help="The ids are an image of the same size that holds each object's number, and 0 "
        "elsewhere.",
    )
    command.add(
        "-o",
        "--output",
        action="append",
        required=True,
        metavar="OUT",
        help="Write the table (.csv, .parquet), QuPath's detections (.geojson) or a report "
        "(.html). Repeat it for several outputs.",
    )
    command.add("--counts", metavar="OUT", help="Also write the counts in each region (.csv).")
    command.switch("--overwrite", "Replace existing outputs.")
    command.options(*groups.FOR_MEASURING)
    command.running(with_dry_run=False)


def _evaluate(command: _Command) -> None:
    """Score labels against annotations, check points or a truth mask."""
    command.add("result", help="The result is labels (.zarr, .tif, .png), or a folder of them.")
    command.add("truth", help=f"The truth is {_ANNOTATIONS}.")
    command.add("-o", "--output", metavar="OUT", help="Write the error matrix (.csv, .xlsx).")
    command.switch("--overwrite", "Replace an existing output.")
    command.add(
        "--exclude",
        metavar="SCRIBBLES",
        help="Leave out the pixels under these strokes, such as those that were learned from.",
    )
    command.options(groups.ScribbleOptions)
    command.running(with_dry_run=False)


def _view(command: _Command) -> None:
    """Draw strokes in a browser, see the labels, and correct them."""
    command.add(
        "image",
        nargs="?",
        help=f"{_IMAGE} It may also be a folder of images, or one that tiledseg apply wrote. The "
        "default is the current folder.",
    )
    command.add(
        "scribbles",
        nargs="?",
        help="The strokes are loaded from this GeoJSON file, and saved to it. By default it lies "
        "beside the image.",
    )
    command.add("--model", metavar="PATH", help="Show this model's labels.")
    command.add(
        "--port",
        type=int,
        metavar="N",
        help="Listen on this port, or with 0 on any free one. The default is the first free port "
        "from 8765.",
    )
    command.add(
        "--host",
        default="127.0.0.1",
        metavar="H",
        help="Listen on this address. By default only this machine can connect.",
    )
    command.switch("--no-browser", "Print the address, and open no browser.")
    command.switch("--napari", "Open napari's window in place of a browser.")
    command.options(*groups.FOR_VIEWING)
    command.scheduler()


def _info(command: _Command) -> None:
    """Describe an image, scribbles, an index or a model."""
    command.add("path", help="Describe this file, folder or s3:// URL.")
    command.switch("--json", _JSON)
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
