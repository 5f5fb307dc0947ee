"""The report on a cohort."""

from collections.abc import Mapping, Sequence

from tiledseg.cohort.folder import CohortFolder
from tiledseg.cohort.records import worst_row
from tiledseg.io import storage
from tiledseg.io.outputs import readable
from tiledseg.io.outputs.measures import Checked
from tiledseg.io.outputs.report.methods import methods, versions
from tiledseg.io.outputs.report.page import ImageRow, Report, Table, data_url
from tiledseg.io.outputs.report.plots import plots_of
from tiledseg.io.recipe import file_name, shown_options
from tiledseg.json_types import Record
from tiledseg.options.command import command

_MOST_NAMES = 20


def cohort_report(
    folder: CohortFolder,
    records: Sequence[Record],
    tables: Mapping[str, Sequence[Record]],
    checked: Checked | None,
    thumbnails: Sequence[bytes],
) -> Report:
    """Describe some `finished_images`, of which the first have thumbnails."""
    model = folder.model
    formats = list(folder.formats)
    options = shown_options(folder.options.given() | folder.others.given() | {"formats": formats})
    names = sorted(file_name(record["image"]) for record in records)
    images = names if len(names) <= _MOST_NAMES else [*names[:2], "...", names[-1]]
    title = storage.split(folder.location)[1]
    subject = f"Each of {len(records):,} images" if records[1:] else "One image"
    trained_on = len(model.trained_on or model.held_out)
    teacher = "by a model that was trained on strokes"
    if trained_on:
        teacher += f" in {trained_on} image{'s' if trained_on > 1 else ''}"
    findings = readable.checked_sentences(checked)
    if any(record.get("settings") != records[0].get("settings") for record in records):
        findings.append("Not all images had the same settings. The methods give the latest.")
    unit = next((record["unit"] for record in records if "unit" in record), "pixels")
    pictures = dict(enumerate(map(data_url, thumbnails)))
    tables = {**tables, "Areas": sorted(tables["Areas"], key=lambda row: row["image"])}
    main = tables.get("All together", tables["Areas"])
    return Report(
        title=title,
        facts=f"{len(records):,} images, labelled with {file_name(model)}",
        classes=model.classes,
        findings=findings,
        tables=[Table(name, readable.area_table(tables[name])) for name in sorted(tables)],
        plots=plots_of(main, model.classes),
        methods=methods(subject, teacher, model.classes, options, unit, checked),
        command=command(["apply", file_name(model), *images, "-o", title], options),
        versions=versions(),
        images=[ImageRow(pictures.get(n), _cells(record)) for n, record in enumerate(records)],
    )


def _cells(record: Record) -> dict[str, str]:
    worst = worst_row(record["rows"])
    used = {True: "Yes", False: "No", None: "Not recorded"}[record.get("is_training")]
    return {
        "Image": worst["image"],
        "Used in training": used,
        "Expected error, % (for ranking)": f"{worst['expected_error_percent']:.1f}",
        "Unfamiliar, %": f"{worst['unfamiliar_percent']:.1f}",
    }
