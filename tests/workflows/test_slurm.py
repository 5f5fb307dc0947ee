import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests import faults

WORKFLOWS = Path(__file__).parents[2] / "workflows"

# The second job is cancelled once both have joined and the first tile is indexed.
SCRIPT = """
sbatch --wait --cpus-per-task 1 --mem 2G "$1/segment.sbatch" image.tif strokes.png -o one.tif
python "$1/jobqueue.py" --jobs 2 --cores 1 --memory 1900MB \\
    image.tif strokes.png -o two.tif --index kept --tile 512 &
until [ -d kept/chunks ]; do sleep 0.05; done
scancel --batch --signal KILL "$(squeue --noheader --states running --format %i | sed -n 2p)"
test ! -e two.tif
wait $!
"""


@pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs slurm-wlm, munge and iproute2")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start SLURM")
@pytest.mark.system
def test_sbatch_and_jobqueue_with_a_cancelled_worker(workdir, labels):
    slurm = [*faults.isolated("--net", "--pid", "--kill-child", "--mount-proc"), "bash"]
    slurm.append(Path(__file__).with_name("with_slurm.sh"))
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    command = [*slurm, "bash", "-ec", SCRIPT, "script", WORKFLOWS]
    subprocess.run(command, env=os.environ | path, check=True, timeout=300)
    for name in ("one.tif", "two.tif"):
        np.testing.assert_array_equal(tifffile.imread(name), labels)
