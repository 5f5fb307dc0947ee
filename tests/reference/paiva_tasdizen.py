"""Paiva and Tasdizen's method as the paper states it: slow, dense and obvious."""

import numpy as np


def novelty_selection(points, delta):
    chosen, nearest = [points[0]], [0]
    for point in points[1:]:
        distances = np.linalg.norm(np.array(chosen) - point, axis=1)
        if distances.min() > delta:
            nearest.append(len(chosen))
            chosen.append(point)
        else:
            nearest.append(distances.argmin())
    return np.array(chosen), np.array(nearest)


def local_and_global_consistency(affinities, seeds, alpha):
    scale = np.diag(affinities.sum(axis=1) ** -0.5)
    spread = scale @ affinities @ scale
    return (1 - alpha) * np.linalg.inv(np.eye(len(seeds)) - alpha * spread) @ seeds
