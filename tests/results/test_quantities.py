import numpy as np
import tifffile
import zarr

from tiledseg.quantities import QUANTITIES, Quantity


def test_one_entry_adds_an_output_everywhere(workdir, cli, index, scene, monkeypatch):
    monkeypatch.setitem(
        QUANTITIES, "doubt", Quantity("doubt", lambda p: 1 - p.probabilities().max(axis=0))
    )
    result = index.segment(scene.scribbles)
    expected = 1 - result.confidence.compute()
    np.testing.assert_array_equal(result.doubt, expected)
    np.testing.assert_array_equal(
        result.pyramid_of("doubt")[2], 1 - result.pyramid_of("confidence")[2]
    )
    assert cli("segment image.tif strokes.png -o a.png --doubt b.tif").status == 0
    np.testing.assert_array_equal(tifffile.imread("b.tif"), expected)


def test_confidence_is_averaged_when_zooming_out(index, scene, tmp_path):
    index.segment(scene.scribbles).save(confidence=tmp_path / "a.zarr")
    full, half = (zarr.open(tmp_path / f"a.zarr/{level}")[:] for level in (0, 1))
    np.testing.assert_allclose(half, full.reshape(350, 2, 550, 2).mean(axis=(1, 3)), atol=0.5)
