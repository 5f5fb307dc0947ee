"""What is written of a whole cohort: its table, contact sheet, report and workbook."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from tiledseg.classes import class_from_record
from tiledseg.cohort.edited import write_summaries
from tiledseg.cohort.folder import CohortFolder
from tiledseg.cohort.outputs import was_replaced
from tiledseg.cohort.records import finished_images, state_path, worst_row
from tiledseg.cohort.report import cohort_report
from tiledseg.errors import InputError
from tiledseg.io import storage
from tiledseg.io.destination import Destination
from tiledseg.io.locking import locked
from tiledseg.io.outputs import contact_sheet
from tiledseg.io.outputs.areas import area_rows, as_csv
from tiledseg.io.outputs.measures import Checked, ClassArea
from tiledseg.io.outputs.workbook import as_workbook
from tiledseg.json_types import Record
from tiledseg.label.findings import Finding
from tiledseg.measuring.areas import summed
from tiledseg.measuring.estimates import FEWEST_POINTS, Estimator

_POINTS_DUE = 3  # By its size. One image in twenty with so many due gets none by chance.


@dataclass(frozen=True)
class Summary:
    """The rows of ``cohort.csv``, what checks say of all images together, and its measure."""

    rows: list[Record]
    checked: Checked | None = None
    measure_name: str | None = None


def check_reports(paths: Sequence[str], overwrite: bool, inputs: Sequence[str]) -> None:
    """Refuse further reports that could not be written."""
    for path in paths:
        if not path.lower().endswith((".html", ".xlsx")):
            raise InputError(f"{path}: a cohort's report is written as .html or .xlsx")
        Destination(path).check(overwrite, inputs)


def summarise(folder: CohortFolder, reports: Sequence[str] = ()) -> Summary:
    """Write the summaries of every unchanged image that the folder's model has finished."""
    location = folder.location
    with locked(state_path(location), location, on_wait=lambda: None):
        finished = finished_images(location, folder.model.content_hash)
        records = [record for record in finished if not was_replaced(location, record)]
        if not records:
            return Summary([])
        summary = _summary_of(records)
        shown = records[: contact_sheet.MOST_PICTURES]
        entries = [_picture(location, record["rows"]) for record in shown]
        tables = {"Areas": summary.rows}
        if summary.checked and summary.checked.areas:
            tables["All together"] = area_rows(summary.checked.areas, summary.measure_name)
        thumbnails = [thumbnail for thumbnail, *_ in entries]
        report = cohort_report(folder, records, tables, summary.checked, thumbnails).html()
        folder.mark_summarised()
        contents = {
            "cohort.csv": as_csv(summary.rows),
            "cohort.jpg": contact_sheet.draw(entries),
            "cohort.html": report,
        }
        if "xlsx" in folder.formats or storage.exists(f"{location}/cohort.xlsx"):
            contents["cohort.xlsx"] = as_workbook(tables)
        write_summaries(location, contents)
        for path in reports:
            is_report = path.lower().endswith(".html")
            storage.write_bytes(path, report if is_report else as_workbook(tables))
    return summary


def _summary_of(records: Sequence[Record]) -> Summary:
    rows = [row for record in records for row in record["rows"]]
    checks = [record["checks"] for record in records if "checks" in record]
    if not checks:
        return Summary(rows)
    findings = [Finding.from_record(finding) for one in checks for finding in one["findings"]]
    findings.sort(key=lambda finding: finding.point.key)
    measure_names = {one["measure_name"] for one in checks}
    measure_name = measure_names.pop() if len(measure_names) == 1 else None
    areas = [_area_from_record(area) for one in checks for area in one["areas"]]
    if measure_name is None:
        areas = [dataclasses.replace(area, measure=None) for area in areas]
        findings = [dataclasses.replace(finding, size=1.0) for finding in findings]
    # If some images were labelled without the checks, no estimate may be of the whole.
    # Nor may it if an image's many points were all passed over.
    is_skipped = any(one["points"] >= FEWEST_POINTS and not one["answers"] for one in checks)
    is_complete = len(checks) == len(records) and not (is_skipped and _are_scattered(findings))
    is_complete = is_complete and not _has_newcomer(checks)
    answers = sum(one["answers"] for one in checks) if is_complete else -1
    cut_out = {name for one in checks for name in one["cut_out"]}
    estimator = Estimator(findings, answers, summed(areas), cut_out)
    checked = estimator.summary(
        estimator.together() if len(checks) == len(records) else [],  # No part passes for all.
        points=sum(one["points"] for one in checks),
        is_calibrated=any(one["calibration"] for one in checks),
    )
    return Summary(rows, checked, measure_name)


def _has_newcomer(checks: Sequence[Record]) -> bool:
    """Return whether points are gone, and an image that should have some has none.

    It has then taken another's place, which the total of pixels does not show if they are as large.
    """
    drawn = max(one["last_point"] for one in checks)
    gone = drawn - sum(one["points"] for one in checks)
    pixels = [sum(area["pixels"] for area in one["areas"]) for one in checks]
    without_points = [size for size, one in zip(pixels, checks, strict=True) if not one["points"]]
    return gone > 0 and drawn * max(without_points, default=0) >= _POINTS_DUE * max(sum(pixels), 1)


def _are_scattered(findings: Sequence[Finding]) -> bool:
    """Return whether many points were passed over, which is not so if a first part was answered."""
    last = max((finding.point.number for finding in findings), default=0)
    return last - len(findings) >= FEWEST_POINTS


def _area_from_record(record: Record) -> ClassArea:
    return ClassArea(class_from_record(record["label"]), record["pixels"], record["measure"], None)


def _picture(folder: str, rows: Sequence[Record]) -> tuple[bytes, str, str]:
    """Return an image's thumbnail, title and caption for the contact sheet."""
    worst = worst_row(rows)
    thumbnail = storage.read_bytes(state_path(folder, f"thumbnails/{worst['image']}.jpg"))
    caption = (
        f"{worst['expected_error_percent']:.1f}% error expected, "
        f"{worst['unfamiliar_percent']:.1f}% unfamiliar"
    )
    return thumbnail, worst["image"], caption
