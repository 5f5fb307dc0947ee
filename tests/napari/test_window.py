import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from benchmarks.viewer import XVFB
from tests import scenes


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb; .ci/run lists the packages")
@pytest.mark.system
def test_draw_correct_and_export_as_the_command_line_does(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture = scenes.halves((700, 1100)).image
    picture[500:, 700:] -= np.uint8([5, 5, 70])  # A third material, nearer to the light one.
    tifffile.imwrite("image.tif", picture)
    planes = np.stack([scenes.halves(seed=seed).image[..., 1] for seed in range(5)])
    tifffile.imwrite("volume.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    own = {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "NAPARI_CONFIG": str(tmp_path / "napari.yaml"),
    }
    script = Path(__file__).with_name("drive_window.py")
    subprocess.run([*XVFB, sys.executable, script], env=os.environ | own, check=True, timeout=400)

    exported = tifffile.imread("exported.tif")
    np.testing.assert_array_equal(exported, np.load("shown.npy"))
    os.unlink("exported.tif")
    for index in tmp_path.glob("*.tsindex"):
        shutil.rmtree(index)
    assert cli(*shlex.split(Path("command.txt").read_text())[1:]).status == 0
    np.testing.assert_array_equal(tifffile.imread("exported.tif"), exported)
