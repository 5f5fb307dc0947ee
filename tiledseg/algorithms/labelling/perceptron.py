"""Small perceptrons: one layer of rectified units, and a linear shortcut past it."""

from dataclasses import dataclass

import numpy as np

from tiledseg.algorithms.kernels.jit import kernel
from tiledseg.algorithms.propagation.logistic import softmax
from tiledseg.algorithms.propagation.samples import uniform

_STEPS = 120
_BATCH = 512
_LEARNING_RATE = 0.08
_NOISE = 0.1  # Of each feature's spread. Strokes show less variety than their classes have.
_DECAY = 3e-4
_ENOUGH_EXAMPLES = 1800  # With fewer, the decay must be stronger.
_MOST_DECAY = 6e-3
_USUAL_CLASSES = 3
_LEAST_SPREAD = 0.01  # In units where black to white is 100.
_EPSILON = 7e-3  # Large, so that faint gradients take short steps, and a small edit changes little.
_MOMENTUM = 0.9
_MEMORY_OF_SQUARES = 0.98
_NOISE_VALUES = 4096
_GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class Perceptrons:
    """One for each of several fits.

    Attributes
    ----------
    hidden : ndarray of shape (fits, units, features + 1)
        With the intercepts last.
    output : ndarray of shape (fits, classes, features + 1 + units)
        The shortcut, the intercepts, and the units' weights.
    """

    hidden: np.ndarray
    output: np.ndarray

    def logits(self, features: np.ndarray, fit: int) -> np.ndarray:
        """Return one fit's scores ``(classes, n)`` for ``(n, features)``."""
        inputs = np.r_[features.T, np.ones((1, len(features)), np.float32)]
        return self.output[fit] @ np.r_[inputs, np.maximum(self.hidden[fit] @ inputs, 0)]

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        classes: np.ndarray,
        weights: np.ndarray,
        hashes: np.ndarray,
        units: int,
        scarcity: float = 0.0,
    ) -> "Perceptrons":
        """Minimise the log loss for each row of `weights` ``(fits, n)``, by Adam.

        An example's batches and noise follow from its hash, and the outputs start at zero. So
        another example changes little, and the order of the classes nothing. `scarcity` runs from
        0 for plenty of examples to 1 for a few clicks, which say little of a spread.
        """
        # The first fit has every example, and its weights sum to 1, so these are weighted means.
        weights_of_all = weights[0]
        centre = weights_of_all @ features
        variances = weights_of_all @ np.square(features - centre)
        # A few examples may agree by chance in a feature, which must not then be magnified.
        spread = np.sqrt(variances + scarcity * variances.mean()) + _LEAST_SPREAD
        standard = np.c_[(features - centre) / spread, np.ones(len(features))]
        decay = min(_DECAY * max(_ENOUGH_EXAMPLES / len(features), 1) ** 2, _MOST_DECAY)
        # Many classes would otherwise each pull too weakly to be told from their neighbours.
        weights = weights * max((classes.max() + 1) / _USUAL_CLASSES, 1)
        hidden, output = _descend(_Batches(standard, classes, weights, hashes), units, decay)

        size = features.shape[1]
        for layer in (hidden, output):
            layer[..., :size] /= spread
            layer[..., size] -= layer[..., :size] @ centre
        return cls(hidden, output)


class _Batches:
    """The examples around a circle, in the order of their lots. A batch is an arc of it."""

    def __init__(
        self, inputs: np.ndarray, classes: np.ndarray, weights: np.ndarray, hashes: np.ndarray
    ) -> None:
        lots = uniform(hashes, 8)
        order = np.argsort(lots, kind="stable")
        twice = np.tile(order, 2)
        self._arc = min(_BATCH / len(order), 1)
        self._lots = np.r_[lots[order], 1 + lots[order]]
        self._inputs = np.ascontiguousarray(inputs[twice].T, np.float32)
        self._one_hot = (classes[twice] == np.arange(classes.max() + 1)[:, None]).astype(np.float32)
        self._weights = (weights[:, None, twice] / self._arc).astype(np.float32)
        self._noise_rows = (hashes[twice] % np.uint64(_NOISE_VALUES)).astype(np.intp)
        shape = (_NOISE_VALUES + _STEPS, inputs.shape[1])
        self._noise = _NOISE * np.random.default_rng(0).standard_normal(shape, np.float32)
        self._noise[:, -1] = 0

    def __getitem__(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inputs, the classes as one-hot columns, and the weights."""
        start = step * _GOLDEN % 1
        arc = slice(*np.searchsorted(self._lots, [start, start + self._arc]))
        noise = self._noise.take(self._noise_rows[arc] + step, axis=0)
        return self._inputs[:, arc] + noise.T, self._one_hot[:, arc], self._weights[..., arc]


@kernel
def _where_positive(values: np.ndarray, tests: np.ndarray) -> None:
    """Set the other values to 0, which is the rectifier's slope. numpy takes five times as long."""
    for n in range(len(values)):
        values[n] = values[n] if tests[n] > 0 else 0


def _descend(batches: _Batches, units: int, decay: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the two layers, for standardised features."""
    inputs, one_hot, weights = batches[0]
    size = len(inputs)
    count = len(one_hot)
    fits = len(weights)

    def layers(flat: np.ndarray) -> list[np.ndarray]:
        hidden, shortcut, mixing = np.split(flat, fits * size * np.array([units, units + count]))
        return [
            hidden.reshape(fits * units, size),
            shortcut.reshape(fits * count, size),
            mixing.reshape(fits, count, units),
        ]

    # All coefficients lie in one array, so that a step of Adam is a few calls.
    total = fits * (units * size + count * size + count * units)
    values, gradient, mean, squares = np.zeros((4, total), np.float32)
    hidden, shortcut, mixing = layers(values)
    for_hidden, for_shortcut, for_mixing = layers(gradient)
    start = np.random.default_rng(0).normal(0, size**-0.5, (units, size))
    hidden[:] = np.tile(start, (fits, 1))
    for step in range(_STEPS):
        inputs, one_hot, weights = batches[step]
        active = np.maximum(hidden @ inputs, 0).reshape(fits, units, -1)
        logits = mixing @ active + (shortcut @ inputs).reshape(fits, count, -1)
        errors = (softmax(logits, axis=1) - one_hot) * weights
        blame = mixing.swapaxes(1, 2) @ errors
        _where_positive(blame.ravel(), active.ravel())
        np.matmul(blame.reshape(len(hidden), -1), inputs.T, out=for_hidden)
        np.matmul(errors.reshape(len(shortcut), -1), inputs.T, out=for_shortcut)
        np.matmul(errors, active.swapaxes(1, 2), out=for_mixing)

        gradient += decay * values
        mean += (1 - _MOMENTUM) * (gradient - mean)
        squares += (1 - _MEMORY_OF_SQUARES) * (np.square(gradient) - squares)
        rate = _LEARNING_RATE * min(1, 2 * (1 - step / _STEPS)) / (1 - _MOMENTUM ** (step + 1))
        typical = np.sqrt(squares / (1 - _MEMORY_OF_SQUARES ** (step + 1)))
        values -= rate * mean / (typical + _EPSILON)
    output = np.concatenate([shortcut.reshape(fits, count, size), mixing], axis=2)
    return hidden.reshape(fits, units, size), output
