import csv
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from benchmarks.pictures import answer_from_truth
from tiledseg.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
WALK_THROUGHS = ["pathology", "microscopy", "remote-sensing"]


def text_of(name):
    return (ROOT / f"docs/{name}.md").read_text()


def blocks(text, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def commands(text):
    lines = blocks(text, "sh").replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tiledseg ")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def table(path):
    with open(path, encoding="utf-8-sig") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    for words in commands(page.read_text()):
        assert build_parser().parse_args(words).command == words[0]


def test_the_python_page_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks(text_of("api"), "python"), names)
    labels = names["result"].labels.compute()
    assert np.bincount(labels.ravel()) / labels.size == pytest.approx([0, 0.5, 0.5], abs=0.005)


@pytest.fixture
def steps_of(tmp_path, monkeypatch):
    """Write the samples, and return the commands of a text that come before any recipe."""
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", ["samples.py"])
    runpy.run_path("examples/samples.py", run_name="__main__")
    return lambda text: [w for w in commands(text.split("## Recipes")[0]) if w[0] != "view"]


@pytest.mark.parametrize("page", ["README.md", "docs/pathology.md"])
def test_the_colon_has_the_share_that_is_stated(page, steps_of, cli):
    text = (ROOT / page).read_text()
    (step,) = steps_of(text)
    assert cli(*step).status == 0
    row = table("areas.csv")["Stained gland"]
    stated = re.search(r"([\d.]+)% of.*interval from ([\d.]+) to (\d+\.\d)", text).groups()
    found = [row[f"estimated_percent{end}"] for end in ("", "_low", "_high")]
    np.testing.assert_allclose(np.array(found, float), np.array(stated, float), atol=0.1)


def test_the_microscopy_walk_through(steps_of, cli):
    (step,) = steps_of(text_of("microscopy"))
    assert cli(*step).status == 0
    row = table("out/counts.csv")["Nucleus"]
    assert (row["count"], row["positive_count"]) == ("420", "139")
    names = {}
    exec(blocks(text_of("microscopy"), "python"), names)
    assert len(names["nuclei"]) == 420


def test_the_remote_sensing_walk_through(steps_of, cli):
    sampling, estimating = steps_of(text_of("remote-sensing"))
    assert cli(*sampling).status == 0
    answer_from_truth(Path("out/points.geojson"), Path("out/scene-truth.tif"))
    assert cli(*estimating).status == 0
    hectares = np.bincount(tifffile.imread("out/scene-truth.tif").ravel()) / 100
    assert round(hectares[2]) == 1412
    for row in table("out/land.csv").values():
        low, high = (float(row[f"estimated_area_ha_{end}"]) for end in ("low", "high"))
        assert low < hectares[int(row["value"])] < high
