"""One image on many SLURM jobs, through dask-jobqueue.

Usage: python jobqueue.py [--jobs N ...] IMAGE SCRIBBLES -o OUT [options of tiledseg segment]

The image and the outputs must be on storage that all nodes share. A worker's job may end at any
time: its tiles are done again elsewhere. If all jobs end, this stops with a message, and the same
command resumes.
"""

import argparse
import os
import signal
import subprocess
import sys
import threading
import time

from dask_jobqueue import SLURMCluster

from tiledseg.cli.main import main

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--cores", type=int, default=8, help="of each job")
parser.add_argument("--memory", default="8GB", help="of each job")
parser.add_argument("--walltime", default="01:00:00")
parser.add_argument(
    "--interface",
    default="lo",
    help="the network between the nodes, such as ib0. The default reaches this machine only, "
    "because Dask runs whatever it is sent by anyone who can connect.",
)
cluster_options, segment_options = parser.parse_known_args()


def stop_without_jobs(cluster: SLURMCluster) -> None:
    """Interrupt the run once no job is queued or running, since it would wait for ever."""
    cluster.sync(cluster._correct_state)  # Every job has now been submitted.
    jobs = {job.job_id for job in cluster.workers.values()}
    while True:
        time.sleep(5)
        queue = subprocess.run(
            ["squeue", "--noheader", "--me", "--format=%A"], capture_output=True, text=True
        )
        if queue.returncode == 0 and not jobs & set(queue.stdout.split()):
            print(
                "All worker jobs have ended: see their logs, or raise --walltime.", file=sys.stderr
            )
            return os.kill(os.getpid(), signal.SIGINT)


# A background job would otherwise ignore the interruption.
signal.signal(signal.SIGINT, signal.default_int_handler)
with SLURMCluster(
    n_workers=cluster_options.jobs * cluster_options.cores,
    cores=cluster_options.cores,
    processes=cluster_options.cores,
    memory=cluster_options.memory,
    walltime=cluster_options.walltime,
    interface=cluster_options.interface,
    scheduler_options={"dashboard_address": "127.0.0.1:0"},
    worker_extra_args=[
        *("--dashboard-address", "127.0.0.1:0"),
        *("--preload", "tiledseg.pipeline.allocator"),
    ],
) as cluster:
    threading.Thread(target=stop_without_jobs, args=(cluster,), daemon=True).start()
    status = main(["segment", *segment_options, "--scheduler", cluster.scheduler_address])
sys.exit(status)
