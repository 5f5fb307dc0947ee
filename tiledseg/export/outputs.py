"""Which outputs a run writes, and refusing those that it could not."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tiledseg.classes import LabelClass, find_class
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination, refuse_overlap
from tiledseg.io.image import Image
from tiledseg.io.outputs import format_of, object_table
from tiledseg.options.groups import OutputOptions
from tiledseg.quantities import QUANTITIES


class Output(NamedTuple):
    """A location, and its content: the name of a quantity, ``places`` or ``instances``."""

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


@dataclass(frozen=True)
class Outputs:
    """What to write, and how. `split` and `sharded` are those of `OutputOptions`."""

    files: list[Output]
    overwrite: bool = False
    split: Sequence[str] = ()
    sharded: bool = False

    @classmethod
    def of(
        cls, labels: Sequence[storage.PathLike], others: OutputOptions, overwrite: bool
    ) -> "Outputs":
        """Make outputs of the paths of the labels, and of the options for the rest."""
        files = [Output(storage.locate(path), "labels") for path in labels]
        for content, paths in others.files().items():
            files += [Output(storage.locate(path), content) for path in paths]
        return cls(files, overwrite, others.split or (), others.sharded)

    @property
    def locations(self) -> list[str]:
        """All that will be written."""
        return [output.location for output in self.files]

    @property
    def contents(self) -> set[str]:
        """All that must be computed."""
        return {output.content for output in self.files}

    def check(self, image: Image, classes: Sequence[LabelClass], inputs: Sequence[str]) -> None:
        """Refuse anything that could not be written, before any work and without touching it."""
        if not self.files:
            raise InputError("name at least one output")
        if self.split and "instances" not in self.contents:
            raise InputError("`split=` parts the objects of `instances=`; give that too")
        if self.sharded and not any(output.is_zarr for output in self.files):
            raise InputError("`sharded=True` is for outputs that end in .zarr")
        if classes:
            classes_to_split(self.split, classes)
        for number, output in enumerate(self.files):
            if problem := _problem(output, image, classes):
                raise InputError(f"{output.location}: {problem}")
            earlier = self.locations[:number]
            if output.location in earlier:
                raise InputError(f"{output.location} is named twice as an output")
            refuse_overlap(output.location, earlier)
            Destination(output.location).check(self.overwrite, inputs)


def classes_to_split(names: Sequence[str], classes: Sequence[LabelClass]) -> list[LabelClass]:
    """Return the classes of these names, or refuse one that has no objects."""
    named = [find_class(name, classes, "split") for name in names]
    if ignored := [entry.name for entry in named if not entry.counts_in_percentages]:
        raise InputError(f"`split=` names {ignored[0]}, but a class that ends in * has no objects")
    return named


def _problem(output: Output, image: Image, classes: Sequence[LabelClass]) -> str | None:
    """Return why an output's format cannot hold its content, if it cannot."""
    location, content = output
    if output.table_suffix == ".parquet":
        object_table.parquet()
    if output.table_suffix:
        return None
    kind = format_of(location)
    if content == "places":
        return None if location.lower().endswith(".geojson") else "places are written as .geojson"
    is_byte = content in QUANTITIES and QUANTITIES[content].full_scale is not None
    fits = kind.is_raster and (is_byte or kind.holds_floats)
    if content == "labels" or fits:
        return kind.objection(image, classes)
    if content == "instances":
        return "instances is written as .csv, .parquet, .zarr or .tif"
    suffixes = ".zarr, .png or .tif" if is_byte else ".zarr or .tif"
    return f"{content} is written as {suffixes}"
