"""The real networks, on small images."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import tiledseg
from tests import scenes
from tiledseg import InputError
from tiledseg.pipeline.features import network
from tiledseg.pipeline.indexing import tokens

pytest.importorskip("torch", reason="needs the pretrained extra")
pytestmark = pytest.mark.system

LIGHT = "pretrained:resnet18"


def stripes(shape=(300, 700), seed=0):
    """Two textures that differ only in their direction, which the filter bank does not see."""
    y, x = np.indices(shape)
    truth = (1 + (x // 175 + y // 150) % 2).astype("u1")
    waves = 60 * np.sin(np.where(truth == 1, y, x) * 0.8)
    image = (128 + waves + np.random.default_rng(seed).normal(0, 10, shape)).astype("u1")
    scribbles = truth * (y % 150 + 12 == x % 175) * (np.abs(y % 150 - 75) < 55) * (x < 350)
    return image, scribbles, truth


@pytest.fixture
def windows_run(monkeypatch):
    """A list with an entry for each window that the network is asked for."""
    calls, real = [], network.Network.__call__

    def counted(self, pictures):
        calls.extend(pictures)
        return real(self, pictures)

    monkeypatch.setattr(network.Network, "__call__", counted)
    return calls


@pytest.mark.parametrize("features", ["pretrained", LIGHT])
def test_the_network_sees_what_the_filters_do_not(features, windows_run, tmp_path):
    image, scribbles, truth = stripes()
    tiledseg.build_index(image, tmp_path / "i", features=features)
    windows_run.clear()
    index = tiledseg.open_index(tmp_path / "i")
    labels = index.segment(scribbles).labels.compute()
    assert not windows_run
    assert np.mean(labels == truth) > 0.9
    assert np.mean(tiledseg.segment(image, scribbles).labels[:, 500:] == truth[:, 500:]) < 0.8
    np.testing.assert_array_equal(index.segment(scribbles, tile=1).labels, labels)
    shutil.rmtree(tmp_path / "i/tokens")
    np.testing.assert_array_equal(
        tiledseg.open_index(tmp_path / "i").segment(scribbles).labels, labels
    )


@pytest.mark.parametrize("axes", ["cyx", "zyx"])
def test_many_channels_and_volumes(axes):
    image, scribbles, truth = stripes((300, 350))
    stack = np.array([image.astype("u2") * (n + 1) for n in range(5)])
    if axes == "zyx":
        stack, scribbles = stack * 0 + image, scribbles * (np.arange(5) == 2)[:, None, None]
    labels = tiledseg.segment(stack, scribbles, axes=axes, features=LIGHT).labels
    assert np.mean(labels == truth) > 0.9


def test_glass_is_skipped_and_still_teaches(monkeypatch):
    scene, rng = scenes.halves((500, 500)), np.random.default_rng(0)
    image = rng.integers(240, 246, (500, 4000, 3), "u1")
    scribbles = np.zeros(image.shape[:2], "u1")
    image[:, :500], scribbles[:, :500], scribbles[250, 3000:3200] = scene.image, scene.scribbles, 3
    index = tiledseg.build_index(image, features=LIGHT)
    stored = [tokens.Tokens._read_shard(index._stored.ids.tokens, n)[n][1] for n in range(8)]
    assert [isinstance(one, int) for one in stored] == [False, False] + [True] * 6
    assert np.mean(index.segment(scribbles).labels[:, 520:] == 3) > 0.99


def test_a_cohort_with_weights_from_a_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(network.PRESETS["resnet18"].fetch(), "weights")
    for name, seed in (("a", 0), ("b", 1)):
        image, scribbles, truth = stripes(seed=seed)
        tifffile.imwrite(f"{name}.tif", image)
    Image.fromarray(scribbles).save("a.png")
    assert cli("train --pair a.tif a.png --features pretrained:weights -o model").status == 0
    shutil.move("weights", "moved")
    assert "weights are missing" in cli("apply model b.tif -o out").err
    assert "not with the weights" in cli("apply model b.tif -o out --features pretrained").err
    assert cli(f"apply model b.tif -o out --format tif --features {LIGHT}").status == 0
    labels = tiledseg.open_model("model", features="pretrained:moved").apply("b.tif").labels
    np.testing.assert_array_equal(tifffile.imread("out/b.labels.tif"), labels)
    assert np.mean(labels == truth) > 0.9


def test_the_command_on_processes_and_its_dry_run(workdir, cli, scene):
    command = f"segment image.tif strokes.png -o a.tif --index i --features {LIGHT}"
    assert cli(f"{command} --dry-run --json").json["network_cpu_seconds"] > 0
    assert cli(f"{command} --scheduler processes --workers 1").status == 0
    expected = tiledseg.segment(scene.image, scene.scribbles, features=LIGHT).labels
    np.testing.assert_array_equal(tifffile.imread("a.tif"), expected)
    assert cli("info i --json").json["network"]["name"] == "microsoft/resnet-18"
    assert "default mode" in cli(f"{command} --mode objects --overwrite").err


def test_weights_that_could_run_code_are_refused(tmp_path):
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        tiledseg.build_index(np.eye(64), features=f"pretrained:{tmp_path}")
    shutil.copy(f"{network.PRESETS['resnet18'].fetch()}/model.safetensors", tmp_path)
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="cannot load"):
        tiledseg.build_index(np.eye(64), features=f"pretrained:{tmp_path}")
    assert not (tmp_path / "ran").exists()


def test_an_install_without_the_extra_says_how_to_get_it(workdir):
    code = "import sys, tiledseg.cli.main as m; sys.modules['torch'] = None; m.run()"
    words = "index", "image.tif", "-o", "i", "--features", "pretrained"
    outcome = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert (outcome.returncode, 'pip install ".[pretrained]"' in outcome.stderr) == (2, True)
    assert not (workdir / "i").exists()
