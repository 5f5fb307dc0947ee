"""Samples of glass, negative tissue and positive tissue, and three ways to label a second one."""

import numpy as np
from scipy import ndimage

import tiledseg

SIDE = 256
GLASS, NEGATIVE, POSITIVE = 1, 2, 3
STAINS = {
    "brightfield": [(240, 240, 240), (170, 175, 205), (150, 105, 70)],
    "fluorescence": [(100,), (300,), (900,)],
    "multiplex": [(100, 100, 100, 100), (900, 150, 100, 400), (900, 800, 120, 400)],
}


def field(rng, sigma):
    noise = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), sigma)
    return noise / noise.std()


def sample(stain, seed, positive=0.5, glass=0.3):
    """Return an image (y, x, channels) and its truth. The shares are of the tissue and of all."""
    rng = np.random.default_rng(seed)
    expression, outline = field(rng, 9), field(rng, 16)
    truth = np.where(expression <= np.quantile(expression, positive), POSITIVE, NEGATIVE)
    if not positive:
        truth[:] = NEGATIVE
    truth[outline < np.quantile(outline, glass)] = GLASS
    texture = 1 + 0.06 * field(rng, 2) * (truth != GLASS)
    means = np.array(STAINS[stain], float)[truth - 1] * texture[..., None]
    image = ndimage.gaussian_filter(means, (0.7, 0.7, 0)) + rng.normal(0, 5, means.shape)
    return image.astype("f4"), truth.astype("u1")


def strokes(truth):
    inside = ndimage.minimum_filter(truth, 5) == ndimage.maximum_filter(truth, 5)
    drawn = np.zeros_like(truth)
    drawn[12::24] = (truth * inside)[12::24]
    return drawn


def by_index(known, drawn, others, **options):
    """Label images that lie side by side in one scan, with gaps without data between them."""
    gap = np.broadcast_to(np.nan, known.shape).astype("f4")
    scan = np.concatenate([part for one in (known, *others) for part in (one, gap)], axis=1)
    marks = np.pad(drawn, [(0, 0), (0, scan.shape[1] - SIDE)])
    labels = np.asarray(tiledseg.segment(scan, marks, axes="yxc", **options).labels)
    return np.split(labels, 2 + 2 * len(others), axis=1)[2::2]


def by_model(known, drawn, others, **options):
    model = tiledseg.train([(known, drawn)], axes="yxc")
    return [np.asarray(model.apply(one, axes="yxc", **options).labels) for one in others]


def by_movie(known, drawn, others, **options):
    marks = np.pad(drawn[None], [(0, len(others)), (0, 0), (0, 0)])
    movie = np.stack([known, *others])
    return np.asarray(tiledseg.segment(movie, marks, axes="tyxc", time="all", **options).labels)[1:]


ROUTES = [by_index, by_model, by_movie]
