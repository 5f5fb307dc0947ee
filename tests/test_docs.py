import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import zarr
from PIL import Image

from tiledseg.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


def commands(page):
    lines = blocks(page, "sh").replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tiledseg ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for words in commands(page):
        assert build_parser().parse_args(words).command == words[0]


@pytest.mark.parametrize("name", ["tutorial", "api"])
def test_a_page_runs_as_written(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    Path("out").mkdir()
    Image.fromarray(skimage.data.immunohistochemistry()).save("out/tissue.png")
    page, names = ROOT / f"docs/{name}.md", {}
    for words in commands(page):
        assert cli(*words).status == 0
    exec(blocks(page, "python"), names)
    result = names["result"]
    shares = np.bincount(np.ravel(result.labels.compute())) / result.labels.size
    if name == "api":  # Two halves.
        assert shares == pytest.approx([0, 0.5, 0.5], abs=0.005)
    else:
        assert (len(shares), shares[0]) == (1 + len(result.classes), 0)
        assert shares[1:].min() > 0.03
        np.testing.assert_array_equal(
            zarr.open("out/first.ome.zarr/0"), result.refined(min_area=50).labels
        )
