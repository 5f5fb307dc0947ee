"""Areas and accuracy with their intervals, from what was found at check points."""

import collections
import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tiledseg.algorithms.survey.estimator import Survey
from tiledseg.intervals import Estimate
from tiledseg.io.check_points import CheckPoint
from tiledseg.io.outputs.measures import Checked, ClassArea
from tiledseg.label.findings import ADDED, Finding

FEWEST_POINTS = 15
"""With fewer answers in an image, a frame or a region, it gets no estimate."""

_FEWEST_IN_A_STRATUM = 3
_ROUNDING = 1e-5  # Of the sizes in a file, which may have been through 32-bit floats.


class Estimator:
    """Estimates for the frames and regions of one image, or for a whole cohort.

    `areas` are the sums over all that is labelled, and `answers` all that the file has for it.
    `cut_out` names the classes that edits have taken out, before the draw or after it. `regions` is
    the hash of all regions, or 0.
    """

    def __init__(
        self,
        findings: Sequence[Finding],
        answers: int,
        areas: Sequence[ClassArea],
        cut_out: Collection[str] = (),
        regions: int = 0,
    ) -> None:
        self._findings = findings
        self._areas = areas
        self._cut_out = cut_out
        self._regions = regions
        sizes = {finding.point.sample: finding.point.all_pixels for finding in findings}
        drawn_from = sum(sizes.values())
        kept, pixels = self._pixels_in(areas)
        is_as_large = kept * (1 - _ROUNDING) <= drawn_from <= pixels * (1 + _ROUNDING)
        self._whole_pixels = pixels if is_as_large and len(findings) == answers else None
        self._by_place = collections.defaultdict(list)
        for finding in findings:
            for region in (None, *finding.regions):
                self._by_place[finding.point.time, region].append(finding)

    def in_frame(
        self, areas: Sequence[ClassArea], time: int, region: int | None = None
    ) -> list[ClassArea]:
        """Add estimates to the rows of one frame, or of the region with that hash in it."""
        findings = self._by_place[time, region]
        kept, pixels = self._pixels_in(areas)
        if self._count(findings) < FEWEST_POINTS:
            return [dataclasses.replace(area, checks=self._count(findings)) for area in areas]
        points = [finding.point for finding in findings]
        weights = np.array([finding.weight for finding in findings])
        if pixels == self._whole_pixels:
            survey = survey_of_whole(points, weights)
        else:
            class_pixels = self._class_pixels(points, region)
            if sum(class_pixels.values()) > pixels * (1 + _ROUNDING):
                class_pixels = {}
            survey = _survey_of_part(points, weights, class_pixels, kept)
        return _with_estimates(areas, findings, survey, self._cut_out)

    def together(self) -> list[ClassArea]:
        """Add estimates to the sums over all frames or images, if the draw was over just those."""
        findings, areas = self._findings, self._areas
        if self._whole_pixels is None or self._count(findings) < FEWEST_POINTS:
            return [dataclasses.replace(area, checks=self._count(findings)) for area in areas]
        points = [finding.point for finding in findings]
        weights = np.array([finding.weight for finding in findings])
        return _with_estimates(areas, findings, survey_of_whole(points, weights), self._cut_out)

    def summary(self, together: list[ClassArea], points: int, is_calibrated: bool) -> Checked:
        """Return what is said of all the checks, of which there were so many `points`."""
        in_order = sorted(self._findings, key=lambda finding: finding.point.key)
        last = {finding.point.sample: finding.point.number for finding in in_order}
        is_whole = self._whole_pixels is not None
        return Checked(
            areas=together,
            answered=self._count(self._findings),
            left_out=points - self._count(self._findings),
            passed_over=sum(last.values()) - len(self._findings) if is_whole else 0,
            is_calibrated=is_calibrated,
            is_as_drawn=any(finding.is_as_drawn for finding in self._findings),
        )

    def _count(self, findings: Sequence[Finding]) -> int:
        return sum(finding.truth not in self._cut_out for finding in findings)

    def _pixels_in(self, areas: Sequence[ClassArea]) -> tuple[int, int]:
        """Return the pixels without those that are cut out, and with them."""
        kept = sum(area.pixels for area in areas if area.label.name not in self._cut_out)
        return kept, sum(area.pixels for area in areas)

    def _class_pixels(self, points: Sequence[CheckPoint], region: int | None) -> dict[int, int]:
        """Return the sizes that the map's classes had there at the draw, as far as is known."""
        if region is not None:
            return {point.mapped: point.region_pixels for point in points if point.region == region}
        is_same_extent = points[0].regions == self._regions
        return {point.mapped: point.frame_pixels for point in points if is_same_extent}


def survey_of_whole(points: Sequence[CheckPoint], weights: np.ndarray) -> Survey:
    """Return the survey of all that the points were drawn from, with the strata of the draw."""
    total = sum({point.sample: point.all_pixels for point in points}.values())
    classes = _numbered([(point.sample, point.mapped) for point in points])
    shares = np.array([point.class_pixels / total for point in points])
    by_class = Survey.stratified(classes, shares, weights)
    # A level with too few points to show its own spread joins the fullest of its class.
    levels = np.array([point.level for point in points])
    strata = _numbered(list(zip(classes.tolist(), levels.tolist(), strict=True)))
    counts = np.bincount(strata)[strata]
    for number in np.unique(classes):
        (members,) = np.nonzero(classes == number)
        fullest = strata[members[counts[members].argmax()]]
        strata[members[counts[members] < _FEWEST_IN_A_STRATUM]] = fullest
    return Survey(by_class.weights, _numbered(strata.tolist()))


def _survey_of_part(
    points: Sequence[CheckPoint], weights: np.ndarray, class_pixels: Mapping[int, int], pixels: int
) -> Survey:
    """Return that of a frame or a region. Without its classes' sizes, it is a single stratum."""
    if not all(class_pixels.get(point.mapped) for point in points):
        return Survey.stratified(np.zeros(len(points)), np.ones(len(points)), weights)
    classes = np.array([point.mapped for point in points])
    total = max(pixels, sum(class_pixels.values()))
    shares = np.array([class_pixels[point.mapped] / total for point in points])
    return Survey.stratified(classes, shares, weights)


def _numbered(keys: Sequence[object]) -> np.ndarray:
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])


def _with_estimates(
    areas: Sequence[ClassArea],
    findings: Sequence[Finding],
    survey: Survey,
    cut_out: Collection[str],
) -> list[ClassArea]:
    truths = np.array([finding.truth for finding in findings], object)
    labels = np.array([finding.label for finding in findings], object)
    is_kept = np.array([finding.truth not in cut_out for finding in findings])
    sizes = np.where(is_kept, [finding.size for finding in findings], 0)
    is_counted = np.array([not finding.truth.endswith("*") for finding in findings])
    is_known = all(finding.label is not None for finding in findings)
    is_judged = labels != ADDED
    accuracy = survey.share(truths == labels, np.where(is_judged, sizes, 0), has_few_misses=True)
    accuracy = accuracy if is_known else None
    kept = [area for area in areas if area.label.name not in cut_out]
    pixels = sum(area.pixels for area in kept)
    measure = sum(area.measure or 0 for area in kept)
    is_as_drawn = any(finding.is_as_drawn for finding in findings)
    rows = []
    for area in areas:
        checked = dataclasses.replace(
            area, checks=int(is_kept.sum()), accuracy=accuracy, is_as_drawn=is_as_drawn
        )
        if area.label.name in cut_out:  # What was drawn has no error.
            rows.append(checked)
            continue
        is_hit = truths == area.label.name
        of_pixels = survey.share(is_hit, is_kept)
        of_measure = survey.share(is_hit, sizes) if area.measure is not None else None
        has_percent = area.label.counts_in_percentages
        of_counted = survey.share(is_hit, np.where(is_counted, sizes, 0)) if has_percent else None
        if has_percent and sum(one.label.counts_in_percentages for one in kept) == 1:
            of_counted = Estimate(1, 1, 1)  # It is a share of itself, whatever the answers are.
        rows.append(
            dataclasses.replace(
                checked,
                estimated_pixels=of_pixels and of_pixels.times(pixels),
                estimated_measure=of_measure and of_measure.times(measure),
                estimated_percent=of_counted and of_counted.times(100),
            )
        )
    return rows
