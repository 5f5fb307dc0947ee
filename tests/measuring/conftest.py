import numpy as np
import pytest

from tests import scenes
from tiledseg.measuring import numbering, objects


@pytest.fixture
def small_tiles(monkeypatch):
    """Make tiles, batches and blocks so small that a small image has many."""
    monkeypatch.setattr(numbering, "_TILE", dict.fromkeys((2, 3), (1, 1, 1)))
    monkeypatch.setattr(objects, "_BATCH_BYTES", 5000)
    monkeypatch.setattr(objects, "_BLOCK", 16)


@pytest.fixture(scope="module")
def small():
    """A scene whose strokes are so poor that the pixel counts are far off."""
    scene = scenes.tissue((300, 400))
    y, x = np.nonzero(scene.scribbles == 2)
    scene.scribbles[y[x < np.median(x)], x[x < np.median(x)]] = 3
    return scene
