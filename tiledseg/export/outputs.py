"""Which outputs a run writes, and refusing those that it could not."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiledseg.classes import LabelClass
from tiledseg.errors import InputError
from tiledseg.export.objects import describing_of
from tiledseg.io import storage
from tiledseg.io.check_points import PREFIX
from tiledseg.io.destination import Destination, refuse_overlap
from tiledseg.io.image import Image
from tiledseg.io.outputs import format_of, object_table
from tiledseg.io.scribbles.documents import read_annotations
from tiledseg.label.finishing import Finishing
from tiledseg.options.groups import USUAL_SAMPLE_SIZE, ObjectOptions, OutputOptions
from tiledseg.quantities import QUANTITIES

_ONLY_SUFFIXES = {"places": ".geojson", "sample": ".geojson", "changes": ".csv"}
_FIRST_POINT_BYTES = 2**20  # A file of polygons may be far too large to parse.


class Output(NamedTuple):
    """A location, and its content: the name of a quantity, or another of `OutputOptions`."""

    location: str
    content: str

    @property
    def is_zarr(self) -> bool:
        """Whether it is a folder of chunks, which the workers write."""
        return self.location.lower().endswith(".zarr")

    @property
    def table_suffix(self) -> str | None:
        """Its suffix, if it is a table of objects."""
        suffix = os.path.splitext(self.location)[1].lower()
        return suffix if self.content == "instances" and suffix in object_table.SUFFIXES else None


class SampleRequest(NamedTuple):
    """How many check points to draw, with which seed, and over how many images."""

    size: int = USUAL_SAMPLE_SIZE
    seed: int = 0
    images: int = 1


@dataclass(frozen=True)
class Outputs:
    """What to write, and how. `sharded` is that of `OutputOptions`."""

    files: list[Output]
    overwrite: bool = False
    objects: ObjectOptions = ObjectOptions()  # noqa: RUF009  It is frozen.
    sharded: bool = False
    sample: SampleRequest | None = None

    @classmethod
    def of(
        cls, labels: Sequence[storage.PathLike], others: OutputOptions, overwrite: bool
    ) -> "Outputs":
        """Make outputs of the paths of the labels, and of the options for the rest."""
        files = [Output(storage.locate(path), "labels") for path in labels]
        for content, paths in others.files().items():
            files += [Output(storage.locate(path), content) for path in paths]
        return cls(
            files, overwrite, ObjectOptions.among(vars(others)), others.sharded, request_of(others)
        )

    @property
    def keywords(self) -> dict[str, object]:
        """Those of a command that writes them."""
        keywords: dict[str, object] = self.objects.given() | {"sharded": self.sharded}
        for content in sorted(self.contents):
            paths = [output.location for output in self.files if output.content == content]
            keywords["output" if content == "labels" else content] = paths
        if self.sample and "sample" in keywords and self.sample.size != USUAL_SAMPLE_SIZE:
            keywords["sample_size"] = self.sample.size
        return keywords

    @property
    def needs_places(self) -> bool:
        """Whether the places that are worth a stroke are written, or shown in a report."""
        return self.has_report or "places" in self.contents

    @property
    def has_report(self) -> bool:
        """Whether one of them is a report."""
        return any(path.lower().endswith((".html", ".htm")) for path in self.locations)

    @property
    def locations(self) -> list[str]:
        """All that will be written."""
        return [output.location for output in self.files]

    @property
    def contents(self) -> set[str]:
        """All that must be computed."""
        return {output.content for output in self.files}

    def check(self, image: Image, finishing: Finishing, inputs: Sequence[str]) -> None:
        """Refuse anything that could not be written, before any work and without touching it."""
        if not self.files:
            raise InputError("name at least one output")
        if "instances" in self.contents:
            describing_of(self.objects, image, finishing)  # It refuses what does not fit.
        elif idle := self.objects.given():
            raise InputError(f"`{min(idle)}=` is for the objects of `instances=`; give that too")
        if self.sharded and not any(output.is_zarr for output in self.files):
            raise InputError("`sharded=True` is for outputs that end in .zarr")
        for number, output in enumerate(self.files):
            if problem := problem_with(output, image, finishing.classes):
                raise InputError(f"{output.location}: {problem}")
            earlier = self.locations[:number]
            if output.location in earlier:
                raise InputError(f"{output.location} is named twice as an output")
            refuse_overlap(output.location, earlier)
            Destination(output.location).check(self.overwrite, inputs)
            require_no_answers(output.location, is_sample=output.content == "sample")


def request_of(others: OutputOptions) -> SampleRequest | None:
    """Return the sample that some options ask for, if they do."""
    if others.sample_size and not others.sample:
        raise InputError("`sample_size=` needs `sample=`")
    return SampleRequest(others.sample_size or USUAL_SAMPLE_SIZE) if others.sample else None


def require_no_answers(location: str, is_sample: bool) -> None:
    """Refuse to replace check points that have been answered, since no run can make them again.

    A tool may have dropped their fields, so a sample replaces nothing that has a class.
    """
    if not (location.lower().endswith(".geojson") and storage.exists(location)):
        return
    with storage.open_binary(location) as file:
        if not is_sample and PREFIX.encode() not in file.read(_FIRST_POINT_BYTES):
            return
    if read_annotations(location, may_be_unanswered=True).shapes:
        raise InputError(
            f"{location} holds answers or strokes, and is never replaced; give it as "
            "`checks=`, or choose another name"
        )


def problem_with(output: Output, image: Image, classes: Sequence[LabelClass]) -> str | None:
    """Return why an output's format cannot hold its content, if it cannot."""
    location, content = output
    if output.table_suffix == ".parquet":
        object_table.parquet()
    if output.table_suffix == ".geojson" and image.grid.ndim == 3:
        return "the objects of a volume have no outlines; write their numbers as .zarr or .tif"
    if output.table_suffix:
        return None
    if content == "changes" and len(image.times or ()) < 2:
        return "changes need two frames or more; give `time='all'`"
    if suffix := _ONLY_SUFFIXES.get(content):
        return None if location.lower().endswith(suffix) else f"`{content}=` is written as {suffix}"
    kind = format_of(location)
    is_byte = content in QUANTITIES and QUANTITIES[content].full_scale is not None
    fits = kind.is_raster and (is_byte or kind.holds_floats)
    if content == "labels" or fits:
        return kind.objection(image, classes)
    if content == "instances":
        return "instances is written as .csv, .parquet, .geojson, .zarr or .tif"
    suffixes = ".zarr, .png or .tif" if is_byte else ".zarr or .tif"
    return f"{content} is written as {suffixes}"
