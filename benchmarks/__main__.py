"""Run all suites, or those that are named."""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks import (
    accuracy,
    cluster,
    cohort,
    hard_cases,
    kills,
    measuring,
    plot,
    s3_requests,
    scaling,
    speed,
    viewer,
)
from benchmarks.cases import DATA

SUITES = {
    "accuracy": accuracy.given_strokes,
    "fresh": accuracy.fresh_strokes,
    "corrections": accuracy.corrections,
    "hard": hard_cases.run,
    "speed": speed.run,
    "plot": plot.run,
    "measuring": measuring.run,
    "cohort": cohort.run,
    "pretrained": lambda folder: importlib.import_module("benchmarks.pretrained").run(folder),
    "scaling": scaling.run,
    "sparse": scaling.sparse,
    "volume": scaling.volume,
    "cluster": cluster.run,
    "s3": s3_requests.run,
    "kills": kills.run,
    "viewer": viewer.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"), help="needs 6 GB")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is called {unknown.pop()}")
    if not DATA.is_dir():
        sys.exit(f"The evaluation images are not at {DATA}; set TILEDSEG_DATA to their folder.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites or SUITES:
        SUITES[name](arguments.out.resolve())
