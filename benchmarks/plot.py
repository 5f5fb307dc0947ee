"""Accuracy against speed, from the figures that the other suites saved."""

import json
from pathlib import Path

from matplotlib.figure import Figure

_OFFSETS = {"ilastik-style": (-12, -16), "ilastik-style-tuned": (-12, 9)}


def run(folder: Path) -> None:
    """Draw classes mode and its peers."""
    scores, costs = (json.loads((folder / f"{n}.json").read_text()) for n in ("classes", "speed"))
    costs["tiledseg"] = costs["tiledseg, classes"]
    figure = Figure((6.4, 3.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name in sorted(scores.keys() & costs.keys()):
        point = 1e3 / costs[name]["CPU ns per pixel"], scores[name]["mean"]
        axes.scatter(*point, s=60, color="tab:red" if name == "tiledseg" else "tab:gray")
        axes.annotate(name, point, _OFFSETS.get(name, (8, -3)), textcoords="offset points")
    ticks = [0.1, 0.3, 1, 3, 10, 30]
    axes.set(xscale="log", xlim=(0.08, 50), xlabel="Megapixels per CPU second", ylabel="Mean IoU")
    axes.set_xticks(ticks, map(str, ticks))
    axes.margins(y=0.12)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(folder / "accuracy_and_speed.png")
    print(f"\nWrote {folder / 'accuracy_and_speed.png'}")
