"""A folder for the examples in docstrings to write to."""

import importlib.util
from pathlib import Path

import pytest

if not importlib.util.find_spec("torch"):  # Looking for examples imports each module.
    collect_ignore = [
        "algorithms/cells/network.py",
        "algorithms/kernels/torch_threads.py",
        "pipeline/features/networks",
    ]


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
