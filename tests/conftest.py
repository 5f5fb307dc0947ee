import json
from dataclasses import dataclass

import pytest
import tifffile
from distributed import Client, LocalCluster
from hypothesis import settings
from PIL import Image

import tiledseg
from benchmarks.cases import DATA
from tests import scenes
from tiledseg.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the evaluation images are not at {DATA}; set TILEDSEG_DATA to use them")
    return DATA


@pytest.fixture(scope="session")
def scene():
    return scenes.tissue()


@pytest.fixture(scope="session")
def index(scene, tmp_path_factory):
    return tiledseg.build_index(scene.image, tmp_path_factory.mktemp("index") / "scene.tsindex")


@pytest.fixture(scope="session")
def labels(scene, index):
    return index.segment(scene.scribbles).labels.compute()


@pytest.fixture
def workdir(scene, tmp_path, monkeypatch):
    """The current folder, with the scene in it as image.tif and strokes.png."""
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("image.tif", scene.image, tile=(256, 256), compression="zstd")
    Image.fromarray(scene.scribbles).save("strokes.png")
    return tmp_path


@pytest.fixture
def client():
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        words = arguments[0].split() if len(arguments) == 1 else map(str, arguments)
        return Outcome(main(list(words)), *capsys.readouterr())

    return run
