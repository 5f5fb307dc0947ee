"""Segment a stained section of colon from a few strokes, with the command line."""

import shlex
import subprocess
import sys

import numpy as np
from common import STROKES, command_line, load, panels, save, show_labels, show_strokes
from matplotlib.patches import Patch
from PIL import Image

out = command_line(__doc__).parse_args().out
out.mkdir(parents=True, exist_ok=True)
picture, mask, classes = load("tissue")
Image.fromarray(picture).save(out / "tissue.png")

command = ["tiledseg", "segment", str(out / "tissue.png"), str(STROKES / "tissue.geojson")]
for name in ("labels.png", "labels.ome.zarr", "areas.csv", "overlay.jpg"):
    command += ["-o", str(out / name)]
command.append("--overwrite")
print(shlex.join(command), "\nThe first run compiles for half a minute.", flush=True)
subprocess.run([sys.executable, "-m", *command], check=True)

figure, (left, right) = panels(["A few strokes", "Every pixel labelled"])
show_strokes(left, picture, mask, classes)
show_labels(right, picture, np.asarray(Image.open(out / "labels.png")), classes)
right.legend(handles=[Patch(color=np.divide(c.colour, 255), label=c.name) for c in classes])
save(figure, out / "demo.jpg")
