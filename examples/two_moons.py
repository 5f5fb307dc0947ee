"""Two moons from one label each, with and without novelty selection (Paiva and Tasdizen)."""

import numpy as np
from common import command_line, panels, save
from dense import measure, propagate, propagate_on_novel, warm_up
from sklearn.datasets import make_moons

SIGMA, DELTA = 0.08, 0.08

parser = command_line(__doc__)
parser.add_argument("--points", type=int, default=4000)
arguments = parser.parse_args()
points, moon = make_moons(arguments.points, noise=0.06, random_state=0)
labels = np.zeros(len(points), int)
labels[points[:, 0].argmin()], labels[points[:, 0].argmax()] = 1, 2

warm_up()
everywhere, slow, _ = measure(propagate, points, labels, SIGMA)
(mapped, reduced), fast, _ = measure(propagate_on_novel, points, labels, SIGMA, DELTA)
print(f"all {len(points)} points: {slow:.4f} s, {np.mean(everywhere == moon + 1):.1%} right")
print(f"{len(reduced)} representatives: {fast:.4f} s, {np.mean(mapped == moon + 1):.1%} right")
print(f"{slow / fast:.0f} times faster")

titles = ["Two labels", "Solved on all points", f"Solved on {len(reduced)} representatives"]
figure, axes = panels(titles, 1.6)
for panel, found in zip(axes, (labels, everywhere, mapped), strict=True):
    panel.scatter(*points.T, s=3, c=np.array(["silver", "tab:red", "tab:blue"])[found])
axes[0].scatter(*points[labels > 0].T, s=80, c=np.array(["", "red", "blue"])[labels[labels > 0]])
axes[2].scatter(*reduced.T, s=8, c="black")
save(figure, arguments.out / "two_moons.png")
