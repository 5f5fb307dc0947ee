"""Four labels on a photograph: Gaussian mixtures, and connectivity with LNP (Mu and Zhou)."""

import numpy as np
from common import command_line, load, panels, save, show_labels, show_strokes
from scipy import ndimage
from skimage import color
from sklearn.mixture import GaussianMixture

from tiledseg.algorithms.labelling.published import strongest
from tiledseg.algorithms.labelling.smoothing import forward_offsets
from tiledseg.algorithms.objects.appearance import similarity, smooth_labels
from tiledseg.algorithms.objects.connectivity import JoinedTrees, contract_chunk
from tiledseg.algorithms.objects.edges import edge_weights
from tiledseg.box import Box

FLAT = (0.0, 1.0, 1.0)

out = command_line(__doc__).parse_args().out
picture, mask, classes = load("coffee")
lab = color.rgb2lab(picture).astype(np.float32)

mixtures = [GaussianMixture(5, random_state=0).fit(lab[mask == c.value]) for c in classes]
likelihoods = [mixture.score_samples(lab.reshape(-1, 3)) for mixture in mixtures]
results = {"Gaussian mixtures": 1 + np.argmax(likelihoods, axis=0).reshape(mask.shape)}

# Eq. 1 to 4, with the whole picture as one tile.
planes = np.moveaxis(lab, -1, 0)[:, None]
shape = (1, *mask.shape)
whole = Box.of_shape(shape)
offsets = forward_offsets(FLAT)
weights = edge_weights(planes, None, shape, offsets)
tree, owners, heights = contract_chunk(
    weights, offsets, mask[None], whole, shape, len(classes), per_class=True
)
(known,) = JoinedTrees([tree], whole, shape).labels(None)
similarities = [similarity(np.maximum(column[owners], heights)) for column in known.T]
for rounds in (0, 1, 20):
    labels, _ = strongest(smooth_labels(enumerate(similarities), planes, None, FLAT, rounds), shape)
    results[f"Connectivity, LNP x {rounds}"] = labels[0]

figure, (drawn, *axes) = panels(["Strokes", *results], 1.5)
show_strokes(drawn, picture, mask, classes)
for panel, (title, labels) in zip(axes, results.items(), strict=True):
    show_labels(panel, picture, labels, classes, opacity=0.7)
    print(f"{title}: {sum(ndimage.label(labels == c.value)[1] for c in classes)} regions")
save(figure, out / "photograph.jpg")
