import pytest

from tiledseg.measuring import numbering, objects


@pytest.fixture
def small_tiles(monkeypatch):
    """Make tiles, batches and blocks so small that a small image has many."""
    monkeypatch.setattr(numbering, "_TILE", dict.fromkeys((2, 3), (1, 1, 1)))
    monkeypatch.setattr(objects, "_BATCH_BYTES", 5000)
    monkeypatch.setattr(objects, "_BLOCK", 16)
