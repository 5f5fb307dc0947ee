import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile
import zarr
from distributed import Client, LocalCluster

import tiledseg
from tests import faults, scenes
from tiledseg.pipeline.execution.cluster import scheduler
from tiledseg.pipeline.execution.resources import current_client
from tiledseg.progress import Step

COMMAND = "segment image.tif strokes.png --tile 512 --index kept"
INDEXING = ["pilot.json", "ids.zarr/0", "chunks/0/3", "tables/", "merged.json"]
CONNECTING = ["owners/0", "trees/0/0/4", "labels/0/0/2"]
WRITING = [
    "rasters/labels/0/1",
    "done/0/4",
    "rasters/labels/1/0",
    "draft/0/",
    "placed.json",
    "previous$",
    "a.zarr$",
    "a.tif$",
]


def written(name="a"):
    labels = tifffile.imread(f"{name}.tif")
    np.testing.assert_array_equal(zarr.open(f"{name}.zarr/labels/classes/0"), labels)
    return labels


@pytest.mark.parametrize(
    ("mode", "points"), [("classes", INDEXING + WRITING), ("objects", CONNECTING + WRITING[:2])]
)
def test_a_kill_in_every_stage_loses_nothing(workdir, cli, index, scene, mode, points):
    assert cli("segment image.tif strokes.png -o a.zarr -o a.tif --region 0,0,500,500").status == 0
    earlier, command = written(), f"{COMMAND} -o a.zarr -o a.tif --overwrite --mode {mode}"
    clean = index.segment(scene.scribbles, mode=mode).labels.compute()
    for point in points:
        assert faults.status_of(faults.start(command, point, signal.SIGKILL)) == -signal.SIGKILL
        np.testing.assert_array_equal(tifffile.imread("a.tif"), earlier)
        # A folder is replaced by two renames, and between them the earlier one lies aside.
        folder = ".a.zarr.tiledseg-partial/previous" if point == "a.zarr$" else "a.zarr"
        np.testing.assert_array_equal(
            zarr.open(f"{folder}/0"), clean if point == "a.tif$" else earlier
        )
    assert cli(f"{command} --json").json["tiles_indexed"] == 0
    np.testing.assert_array_equal(written(), clean)
    assert not list(workdir.glob(".*"))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_redoes_only_unfinished_tiles(workdir, cli, labels, signal_number):
    command = f"{COMMAND} -o a.zarr -o a.tif --workers 1"
    assert faults.status_of(faults.start(command, "chunks/0/3", signal_number)) == 1
    done = len(list(Path("kept/chunks/0").glob("*.json")))
    assert 0 < done < 6
    assert cli(f"{command} --json").json["tiles_indexed"] == 6 - done
    np.testing.assert_array_equal(written(), labels)


def test_other_strokes_discard_a_half_written_result(workdir, cli, index, scene):
    command = f"{COMMAND} -o a.zarr -o a.tif"
    faults.status_of(faults.start(command, "done/0/4", signal.SIGKILL))
    swapped = np.array([0, 2, 1, 3], np.uint8)[scene.scribbles]
    tifffile.imwrite("strokes.png", swapped)
    assert cli(command).status == 0
    np.testing.assert_array_equal(written(), index.segment(swapped).labels)


def test_runs_at_once_share_an_index_and_never_an_output(workdir, labels):
    runs = [faults.start(f"{COMMAND} -o {name}.zarr -o {name}.tif") for name in "aab"]
    statuses = [faults.status_of(run) for run in runs]
    assert (sorted(statuses[:2]), statuses[2]) == ([0, 2], 0)
    for name in "ab":
        np.testing.assert_array_equal(written(name), labels)


@pytest.mark.parametrize(
    "part", ["ids.zarr/0/1/1", "tables/0.json", "merged.json", "pilot.json", "index.json"]
)
def test_a_truncated_index_is_repaired(workdir, cli, labels, part):
    cli("index image.tif -o kept")
    os.truncate(f"kept/{part}", os.path.getsize(f"kept/{part}") // 2)
    assert cli(f"{COMMAND} -o a.zarr -o a.tif").status == 0
    np.testing.assert_array_equal(written(), labels)


@pytest.mark.system
def test_a_full_disk(workdir, labels):
    Path("disk").mkdir()
    script = [sys.executable, Path(__file__).with_name("fill_disk.py")]
    command = f"{COMMAND} --index disk/kept -o disk/a.zarr -o disk/a.tif --overwrite".split()
    done = subprocess.run(
        [*faults.isolated("--mount"), *script, *command], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    statuses = [line for line in done.stdout.splitlines() if line.startswith("status")]
    assert set(statuses[:-1]) == {"status 1"}
    assert done.stderr.count("No space left") == len(statuses) - 1 > 5
    np.testing.assert_array_equal(written("kept/a"), labels)


@pytest.mark.parametrize("stage", ["Indexing", "Labelling"])
def test_a_worker_dies(workdir, client, labels, stage):
    victims = [min(client.run(os.getpid).values())]

    def progress(event):
        if event == Step(stage, 1, 6) and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    result = tiledseg.segment("image.tif", "strokes.png", tile=512, progress=progress)
    result.save("a.zarr", "a.tif", progress=progress)
    assert not victims
    np.testing.assert_array_equal(written(), labels)


def test_a_worker_that_cannot_see_the_index_is_reported_first(workdir, cli):
    Path("private").mkdir()
    hide = 'mount -t tmpfs none private && exec "$@"'
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-nanny"]
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        with subprocess.Popen(
            [*faults.isolated("--mount"), "sh", "-c", hide, "sh", *worker, *loopback]
        ) as process:
            try:
                client.wait_for_workers(1, timeout=60)
                outcome = cli(
                    f"index image.tif -o private/kept --scheduler {cluster.scheduler_address}"
                )
            finally:
                process.kill()
    assert outcome.status == 2
    assert "cannot see" in outcome.err
    assert "Surveying" not in outcome.err


def test_nothing_listens_beyond_loopback():
    with scheduler("processes", 2):
        processes = [
            psutil.Process(pid) for pid in (os.getpid(), *current_client().run(os.getpid).values())
        ]
        sockets = [
            c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"
        ]
    assert len(sockets) >= 3
    assert set(sockets) == {"127.0.0.1"}


@pytest.mark.parametrize("mode", ["classes", "objects"])
def test_a_dry_run_writes_nothing(workdir, cli, mode):
    before = scenes.files_in(workdir)
    facts = cli(f"{COMMAND} -o a.zarr --dry-run --json --mode {mode}").json
    assert (facts["tiles"], facts["tasks"]) == (6, 12 if mode == "classes" else 18)
    assert scenes.files_in(workdir) == before
    assert cli(f"{COMMAND} -o a.zarr --mode {mode}").status == 0
    # The estimate's pilot and labels are stand-ins, so it can only be right within a factor.
    for name, folder in (("index_mb", "kept"), ("labels_mb", "a.zarr")):
        on_disk = sum(
            path.stat().st_blocks * 512 for path in Path(folder).rglob("*") if path.is_file()
        )
        assert 1 / 3 < facts[name] * 1e6 / on_disk < 3


def test_the_plan_for_a_teravoxel(workdir, cli):
    zarr.create_array("huge.zarr", shape=(10_000,) * 3, chunks=(128,) * 3, dtype="u1")
    facts = cli("index huge.zarr --axes zyx -o kept --dry-run --json").json
    assert facts["tiles"] * np.prod(facts["tile_shape"]) >= 10**12
    assert facts["memory_per_worker_mb"] < 2000


def test_a_job_keeps_to_its_allocation(workdir, cli, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert cli("index image.tif -o kept --dry-run --json").json["workers"] == 1
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "50")
    assert "a task needs about" in cli("index image.tif -o kept").err
