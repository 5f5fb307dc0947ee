"""Run all suites, or those that are named."""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks import (
    accuracy,
    cells,
    checks,
    cluster,
    cohort,
    costs,
    hard_cases,
    kills,
    learning,
    measuring,
    one_class,
    outputs,
    peers,
    plot,
    s3_requests,
    scaling,
    slide,
    speed,
    viewer,
)
from benchmarks.cases import DATA

SUITES = {
    "accuracy": accuracy.given_strokes,
    "fresh": accuracy.fresh_strokes,
    "corrections": accuracy.corrections,
    "regret": learning.regrets,
    "curves": learning.curves,
    "ablation": learning.ablation,
    "hard": hard_cases.run,
    "speed": speed.run,
    "slide": slide.run,
    "plot": plot.run,
    "outputs": outputs.run,
    "measuring": measuring.run,
    "checks": checks.run,
    "counts": cells.counts,
    "cells": cells.million,
    "costs": costs.run,
    "cohort": cohort.run,
    "one-class": one_class.run,
    "pretrained": lambda folder: importlib.import_module("benchmarks.pretrained").run(folder),
    "scaling": scaling.run,
    "sparse": scaling.sparse,
    "volume": scaling.volume,
    "cluster": cluster.run,
    "s3": s3_requests.run,
    "kills": kills.run,
    "viewer": viewer.run,
}
_WITH_OPTIONAL_PEERS = ("accuracy", "speed")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"), help="needs 6 GB")
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=peers.OPTIONAL,
        default=list(peers.OPTIONAL),
        metavar="PEER",
        help=f"the optional peers to run; by default all of {', '.join(peers.OPTIONAL)}",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is called {unknown.pop()}")
    if not DATA.is_dir():
        sys.exit(f"The evaluation images are not at {DATA}; set TILEDSEG_DATA to their folder.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites or SUITES:
        if name in _WITH_OPTIONAL_PEERS:
            SUITES[name](arguments.out.resolve(), arguments.peers)
        else:
            SUITES[name](arguments.out.resolve())
