import numpy as np
import zarr


def test_confidence_is_averaged_when_zooming_out(index, scene, tmp_path):
    index.segment(scene.scribbles).save(confidence=tmp_path / "a.zarr")
    full, half = (zarr.open(tmp_path / f"a.zarr/{level}")[:] for level in (0, 1))
    np.testing.assert_allclose(half, full.reshape(350, 2, 550, 2).mean(axis=(1, 3)), atol=0.5)
