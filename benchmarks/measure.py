"""The time and memory of a whole command, with all of its processes."""

import collections
import contextlib
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

WITH_LOG = """
import logging, tiledseg.cli.main
logging.getLogger("tiledseg").setLevel(logging.DEBUG)
logging.getLogger("tiledseg").addHandler(logging.StreamHandler())
tiledseg.cli.main.run()
"""


@dataclass(frozen=True)
class Usage:
    """Seconds of the clock and of CPU, peak resident megabytes, and CPU seconds by stage."""

    seconds: float
    cpu: float
    megabytes: float
    stages: dict[str, float]
    output: str


def measure(*arguments: object) -> Usage:
    """Run Python with these arguments. Stages are read from tiledseg's debug log."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        words = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(words, stdout=output, stderr=subprocess.PIPE, text=True)
        peak = 0
        ended = threading.Event()

        def watch() -> None:
            nonlocal peak
            for turn in itertools.count():
                if ended.wait(0.1):
                    return
                with contextlib.suppress(psutil.Error):
                    # Listing reads every process on the machine, at the cost of a busy worker.
                    if turn % 20 == 0:
                        family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))

        threading.Thread(target=watch).start()
        stages = collections.defaultdict[str, float](float)
        stage = "Starting"
        before = 0.0
        lines = []
        for line in process.stderr:
            lines.append(line)
            if begun := re.fullmatch(r"(.+) begins\n", line):
                now = sum(process.cpu_times()[:2])
                stages[stage] += now - before
                stage = begun[1]
                before = now
        _, status, usage = os.wait4(process.pid, 0)
        ended.set()
        if status:
            raise RuntimeError(f"{words} failed:\n{''.join(lines[-20:])}")
        cpu = usage.ru_utime + usage.ru_stime
        stages[stage] += cpu - before
        output.seek(0)
        return Usage(time.perf_counter() - start, cpu, peak / 1e6, dict(stages), output.read())


def first_run(image: Path, strokes: Path, folder: Path, *options: object) -> Usage:
    """Measure ``tiledseg segment`` to OME-Zarr in an emptied `folder`, which gets ``index``."""
    shutil.rmtree(folder, ignore_errors=True)
    # No run pays for the last one's writes, or gains from its reads.
    os.sync()
    for file in filter(Path.is_file, image.rglob("*")):
        file.read_bytes()
    places = ("-o", folder / "labels.ome.zarr", "--index", folder / "index")
    return measure("-c", WITH_LOG, "segment", image, strokes, *places, "--json", *options)
