"""The guided solver: context and detail, with weights that held-out strokes choose."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
from scipy.special import ndtr

from tiledseg.algorithms.features.scales import Scales
from tiledseg.algorithms.labelling.context import CONTEXT_FLOOR, SURROUNDINGS
from tiledseg.algorithms.labelling.detail import TERMS, DetailModel, detail_levels
from tiledseg.algorithms.propagation.logistic import fit_logistic, softmax
from tiledseg.algorithms.propagation.samples import LabelledPixels, uniform

# Narrow and wide context; then colour, contrast, curvature and the linear term.
_USUAL_WEIGHTS = np.array([0.5, 0.5, 0.07, 0.1, 0.1, 0.1])
# A network's weight comes last. It takes over a part of the context's, and none of the detail's.
_WEIGHTS_WITH_NETWORK = np.array([0.3, 0.3, 0.07, 0.1, 0.1, 0.1, 0.3])
# Its features change less from one image to the next than colours do.
_COHORT_WEIGHTS_WITH_NETWORK = np.array([0.2, 0.2, 0.07, 0.1, 0.1, 0.1, 0.7])
_NETWORK_PENALTY = 2e-4
_NETWORK_ROUNDS = 30
_PENALTY = 0.7
_SHARPNESS_PENALTY = 1.0
_LONE_STROKE_DOUBT = 0.75
_LEAST_LOSS = 0.005
_BORDER_SHARE = 0.15  # Of the pixels, for calibration.
_PRIOR_IN_CONTEXT = 0.5
_PRIOR_IN_SUM = 0.15
_NEWTON_ROUNDS = 10


@dataclass(frozen=True)
class Stack:
    """How a pixel's log scores are summed.

    Attributes
    ----------
    detail : DetailModel
    weights : ndarray of shape (6,) or (7,)
        Of the narrow and the wide context, of the detail's four terms, and of any network.
    bias : ndarray of shape (classes,)
    sharpness : float
        Multiplies the sum on its way to probabilities.
    held_out : ndarray of shape (classes,)
        The share of each class's scribbled pixels that are right when their strokes are left out
        of training; NaN for a class with too few strokes.
    by_image : ndarray of shape (images,)
        The mean IoU on each image's strokes when it is left out; NaN if it cannot be.
    network : ndarray of shape (classes, components + 1)
        A logistic regression on a pretrained network's features; empty without one.
    """

    detail: DetailModel
    weights: np.ndarray
    bias: np.ndarray
    sharpness: float
    held_out: np.ndarray
    by_image: np.ndarray
    network: np.ndarray

    @classmethod
    def from_arrays(cls, a: Mapping[str, np.ndarray]) -> "Stack":
        """Undo `arrays`."""
        detail = DetailModel(*(a[f"detail_{field.name}"] for field in fields(DetailModel)))
        scores = a["held_out"], a["by_image"]
        return cls(
            detail, a["term_weights"], a["bias"], float(a["sharpness"][0]), *scores, a["network"]
        )

    def among(self, places: np.ndarray, count: int) -> "Stack":
        """Return this with its classes at `places` among `count`. The others never win."""
        rows, is_own = np.zeros(count, np.intp), np.isin(range(count), places)
        rows[places] = range(len(places))
        # The others repeat the first class, so that no term's greatest score changes.
        own = self.detail
        detail = DetailModel(
            own.projection, own.whitening.take(rows, 1), own.peaks.take(rows, 1), own.linear[rows]
        )
        network = self.network[rows]
        network[~is_own, -1:] -= 100
        bias, held_out = (
            self.bias[rows] - np.float32(100) * ~is_own,
            np.where(is_own, self.held_out[rows], np.nan),
        )
        return Stack(detail, self.weights, bias, self.sharpness, held_out, self.by_image, network)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All of it, by the names that a model stores."""
        own = {"term_weights": self.weights, "bias": self.bias, "held_out": self.held_out}
        own |= {"by_image": self.by_image, "network": self.network}
        detail = {f"detail_{name}": array for name, array in vars(self.detail).items()}
        return own | detail | {"sharpness": np.array([self.sharpness])}


def with_prior(scores: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Weigh ``(..., classes)`` scores by a power of each class's area.

    Strokes make all classes look equally common, so rare ones would claim every doubtful pixel.
    The full prior would instead lose them, which costs more in IoU.
    """
    scores = scores * areas**_PRIOR_IN_CONTEXT
    return scores / scores.sum(axis=-1, keepdims=True)


def fit_stack(
    labelled: LabelledPixels, scores: np.ndarray, areas: np.ndarray, scales: Scales
) -> Stack:
    """Fit the detail, and weigh each term by how well it predicts strokes that it has not seen.

    `scores` and `areas` are `solve_guided`'s, for `labelled.folds()`.
    """
    (fits, held_out_by), classes = labelled.folds(), labelled.classes
    models = [DetailModel.fit(labelled, weights) for weights in fits]

    def terms_of(details: np.ndarray, context: np.ndarray) -> np.ndarray:
        detail = np.empty((TERMS, *context.shape[1:]), np.float32)
        for fit, model in enumerate(models):
            if (rows := held_out_by == fit).any():
                detail[..., rows] = model.terms(details[rows])
        coarse = np.log(context + CONTEXT_FLOOR)
        return np.r_[coarse[:2], detail, coarse[2:]]

    context, usual = _context_at_strokes(labelled, scores, held_out_by), _USUAL_WEIGHTS
    network = np.empty((len(areas), 0), np.float32)
    if labelled.tokens.size:
        tokens = np.c_[labelled.tokens, np.ones(len(classes), np.float32)]
        fitted = fit_logistic(tokens, classes, fits, _NETWORK_PENALTY, _NETWORK_ROUNDS)
        network, shares = fitted[0], softmax(np.einsum("nkf,nf->kn", fitted[held_out_by], tokens))
        if not labelled.images.any():  # Other images of a cohort have other areas.
            network[:, -1] += np.log(areas)
        context = np.r_[context, shares[None]]
        usual = _COHORT_WEIGHTS_WITH_NETWORK if labelled.images.any() else _WEIGHTS_WITH_NETWORK
    inside, at_borders = (
        terms_of(labelled.details, context),
        terms_of(*_at_borders(labelled, context, scales)),
    )
    # Every term does well on the strokes that it learned from, so those are tested at borders.
    unseen = np.where(held_out_by > 0, inside, at_borders)
    weights = _fit_weights(unseen, classes, fits[0], usual, _PENALTY)
    logits = np.tensordot(weights, np.concatenate([inside, at_borders], axis=2), 1)
    importance = np.r_[(1 - _BORDER_SHARE) * fits[0], _BORDER_SHARE * fits[0]]
    (sharpness,) = _fit_weights(
        logits[None], np.tile(classes, 2), importance, np.ones(1), _SHARPNESS_PENALTY
    )
    # A few strokes resemble each other more than they do the rest of their class.
    sharpness *= 1 - _LONE_STROKE_DOUBT * len(areas) / len(np.unique(labelled.strokes))
    tested = labelled.one_hot.T * (held_out_by > 0)
    guesses = logits[:, : len(classes)].argmax(axis=0)
    right = tested @ (guesses == classes)
    held_out = right / np.where(tested.any(axis=1), tested.sum(axis=1), np.nan)
    bias = (_PRIOR_IN_SUM * np.log(areas)).astype(np.float32)
    by_image = np.full(labelled.images.max(), np.nan)
    for image in range(len(by_image) * labelled.is_cohort):
        if (rows := (labelled.images == image + 1) & (held_out_by > 0)).any():
            by_image[image] = _mean_iou(guesses[rows], classes[rows])
    return Stack(
        models[0], weights.astype(np.float32), bias, float(sharpness), held_out, by_image, network
    )


def _mean_iou(found: np.ndarray, true: np.ndarray) -> float:
    found, true = (classes == np.unique(true)[:, None] for classes in (found, true))
    return float(np.mean((found & true).sum(axis=1) / (found | true).sum(axis=1)))


def _context_at_strokes(
    labelled: LabelledPixels, scores: np.ndarray, held_out_by: np.ndarray
) -> np.ndarray:
    """Return the narrow and wide context as ``(2, classes, n)``, from the ids around each pixel."""
    ids = labelled.surroundings[:, SURROUNDINGS].astype(np.intp)
    total = np.zeros((*ids.shape[:2], scores.shape[2]), np.float32)
    for sample in np.moveaxis(ids, 2, 0):
        total += scores[held_out_by[:, None], sample - 1] * (sample != 0)[..., None]
    total += 1e-6
    return (total / total.sum(axis=2, keepdims=True)).transpose(1, 2, 0)


def _at_borders(
    labelled: LabelledPixels, context: np.ndarray, scales: Scales
) -> tuple[np.ndarray, np.ndarray]:
    """Return the details and context that each pixel would have right at a border with another.

    Strokes lie in the middle of regions, where the context alone is enough. These cases show what
    the detail is for: the context is then as likely as not to favour the far side.
    """
    levels, partners = detail_levels(scales), labelled.partners
    sigmas = np.array([1e-3, levels[0].sigma, levels[1].sigma, levels[-1].sigma])
    distances = (0.5 + 2.5 * uniform(labelled.hashes, 2))[:, None] / sigmas
    details = labelled.details.copy()
    steps = details[partners, :4] - details[:, :4]
    details[:, :4] += ndtr(-distances)[..., None] * steps
    for blur, xx in ((1, 4), (2, 7)):  # A blurred step bends along its normal.
        at = distances[:, blur, None]
        spacing = levels[blur - 1].stride[2] / sigmas[blur]
        details[:, xx] += (
            steps[:, blur] * spacing**2 * at * np.exp(-(at**2) / 2) / np.sqrt(2 * np.pi)
        )
    across = uniform(labelled.hashes, 3).astype(np.float32)
    return details, context + across * (context[..., partners] - context)


def _fit_weights(
    terms: np.ndarray,
    classes: np.ndarray,
    importance: np.ndarray,
    usual: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """Return the weights, none negative, of ``(terms, classes, n)`` that predict the classes best.

    The objective is the log of the log loss, plus `penalty` times the squared distance from the
    `usual` weights. With the log, halving a small loss is worth as much as halving a large one, so
    weights move far when some terms are nearly perfect, and little when all are mediocre.
    """
    rows = np.arange(len(classes))
    own = terms[:, classes, rows]

    def evaluate(weights: np.ndarray) -> tuple[float, float, np.ndarray]:
        shares = softmax(np.tensordot(weights.astype(np.float32), terms, 1))
        loss = _LEAST_LOSS - importance @ np.log(shares[classes, rows])
        return np.log(loss) + penalty * np.square(weights - usual).sum(), loss, shares

    weights = usual.copy()
    least, loss, shares = evaluate(weights)
    for _ in range(_NEWTON_ROUNDS):
        expected = (terms * shares).sum(axis=1)
        gradient = (expected - own) @ importance + 2 * penalty * loss * (weights - usual)
        spread = (terms - expected[:, None]) * np.sqrt(shares * importance, dtype=np.float32)
        spread = spread.reshape(len(terms), -1)
        hessian = spread @ spread.T + 2 * penalty * loss * np.eye(len(terms))
        free, step = (weights > 0) | (gradient < 0), np.zeros(len(terms))
        step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        for length in (1, 1 / 4, 1 / 16):
            if (tried := evaluate(candidate := np.maximum(weights - length * step, 0)))[0] < least:
                weights, (least, loss, shares) = candidate, tried
                break
        else:
            break
    return weights
