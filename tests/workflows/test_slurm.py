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

# When the only job ends, the run stops with a message.
python "$1/jobqueue.py" --jobs 1 --cores 1 --memory 1900MB \\
    image.tif strokes.png -o three.tif --index other 2> log &
until [ -d other ]; do sleep 0.05; done
until [ -n "$(squeue --noheader --name dask-worker)" ]; do sleep 0.05; done
scancel --name dask-worker
if wait $!; then exit 1; fi
grep "jobs have ended" log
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


@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
@pytest.mark.system
def test_workers_on_separate_hosts_with_one_killed_and_others_added(workdir, labels):
    isolated = faults.isolated("--net", "--pid", "--kill-child", "--mount-proc")
    if subprocess.run([*isolated, "ip", "link", "add", "type", "veth"]).returncode:
        pytest.skip("this kernel cannot join network namespaces")
    path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    script, words = Path(__file__).with_name("separate_hosts.sh"), "image.tif strokes.png -o a.tif"
    command = [*isolated, "bash", script, *words.split(), "--tile", "512"]
    subprocess.run(command, env=os.environ | path, check=True, timeout=300)
    np.testing.assert_array_equal(tifffile.imread("a.tif"), labels)
