"""Segment a stained section of colon from a few strokes, with the command line."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import STROKES, command_line, load, panels, save, show_labels, show_strokes
from matplotlib.patches import Patch
from PIL import Image

out = command_line(__doc__).parse_args().out
out.mkdir(parents=True, exist_ok=True)
picture, mask, classes = load("tissue")
Image.fromarray(picture).save(out / "tissue.png")

command = ["tiledseg", "segment", str(out / "tissue.png"), str(STROKES / "tissue.geojson")]
for name in ("labels.png", "labels.ome.zarr", "areas.csv", "report.html"):
    command += ["-o", str(out / name)]
# These answers are model-labelled: a language model named the class in a crop around each point.
command += ["--checks", str(STROKES / "tissue.checks.geojson"), "--overwrite"]
print(shlex.join(command), "\nThe first run compiles for half a minute.", flush=True)
subprocess.run([sys.executable, "-m", *command], check=True)

figure, (left, right) = panels(["A few strokes", "Every pixel labelled"])
show_strokes(left, picture, mask, classes)
show_labels(right, picture, np.asarray(Image.open(out / "labels.png")), classes)
right.legend(handles=[Patch(color=np.divide(c.colour, 255), label=c.name) for c in classes])
save(figure, out / "demo.jpg")

# The viewer saves every change, so it gets its own copy of the strokes.
if not (strokes := out / "tissue.png.strokes.geojson").exists():
    shutil.copy(STROKES / "tissue.geojson", strokes)
program = Path(sys.executable).with_name("tiledseg")
print("To draw on it yourself, in a browser:")
print(shlex.join([str(program), "view", str(out / "tissue.png")]))
