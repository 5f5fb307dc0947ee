"""What a session reports to a front, besides the steps and notes of its work."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tiledseg.classes import LabelClass
from tiledseg.cohort.study import Study
from tiledseg.drawn.checks import regions_hash
from tiledseg.io.outputs.measures import ClassArea
from tiledseg.label.findings import Finding
from tiledseg.label.image import LabelledImage
from tiledseg.pipeline.execution.executor import Executor
from tiledseg.progress import Note, Step
from tiledseg.viewer.counting import Counted
from tiledseg.viewer.refining import Level, RefiningPyramid


@dataclass(frozen=True)
class Picture:
    """Every level of the session's picture can be read."""


@dataclass(frozen=True)
class Shown:
    """A pyramid to show in place of the last one; None if there is no result."""

    quantity: str
    pyramid: RefiningPyramid | None = None
    classes: Sequence[LabelClass] = ()

    @property
    def levels(self) -> list[Level]:
        """The pyramid's arrays."""
        return self.pyramid.levels if self.pyramid else []


@dataclass(frozen=True)
class Refined:
    """More of what is shown has become exact."""


@dataclass(frozen=True)
class Figures:
    """By class name: the estimated share of the image, and the score on strokes."""

    shares: dict[str, float] = field(default_factory=dict)
    scores: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Judged:
    """What the labels are at the check points; or the `problem` that keeps those from use.

    Of so many `answers`, those in the regions have `findings`. `regions` is the regions' hash.
    """

    findings: Sequence[Finding] | None = None
    problem: str = ""
    answers: int = 0
    regions: int = 0

    @classmethod
    def of(cls, labelled: LabelledImage) -> "Judged":
        """Label a result's answered points."""
        checks = labelled.finishing.checks
        return cls(
            labelled.findings(Executor()),
            answers=len(checks.answers) if checks else 0,
            regions=regions_hash(labelled.finishing.regions),
        )


@dataclass(frozen=True)
class Solved(Note):
    """The labels and the figures are those of the drawing, as it was when it was solved."""

    is_preview: bool = False


@dataclass(frozen=True)
class Failure(Note):
    """Some work failed. `during` is its lane."""

    during: str = "solve"


@dataclass(frozen=True)
class Place:
    """A pixel of the working grid that is worth a stroke."""

    time: int
    z: int
    y: int
    x: int


@dataclass(frozen=True)
class Exported:
    """An export has written these paths, with these exact areas."""

    areas: list[ClassArea]
    paths: list[str] = field(default_factory=list)


Event = (
    Counted | Step | Note | Picture | Shown | Refined | Figures | Judged | Place | Exported | Study
)
