"""What is done to labels once they are predicted: checks, regions, clean-up, edits and colours."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tiledseg.algorithms.cells.rule import ObjectRule
from tiledseg.algorithms.morphology.cleanup import Cleanup
from tiledseg.classes import (
    IGNORED,
    MAX_CLASSES,
    LabelClass,
    class_like,
    find_class,
    plain_spelling,
    recoloured,
)
from tiledseg.classify.calibration import Calibration
from tiledseg.drawn.checks import Checks
from tiledseg.drawn.class_table import with_value
from tiledseg.drawn.edits import Edits, read_edits
from tiledseg.drawn.outlines import Outlines
from tiledseg.drawn.regions import Regions, regions_of
from tiledseg.drawn.strokes import Strokes, among_classes, on_chunks, strokes_hash
from tiledseg.errors import InputError
from tiledseg.io import geo
from tiledseg.io.check_points import short_hash
from tiledseg.io.image import Image
from tiledseg.io.recipe import Recipe
from tiledseg.io.scribbles.check_files import CheckFile
from tiledseg.json_types import Record
from tiledseg.label.frame import LabelledFrame
from tiledseg.options.groups import Options, Sizes
from tiledseg.progress import Progress


@dataclass(frozen=True)
class Finishing:
    """`ResultOptions` that have been read and checked.

    Attributes
    ----------
    predicted : tuple of LabelClass
        The classes of the strokes or the model.
    regions : Regions or None
    edits : tuple of Edits
        Their strokes have the table `classes`.
    added : tuple of LabelClass
        The classes that only the edits have.
    colours : mapping
    min_area, fill_holes : float, mapping or None
        As they were given.
    pixel_measure : float
        The size of a pixel in their unit.
    checks : Checks or None
    calibration : Calibration or None
        That of a whole cohort, if it has one.
    calibrates_alone : bool
        Whether the image's own checks calibrate it, as they do outside a cohort.
    outlines : Outlines or None
    rule : ObjectRule or None
        What a model has learned of objects.
    recipe : Recipe
    """

    predicted: tuple[LabelClass, ...]
    regions: Regions | None = None
    edits: tuple[Edits, ...] = ()
    added: tuple[LabelClass, ...] = ()
    colours: Mapping[str, object] | None = None
    min_area: Sizes | None = None
    fill_holes: Sizes | None = None
    pixel_measure: float = 1.0
    checks: Checks | None = None
    calibration: Calibration | None = None
    calibrates_alone: bool = True
    outlines: Outlines | None = None
    rule: ObjectRule | None = None
    recipe: Recipe = dataclasses.field(default_factory=Recipe)

    @cached_property
    def classes(self) -> tuple[LabelClass, ...]:
        """All classes, in their colours."""
        return recoloured(self.predicted + self.added, self.colours or {})

    @cached_property
    def cleanup(self) -> Cleanup | None:
        """The sizes in pixels, if there are any."""
        specks = _in_pixels("min_area", self.min_area, self.classes, self.pixel_measure)
        holes = _in_pixels("fill_holes", self.fill_holes, self.classes, self.pixel_measure)
        return Cleanup(specks, holes, self._protected()) if any(specks + holes) else None

    @property
    def files(self) -> list[str]:
        """Those that were read."""
        drawings = [self.regions, self.outlines, *(edits.strokes for edits in self.edits)]
        files = [drawing.location for drawing in drawings if drawing and drawing.location]
        return files + (self.checks.files if self.checks else [])

    @property
    def cut_out(self) -> tuple[LabelClass, ...]:
        """The classes by which edits take pixels out of the sample. No check point falls there."""
        return tuple(filter(self._is_taken_out, self.classes[len(self.predicted) :]))

    @property
    def sampled_classes(self) -> tuple[int, ...]:
        """For 0 and each class: 1 + its class in a sample, or 0. Those that edits add are one."""
        last = len(self.predicted) + 1
        numbered = enumerate(self.classes, 1)
        return (0, *(0 if entry in self.cut_out else min(n, last) for n, entry in numbered))

    @property
    def origin(self) -> int:
        """A hash of all by which a user could mend the map at a check point."""
        return short_hash(self.recipe.teacher_hash, self.record["edits"])

    @property
    def record(self) -> Record:
        """All that it does, as JSON."""
        cleanup = self.cleanup
        record: Record = {
            "classes": [dataclasses.asdict(entry) for entry in self.classes],
            "cleanup": [cleanup.min_sizes, cleanup.hole_sizes] if cleanup else None,
            "regions": self.regions.content_hash if self.regions else None,
            "edits": [(edits.time or 0, strokes_hash(edits.strokes)) for edits in self.edits],
        }
        if self.min_area == 0:  # It cleans nothing, but makes objects of specks.
            record["counts_specks"] = True
        if self.checks:
            values = self.calibration.values.tolist() if self.calibration else None
            record["checks"] = [self.checks.content_hash, values]
        return record

    def updated(
        self, options: Options, names: Collection[str], image: Image, progress: Progress
    ) -> "Finishing":
        """Return this with the `ResultOptions` of some names replaced; None takes one off."""
        plain = {"min_area", "fill_holes", "colours"}.intersection(names)
        new = dataclasses.replace(self, **{name: getattr(options, name) for name in plain})
        if new.min_area is not None or new.fill_holes is not None:
            new = dataclasses.replace(new, pixel_measure=geo.typical_pixel_measure(image.grid))
        if "regions" in names or options.region_field:
            new = dataclasses.replace(new, regions=regions_of(options, image, progress))
        elif "margin" in names and new.regions:
            regions = new.regions.with_margins(options.margin or {}, image.grid)
            new = dataclasses.replace(new, regions=regions)
        elif options.margin:
            raise InputError("`margin=` needs `regions=`")
        if "outlines" in names:
            given = options.outlines
            new = dataclasses.replace(
                new, outlines=None if given is None else Outlines.read(given, image)
            )
        if "edits" in names:
            new = new._with_edits(options, image, progress)
        if "regions" in names or "edits" in names:
            for edits in new.edits:
                edits.require_effect(image, new.regions)
        if "checks" in names:
            new = new._with_checks(options, image, progress)
        if new.checks:
            new.checks.require_within(new.regions)
        new.cleanup  # noqa: B018  It refuses sizes and colours for unknown classes.
        changes = {name: getattr(options, name) for name in names}
        return dataclasses.replace(new, recipe=new.recipe.with_options(changes))

    def apply(self, frame: LabelledFrame) -> LabelledFrame:
        """Return a frame with all of this done to it."""
        chunked = frame.source.chunked
        on_frame = (edits for edits in self.edits if edits.time in (None, chunked.image.time))
        return dataclasses.replace(
            frame,
            classes=self.classes,
            taken_out=tuple(filter(self._is_taken_out, self.classes)),
            regions=self.regions,
            cleanup=self.cleanup,
            edits=tuple(on_chunks(edits.strokes, chunked.chunks) for edits in on_frame),
        )

    def _with_checks(self, options: Options, image: Image, progress: Progress) -> "Finishing":
        checks = None
        if options.checks is not None:
            file = CheckFile.read(options.checks)
            checks = Checks.of(file, image, self.classes, options.classes or ())
            if not file.is_for_many:
                file.require_answers()
            for note in checks.notes():
                progress(note)
        return dataclasses.replace(self, checks=checks, calibration=None, calibrates_alone=True)

    def _with_edits(self, options: Options, image: Image, progress: Progress) -> "Finishing":
        if options.edits is None:
            return dataclasses.replace(self, edits=(), added=())
        classes = self.predicted
        matched = []
        reading = options.updated(classes=None, layer=None)
        for edits in read_edits(options.edits, image, reading, progress):
            classes, names = _match_edits(edits.strokes, classes, options.classes or {})
            strokes = among_classes(edits.strokes, classes, names)
            matched.append(dataclasses.replace(edits, strokes=strokes))
        return dataclasses.replace(self, edits=tuple(matched), added=classes[len(self.predicted) :])

    def _is_taken_out(self, entry: LabelClass) -> bool:
        is_added = entry in self.classes[len(self.predicted) :]
        is_ignored = plain_spelling(entry.name) == plain_spelling(IGNORED)
        return is_ignored or (is_added and not entry.counts_in_percentages)

    def _protected(self) -> tuple[int, ...]:
        """Return the classes, from 1, that a size for all classes may erase by mistake."""
        sizes = [given for given in (self.min_area, self.fill_holes) if given]
        by_name = [given for given in sizes if isinstance(given, Mapping)]
        if len(by_name) == len(sizes):
            return ()
        names = [name for sizes_by_name in by_name for name in sizes_by_name]
        named = {find_class(name, self.classes, "min_area") for name in names}
        return tuple(number for number, entry in enumerate(self.classes, 1) if entry not in named)


def _match_edits(
    edits: Strokes, classes: tuple[LabelClass, ...], pinned: Mapping[str, int]
) -> tuple[tuple[LabelClass, ...], list[str]]:
    """Return the class table with any class that the edits add, and their classes' names in it."""
    names = []
    for drawn in edits.classes:
        entry = class_like(drawn.name, classes)
        if entry is None:
            entry = _new_class(drawn, classes, pinned)
            classes = (*classes, entry)
        names.append(entry.name)
    return classes, names


def _new_class(
    drawn: LabelClass, classes: Sequence[LabelClass], pinned: Mapping[str, int]
) -> LabelClass:
    """Return the class that an edit adds, or refuse what is likelier to be a slip."""
    taken = {entry.value for entry in classes}
    value = pinned.get(drawn.name, max(taken) + 1)
    is_meant = drawn.name in pinned or not drawn.counts_in_percentages
    if not is_meant or value in taken or len(classes) == MAX_CLASSES:
        raise InputError(
            f"the edits have the class {drawn.name!r}, and the result has only "
            f"{', '.join(entry.name for entry in classes[:12])}. To take something out, give it a "
            "new class whose name ends in *, such as Ignore*"
        )
    return with_value(drawn, value)


def _in_pixels(
    option: str, given: Sizes | None, classes: Sequence[LabelClass], pixel: float
) -> tuple[float, ...]:
    if given is None:
        by_class = {}
    elif isinstance(given, Mapping):
        by_class = {find_class(name, classes, option): size for name, size in given.items()}
    elif option == "min_area":
        by_class = dict.fromkeys(classes, given)
    else:
        by_class = {entry: given for entry in classes if entry.counts_in_percentages}
    # Rounding keeps a component of exactly the given size, whatever the error of the division.
    return (0.0, *(round(float(by_class.get(entry, 0)) / pixel, 6) for entry in classes))
