"""The peers that are installed apart, and run in processes of their own.

Their libraries clash with ours or are not on PyPI, so each has a script in ``programs/``, which
runs under the peer's own Python.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.peers.programs.exchange import CASE, OUTCOME, Outcome

ENVIRONMENTS = Path(os.environ.get("TILEDSEG_PEERS", Path(__file__).parents[3] / "peers"))
_SCRIPTS = Path(__file__).with_name("programs")
_SETTINGS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1",
    "QT_QPA_PLATFORM": "offscreen",
}


@dataclass(frozen=True)
class Program:
    """A script with its arguments, the Python that runs it, and any commands that it calls."""

    python: Path
    script: str
    arguments: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()

    def missing(self) -> list[str]:
        """Return the executables that it needs and that are not there."""
        return [name for name in (str(self.python), *self.commands) if not shutil.which(name)]

    def run(self, image: np.ndarray, mask: np.ndarray) -> Outcome:
        """Learn from the strokes on a ``(y, x)`` or ``(y, x, channels)`` image, and label it."""
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, CASE), image=np.atleast_3d(image), mask=mask)
            process = subprocess.run(
                [self.python.absolute(), _SCRIPTS / self.script, *self.arguments],
                cwd=folder,
                env=os.environ | _SETTINGS,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            if process.returncode:
                raise RuntimeError(f"{self.script} failed under {self.python}:\n{process.stdout}")
            return Outcome.load(Path(folder, OUTCOME))


def _python_of(environment: str) -> Path:
    return ENVIRONMENTS / environment / "bin/python"


OPTIONAL = {
    "vigra": Program(_python_of("vigra"), "run_vigra.py"),
    "orfeo": Program(Path(sys.executable), "run_orfeo.py", commands=("otbcli_ImageClassifier",)),
    "convpaint": Program(_python_of("convpaint"), "run_convpaint.py"),
    "qupath-like": Program(_python_of("qupath-like"), "run_qupath_like.py", ("1",)),
    "qupath-like-multiscale": Program(
        _python_of("qupath-like"), "run_qupath_like.py", ("1", "2", "4", "8", "16")
    ),
}


def installed(names: Iterable[str]) -> dict[str, Program]:
    """Return those of the named peers that are installed, and print a line for each other one."""
    programs = {}
    for name in names:
        if missing := OPTIONAL[name].missing():
            print(f"Skipping {name}, which is not installed: {missing[0]} was not found.")
        else:
            programs[name] = OPTIONAL[name]
    return programs
