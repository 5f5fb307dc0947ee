"""The options in their groups, and the groups that each command takes.

A new option needs a field in one of the modules here, and the code that uses it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from tiledseg.options.declare import OptionGroup, Unchecked, refuse_unknown
from tiledseg.options.groups.method import (
    Adapt,
    ExposureOptions,
    IndexOptions,
    KeepOptions,
    ModeOptions,
    Solver,
    SolverOptions,
    TileOptions,
)
from tiledseg.options.groups.outputs import USUAL_SAMPLE_SIZE, OutputOptions
from tiledseg.options.groups.reading import ImageOptions, ScribbleOptions
from tiledseg.options.groups.results import (
    CellOptions,
    CheckOptions,
    ColourOptions,
    ObjectOptions,
    RegionOptions,
    ResultOptions,
    Sizes,
    TeachingOptions,
)

Group = TypeVar("Group", bound=OptionGroup)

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
