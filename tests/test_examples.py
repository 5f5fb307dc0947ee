import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
HELPERS = {"common", "dense"}
SAYS = {
    "demo": "Stained gland",
    "four_sizes": "does not fit",
    "lazy_workflow": "ran 4 times for 4 blocks",
    "modes": "pixels of coin",
    "photograph": "LNP x 20",
    "samples": "There are 420 nuclei",
    "two_moons": "100.0% right",
    "two_spirals": "Connectivity: 100% right",
}
QUICK = {"four_sizes": ["--shrink", "4", "--memory", "0.02"]}


@pytest.mark.parametrize("name", sorted({p.stem for p in EXAMPLES.glob("*.py")} - HELPERS))
@pytest.mark.system
def test_example(name, tmp_path):
    command = [sys.executable, EXAMPLES / f"{name}.py", *QUICK.get(name, [])]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert SAYS[name] in done.stdout
