"""The report, the workbook, and the tables of a series."""

import csv
import html.parser
import json
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xarray
from PIL import Image

import tiledseg
from tests import scenes

MARKUP = "<img src=x onerror=alert(1)>"
FORMULA = "=1+1 Größe"


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_report_stands_alone_keeps_names_as_text_and_its_command_repeats_it(cli, tmp_path):
    Image.fromarray(scenes.tissue((200, 300)).image).save("a b.png")
    Image.fromarray(scenes.tissue((200, 300)).scribbles).save("s.png")
    region = scenes.feature("Polygon", [scenes.rectangle(10, 10, 280, 190)])
    Path("r.geojson").write_text(json.dumps(region | {"properties": {"name": f"{MARKUP}core"}}))
    options = {"classes": {MARKUP: 1, FORMULA: 2}, "spacing": [2.5], "min_area": 30}
    result = tiledseg.segment(tmp_path / "a b.png", "s.png", regions="r.geojson", **options)
    areas = result.save("report.html", "a.csv", "a.xlsx")
    page = Page("report.html")
    assert "script" not in page.tags
    assert page.addresses
    assert all(address.startswith("data:image/jpeg") for address in page.addresses)
    assert {MARKUP, FORMULA, f"{MARKUP}core", "100 µm"} <= set(page.texts)
    text = " ".join(page.texts)
    assert "Specks smaller than 30 µm²" in text
    assert "pixel counts" in text
    assert str(tmp_path) not in text

    (command,) = (line for line in page.texts if line.startswith("tiledseg segment"))
    first = Path("a.csv").read_bytes()
    assert cli(*shlex.split(command)[1:], "--overwrite").status == 0
    assert Path("a.csv").read_bytes() == first

    header, *rows = openpyxl.load_workbook("a.xlsx")["Areas"].iter_rows()
    cells = dict(zip((cell.value for cell in header), rows[1], strict=True))
    assert (cells["name"].value, cells["name"].data_type) == (FORMULA, "s")
    assert cells["area_um2"].value == areas[1].measure


def test_a_series_has_dates_and_a_from_to_table():
    frames, _ = scenes.colonies(4, frames=3)
    dates = np.array(["2000-05-01", "2001-05-01", "2003-06-02"], "M8[ns]")
    cube = xarray.DataArray(frames, {"time": dates}, ("time", "y", "x"))
    result = tiledseg.segment(cube, scenes.collection(*scenes.colony_strokes(0)), time="all")
    areas = result.save("a.xlsx", "a.html", changes="changes.csv", instances="objects.csv")
    assert [area.date for area in areas[::2]] == ["2000-05-01", "2001-05-01", "2003-06-02"]
    labels = result.labels.to_numpy()
    value = {entry.name: entry.value for entry in result.classes}
    with open("changes.csv") as file:
        rows = list(csv.DictReader(file))
    assert sum(int(row["pixels"]) for row in rows) == 2 * labels[0].size
    for row in rows:
        before, after = labels[int(row["from_time"])], labels[int(row["to_time"])]
        assert (
            int(row["pixels"])
            == ((before == value[row["from"]]) & (after == value[row["to"]])).sum()
        )
    assert rows[-1]["to_date"] == "2003-06-02"
    assert openpyxl.load_workbook("a.xlsx").sheetnames == ["Areas", "Changes"]
    assert "2001-05-01 to 2003-06-02" in Page("a.html").texts
    assert "2003-06-02" in Path("objects.csv").read_text()
    with pytest.raises(tiledseg.InputError, match="two frames"):
        tiledseg.segment(frames[0], scenes.collection(*scenes.colony_strokes(0))).save(
            changes="b.csv"
        )
