"""Two spirals from four labels each, by Euclidean and by connectivity distance (Mu and Zhou)."""

import numpy as np
from common import command_line, panels, save
from scipy.spatial.distance import cdist

from tiledseg.algorithms.objects.spanning import UNREACHED, minimax_distances

PER_SPIRAL = 400

out = command_line(__doc__).parse_args().out
rng = np.random.default_rng(0)
angles = np.sqrt(np.linspace(1, 25, PER_SPIRAL)) * np.pi
arm = angles[:, None] * np.c_[np.cos(angles), np.sin(angles)]
points = np.r_[arm, -arm] + rng.normal(0, 0.2, (2 * PER_SPIRAL, 2))
truth = np.repeat([0, 1], PER_SPIRAL)
seeds = np.concatenate([rng.choice(np.flatnonzero(truth == k), 4, replace=False) for k in (0, 1)])

gaps = cdist(points, points)
euclidean = truth[seeds][gaps[:, seeds].argmin(axis=1)]

heads, tails = np.triu_indices(len(points), 1)
weights = (1000 * gaps[heads, tails]).astype(np.uint16)
order = np.argsort(weights)
sources = np.full((len(points), 2), UNREACHED, np.uint16)
sources[seeds, truth[seeds]] = 0
edges = np.uint32(heads[order]), np.uint32(tails[order]), weights[order]
connectivity = minimax_distances(*edges, sources).argmin(axis=1)

colours = np.array(["tab:red", "tab:blue", "silver"])
results = {"Euclidean": euclidean, "Connectivity": connectivity}
titles = [f"{name}: {np.mean(found == truth):.0%} right" for name, found in results.items()]
print("\n".join(titles))
figure, axes = panels(["Four labels each", *titles])
for panel, found in zip(axes, (np.full_like(truth, 2), *results.values()), strict=True):
    panel.scatter(*points.T, s=6, c=colours[found])
    panel.scatter(*points[seeds].T, s=70, c=colours[truth[seeds]], edgecolors="black")
save(figure, out / "two_spirals.png")
