"""What was done, as a paragraph for a paper and as a command."""

import importlib.metadata
import platform
from collections.abc import Sequence

from tiledseg import __version__
from tiledseg.classes import LabelClass
from tiledseg.io.outputs.measures import Checked
from tiledseg.io.outputs.readable import with_interval
from tiledseg.json_types import Record

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "zarr")


def versions() -> str:
    """Name the programs that decide the result."""
    libraries = [f"{name} {importlib.metadata.version(name)}" for name in _LIBRARIES]
    return ", ".join([f"tiledseg {__version__}", f"Python {platform.python_version()}", *libraries])


def methods(
    subject: str,
    teacher: str,
    classes: Sequence[LabelClass],
    options: Record,
    unit: str,
    checked: Checked | None,
) -> str:
    """Describe a run. `subject` is what was labelled, and `teacher` what taught the classes.

    `options` are those that were given, and `unit` is that of the clean-up's sizes.
    """
    names = [entry.name for entry in classes]
    sentences = [
        f"{subject} was labelled as {_listed(names, 'or')} with tiledseg {__version__}, {teacher}.",
        "tiledseg reduces the pixels' colour and texture to a set of representatives by novelty "
        "selection, and propagates the strokes' classes over them.",
    ]
    if options.get("solver") != "published":
        sentences.append("Small perceptrons add the detail at each pixel.")
    if options.get("features"):
        sentences.append(f"The features were {options['features']}.")
    if options.get("mode") == "objects":
        sentences.append("Only what is connected to a stroke was given its class.")
    if options.get("regions"):
        sentences.append("Only pixels within the given regions were measured.")
    if size := options.get("min_area"):
        sentences.append(f"Specks smaller than {_size(size, unit)} were removed.")
    if size := options.get("fill_holes"):
        sentences.append(f"Holes smaller than {_size(size, unit)} were filled.")
    if options.get("edits"):
        sentences.append("The labels were then corrected by drawn edits.")
    if split := options.get("split"):
        sentences.append(f"Touching objects of {_listed(split, 'and')} were parted.")
    if options.get("outlines"):
        sentences.append("Their size and borders were learned from a few outlined ones.")
    sentences += _of_cells(options)
    if left_out := [entry.name for entry in classes if not entry.counts_in_percentages]:
        sentences.append(f"Percentages leave out {_listed(left_out, 'and')}.")
    return " ".join([*sentences, *_of_checks(checked)])


def methods_of_measuring(subject: str, options: Record) -> str:
    """Describe the measuring of another tool's objects."""
    sentences = [f"{subject} had its objects measured with tiledseg {__version__}."]
    if options.get("regions"):
        sentences.append("Each was counted in the regions that held its centroid.")
    return " ".join([*sentences, *_of_cells(options)])


def _of_cells(options: Record) -> list[str]:
    sentences = []
    if ring := options.get("ring"):
        sentences.append(f"A ring of width {ring:g} around each object was measured as its cell.")
    if positive := options.get("positive"):
        sentences.append(f"Objects were graded by the thresholds {positive}.")
    return sentences


def _of_checks(checked: Checked | None) -> list[str]:
    if checked is None:
        return ["Areas are counts of labelled pixels, and their error was not measured."]
    sentences = [
        f"Areas and their 95% confidence intervals were estimated from {checked.answered:,} check "
        "points, which were drawn at random in strata of mapped class and doubt, by the stratified "
        "estimator of Olofsson et al. (Remote Sensing of Environment 148, 42-57, 2014)."
    ]
    if checked.left_out:
        sentences.append(f"Another {checked.left_out:,} points were drawn, but not used.")
    if checked.passed_over:
        sentences.append(
            f"Of those, {checked.passed_over:,} came before the last answer, and were taken to be "
            "missing at random."
        )
    if checked.is_calibrated:
        sentences.append("The answers also recalibrated the classifier.")
    if accuracy := checked.accuracy:
        figure = with_interval(accuracy.times(100), "%")
        which = "The map from which the points were drawn" if checked.is_as_drawn else "The map"
        is_crossed = checked.is_calibrated and not checked.is_as_drawn
        how = ", by tenfold cross-validation" if is_crossed else ""
        sentences.append(f"{which} had an overall accuracy of {figure}{how}.")
    return sentences


def _listed(names: Sequence[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]


def _size(size: float | dict[str, float], unit: str) -> str:
    if isinstance(size, dict):
        return _listed([f"{value:g} {unit} for {name}" for name, value in size.items()], "and")
    return f"{str(size).removesuffix('.0')} {unit}"
