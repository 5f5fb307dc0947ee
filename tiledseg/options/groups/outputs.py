"""The options for what is written besides the labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiledseg.options import checks
from tiledseg.options.declare import Unchecked, option
from tiledseg.options.groups.results import ObjectOptions

USUAL_SAMPLE_SIZE = 200
_MAX_SAMPLE_SIZE = 4000


def _also_write(what: str) -> Unchecked:
    return option(f"Also write {what}.", check=checks.names, shown_as="OUT", is_repeated=True)


@dataclass(frozen=True)
class OutputOptions(ObjectOptions):
    """What to write besides the labels, and how. For a cohort, each path is only a suffix."""

    title = "other outputs"

    confidence: Sequence[str] | None = _also_write("the winning class's probability, from 1 to 255")
    probabilities: Sequence[str] | None = _also_write("each class's probability (.zarr, .tif)")
    unfamiliarity: Sequence[str] | None = _also_write(
        "how far each pixel is, in appearance, from all strokes"
    )
    places: Sequence[str] | None = _also_write(
        "the places where a stroke would help most (.geojson)"
    )
    instances: Sequence[str] | None = _also_write(
        "the objects: their table (.csv, .parquet), outlines (.geojson) or numbers (.zarr, .tif)"
    )
    changes: Sequence[str] | None = _also_write(
        "how much of each class became another between a movie's frames (.csv)"
    )
    sample: Sequence[str] | None = _also_write(
        "random points for you to classify (.geojson). For many images, give a file or a folder"
    )
    sample_size: int | None = option(
        f"Draw this many points for the sample. The default is {USUAL_SAMPLE_SIZE}.",
        parse=int,
        check=checks.whole_number_up_to(_MAX_SAMPLE_SIZE),
        shown_as="N",
    )
    sharded: bool = option("Write a .zarr as OME-Zarr 0.5, in far fewer files.", default=False)

    def files(self) -> dict[str, Sequence[str]]:
        """Return the paths by what they are to hold."""
        declared = self.declared()
        given = self.given()
        return {name: given[name] for name in given if declared[name].shown_as == "OUT"}
