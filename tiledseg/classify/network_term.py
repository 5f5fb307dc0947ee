"""What a pretrained network's tokens add to the context's log scores."""

import numpy as np

from tiledseg.algorithms.labelling.context import CONTEXT_FLOOR
from tiledseg.algorithms.labelling.stacking import Stack
from tiledseg.algorithms.propagation.logistic import softmax
from tiledseg.box import Box, Triple
from tiledseg.pipeline.indexing.tokens import Tokens


def network_term(tokens: Tokens, stack: Stack, corner: Triple, shape: Triple) -> np.ndarray:
    """Return ``(classes, *shape)`` log scores on the grid of ids, from the pixel `corner` on."""
    steps = zip(corner, tokens.chunked.stride, shape, strict=True)
    z, y, x = (start + step * np.arange(count) for start, step, count in steps)
    cells, features = tokens.around(Box(corner, tuple(int(at[-1]) + 1 for at in (z, y, x))))
    slopes, intercepts = stack.network[:, :-1], stack.network[:, -1, None, None, None]
    logits = np.einsum("kf,fzyx->kzyx", slopes, features[:, z - corner[0]]) + intercepts
    left, right, share = tokens.windows.neighbours(2, x, cells)
    logits = logits.take(left, 3) * (1 - share) + logits.take(right, 3) * share
    up, down, share = tokens.windows.neighbours(1, y, cells)
    logits = logits.take(up, 2) * (1 - share[:, None]) + logits.take(down, 2) * share[:, None]
    return stack.weights[6] * np.log(softmax(logits) + CONTEXT_FLOOR)
