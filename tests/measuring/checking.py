"""Answering check points, and reading the estimates."""

import csv
import json
from pathlib import Path


def table(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def holds(row, true, column="estimated_pixels"):
    return float(row[f"{column}_low"]) <= true <= float(row[f"{column}_high"])


def answer_file(path, truth_at):
    document = json.loads(Path(path).read_text())
    for point in document["features"]:
        at = point["properties"]
        at["class"] = int(truth_at(at)[at["chk_y"], at["chk_x"]])
    Path(path).write_text(json.dumps(document))
    return document
