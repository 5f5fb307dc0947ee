"""Telling a change of exposure from a change of the sample.

A dimmer lamp and a weaker signal both darken an image, and the signal is what users measure. Only
the lamp moves every tone. So an image is left as it is unless all of its tones have moved together.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from tiledseg.algorithms.exposure.known import (
    QUANTILES,
    WINDOW,
    KnownTones,
    Peaks,
    Recognition,
    centre_and_spread,
)
from tiledseg.algorithms.exposure.likeness import Unlikeness
from tiledseg.algorithms.exposure.tones import Exposure, Patches, Tones

_SIZEABLE = 0.03  # Of an image's patches.
_OFF_CENTRE_IF_SHIFTED = 1.2  # Spreads. One gain and offset cannot fit every tone of a detector.
_EXPLAINED = 0.6  # Of the patches must have a known tone once a shift is undone.
_NEARLY_AS_GOOD = 0.9
_SAME_HISTOGRAM = 0.015  # Of the range of colours, between two images' quantiles.
_VARIED = 0.6  # A histogram's width, over the range of the tones.
_CLEARLY_BETTER = 3.0
_APART = 2.5  # Times the sum of two tones' spreads. Nearer ones are parts of one hump.
_MOST_STRETCH = 2.0  # Times a known tone's spread.
_LEAST_MOVE = 0.08  # Of the largest move. A tone that moves less holds the exposure in place.
_SLIGHT_MOVE = 0.3  # Spreads.
_NOTABLE_MOVE = 0.1  # Of the range of colours.
_NOTABLE_SHARE = 0.01
_MOST_TONES_TRIED = 8
_PEAK_PATCHES = 2000
_PEAK_SEEDS = 100
_PEAK_ROUNDS = 10


@dataclass(frozen=True)
class _Cause:
    """A kind of shift, by how many gains and offsets it has: none, one, or one for each channel."""

    gains: int = 0
    offsets: int = 0


def _causes(channels: int) -> list[_Cause]:
    """Return a lamp, a pedestal, a detector's two knobs, white balance and haze, in that order."""
    simple = [_Cause(gains=1), _Cause(offsets=1), _Cause(gains=1, offsets=1)]
    if channels == 1:
        return simple
    return [*simple, _Cause(gains=channels), _Cause(offsets=channels)]


def common_shift(
    patches: Patches, tones: Tones, known: KnownTones, start: Exposure
) -> Exposure | None:
    """Return the exposure that undoes a shift of all of an image's tones; None without one.

    `start` is the exposure of an image that has not shifted.
    """
    as_it_is = Unlikeness.of(patches.exposed(start), tones, known)
    if as_it_is.is_slight:
        return None
    shift = _proposed_shift(patches, tones, known, start)
    if shift is None:
        return None
    shifted = Unlikeness.of(patches.exposed(shift), tones, known)
    return shift if shifted.is_clearly_less_than(as_it_is) else None


def _proposed_shift(
    patches: Patches, tones: Tones, known: KnownTones, start: Exposure
) -> Exposure | None:
    """Return an exposure that moves all of an image's quantiles or tones onto known ones."""
    exposed = patches.exposed(start)
    shift = _same_histogram(exposed, tones, known)
    if shift is not None:
        colours = np.quantile(exposed.colours, QUANTILES, axis=0)
        return start.then(shift) if _moves_all(shift, colours, exposed, tones) else None
    as_it_is = known.find(patches, start)
    is_anchored = as_it_is.largest >= _SIZEABLE
    has_every_tone = as_it_is.distinct == len(set(known.numbers))
    if is_anchored and has_every_tone and as_it_is.share >= _EXPLAINED:
        return None
    shifted = _simplest_explanation(exposed, tones, known)
    if shifted is None or (is_anchored and not _is_coincidence(as_it_is, shifted, exposed, known)):
        return None
    colours = shifted.exposure.undone(shifted.colours)
    has_moved = (np.abs(colours - shifted.colours) > _SLIGHT_MOVE * shifted.spreads).any(axis=1)
    if has_moved.all() and _moves_all(shifted.exposure, colours, exposed, tones):
        return start.then(shifted.exposure)
    return None


def _moves_all(shift: Exposure, colours: np.ndarray, patches: Patches, tones: Tones) -> bool:
    """Return whether a shift moves each of an image's ``(n, channels)`` tones as a whole would."""
    moves = (shift(colours) - colours) / tones.span
    lengths = np.linalg.norm(moves, axis=1)
    as_it_is = tones.noise_of(patches)
    shifted = tones.noise_of(patches.exposed(shift))
    # A gain and an offset together fit any two tones, and so must not stretch the noise as well,
    # nor flatten it.
    is_stretched = shifted > _MOST_STRETCH * max(as_it_is, 1)
    is_flattened = shifted < min(as_it_is, 1) / _MOST_STRETCH
    if shift.offset.any() and (is_stretched or is_flattened):
        return False
    if (moves @ moves[lengths.argmax()] > 0).all():
        return bool(lengths.min() >= _LEAST_MOVE * lengths.max())
    # Tones that close in on each other show a detector's contrast only if the noise has shrunk too.
    # Otherwise a signal has faded while its background rose.
    is_scaled = abs(np.log(shifted)) < abs(np.log(as_it_is)) / 2
    brightness = colours.sum(axis=1)
    ends = lengths[[np.argmin(brightness), np.argmax(brightness)]]
    return bool(is_scaled and ends.min() >= _LEAST_MOVE * lengths.max())


def _same_histogram(patches: Patches, tones: Tones, known: KnownTones) -> Exposure | None:
    """Return the shift that gives an image all the quantiles of a training image, if one does.

    It finds the same scene in other light, where the tones run into each other and have no peaks.
    """
    quantiles = np.quantile(patches.colours, QUANTILES, axis=0)
    spans = np.broadcast_to(tones.span, quantiles.shape)
    as_it_is = _least_misfit(quantiles, tones, known)
    if as_it_is <= _SAME_HISTOGRAM:
        return None
    # Any image can be squeezed or moved onto one that shows a single tone, such as a blank one.
    widths = np.linalg.norm(np.ptp(known.quantiles, axis=1), axis=1)
    is_varied = widths >= _VARIED * np.linalg.norm(np.ptp(tones.centres, axis=0))
    fits = []
    for cause in _causes(len(tones.span)):
        for wanted in known.quantiles[is_varied]:
            if shift := _fitted(cause, quantiles, wanted, spans):
                # Most histograms have one hump, which enough parameters fit whatever it shows.
                lead = _CLEARLY_BETTER if cause.gains + cause.offsets == 1 else 2 * _CLEARLY_BETTER
                fits.append((_misfit(shift(quantiles), wanted, tones), lead, shift))
    least = min((error for error, _, _ in fits), default=0)
    for error, lead, shift in fits:
        if error < min(_SAME_HISTOGRAM, as_it_is / lead, 1.5 * least + _SAME_HISTOGRAM / 5):
            return shift
    return None


def _misfit(quantiles: np.ndarray, wanted: np.ndarray, tones: Tones) -> float:
    return float(np.sqrt(np.mean(np.square((quantiles - wanted) / tones.span))))


def _least_misfit(quantiles: np.ndarray, tones: Tones, known: KnownTones) -> float:
    return min((_misfit(quantiles, wanted, tones) for wanted in known.quantiles), default=0)


def _is_coincidence(
    as_it_is: Recognition, shifted: Recognition, patches: Patches, known: KnownTones
) -> bool:
    """Return whether a tone that seems to have stayed has only landed where another one was.

    That takes three tones which the shift fits exactly, that one among them.
    """
    exactly = known.find(patches, shifted.exposure)
    is_explained = exactly.members[as_it_is.members].mean() >= _EXPLAINED
    return exactly.distinct > max(as_it_is.distinct, 2) and bool(is_explained)


def continued_shift(
    patches: Patches, tones: Tones, known: KnownTones, start: Exposure, before: Exposure
) -> Exposure | None:
    """Return the exposure of a frame that goes on with the shift `before` of its neighbour.

    Taken alone, such a frame may show one tone only, or have a tone that has bleached to where
    another one was.
    """
    followed = known.find(patches, tones.refine(patches, before).exposure)
    if followed.distinct < 2:
        followed = known.find(patches, before)
    if followed.share <= known.find(patches, start).share + _NOTABLE_SHARE:
        return None
    # The neighbour has shown that there is a shift, so a small lead is enough.
    shifted = Unlikeness.of(patches.exposed(followed.exposure), tones, known)
    as_it_is = Unlikeness.of(patches.exposed(start), tones, known)
    return followed.exposure if shifted.is_less_than(as_it_is) else None


def looks_shifted(patches: Patches, tones: Tones, known: KnownTones, start: Exposure) -> bool:
    """Return whether little of an image has a known tone, or more would at another exposure."""
    exposed = patches.exposed(start)
    quantiles = np.quantile(exposed.colours, QUANTILES, axis=0)
    is_alike = Unlikeness.of(exposed, tones, known).is_slight
    # Sparse objects can fade and hardly change a share, so the quantiles must agree as well.
    if is_alike and _least_misfit(quantiles, tones, known) <= _SAME_HISTOGRAM:
        return False
    as_it_is = known.find(patches, start)
    if as_it_is.share < _EXPLAINED / 2:
        return True
    # Against every training image, both ends of some channel's range have moved the same way.
    low, *_, high = quantiles
    ends = (np.array([low, high]) - known.quantiles[:, [0, -1]]) / tones.span
    is_one_way = (ends[:, 0] * ends[:, 1] > 0) & (np.abs(ends).min(axis=1) > _SAME_HISTOGRAM)
    has_moved = (is_one_way & (np.abs(ends).max(axis=1) > _NOTABLE_MOVE)).any(axis=1)
    if len(has_moved) and has_moved.all():
        return True
    if _same_histogram(exposed, tones, known):
        return True
    for guess in tones.guesses(patches, start):
        matched = known.find(patches, tones.refine(patches, guess).exposure)
        is_far = (matched.moves(start) / tones.span > _NOTABLE_MOVE).any()
        is_better = matched.share > as_it_is.share + _NOTABLE_SHARE
        if is_far and is_better and not tones.is_noise(patches, matched.exposure):
            return True
    return False


def _simplest_explanation(patches: Patches, tones: Tones, known: KnownTones) -> Recognition | None:
    """Return the shift of the simplest cause that gives most of an image known tones.

    One tone proves nothing, since any other can be moved onto it. Neither do two shifts that fit
    equally well, of which one may be making a negative sample look positive.
    """
    peaks = _peaks(patches.colours, tones.span)
    by_cause = []
    for cause in _causes(len(tones.span)):
        exposures = _shifts(cause, peaks, tones, known)
        tried = (known.find(patches, shift, _OFF_CENTRE_IF_SHIFTED) for shift in exposures)
        by_cause.append([fit for fit in tried if fit.distinct > 1 and fit.share >= _EXPLAINED])
    best = max((fit.share for fit in itertools.chain(*by_cause)), default=0)
    for fits in by_cause:
        good = [fit for fit in fits if fit.share >= _NEARLY_AS_GOOD * best]
        if good:
            chosen = max(good, key=lambda fit: fit.share)
            disagreement = max((fit.moves(chosen.exposure) / fit.spreads).max() for fit in good)
            return chosen if disagreement < WINDOW else None
    return None


def _shifts(cause: _Cause, peaks: Peaks, tones: Tones, known: KnownTones) -> Iterator[Exposure]:
    """Yield each shift of one cause that takes the image's two largest peaks to known tones."""
    if len(peaks.colours) != 2:
        return
    targets = known.pooled()
    commonest = np.argsort(-tones.shares.reshape(-1, 2).sum(axis=1)[np.unique(known.numbers)])
    pairs = itertools.permutations(commonest[:_MOST_TONES_TRIED], 2)
    for pair in map(list, pairs):
        wanted, spreads = targets.colours[pair], targets.spreads[pair]
        shift = _fitted(cause, peaks.colours, wanted, spreads)
        if shift is None or (np.ptp(wanted, axis=0) < _APART * spreads.sum(axis=0)).all():
            continue
        is_near = np.abs(shift(peaks.colours) - wanted) < _OFF_CENTRE_IF_SHIFTED * spreads
        is_narrow = shift.gain * peaks.spreads < _MOST_STRETCH * spreads
        if is_near.all() and is_narrow.all():
            yield shift


def _fitted(
    cause: _Cause, colours: np.ndarray, wanted: np.ndarray, spreads: np.ndarray
) -> Exposure | None:
    """Fit a shift to ``(n, channels)`` colours by least squares; None if it would invert them."""
    channels = colours.shape[1]

    def by_channel(count: int) -> np.ndarray:
        """Return which of `count` parameters act on each channel."""
        return np.eye(channels) if count == channels else np.ones((channels, count))

    gains, offsets = by_channel(cause.gains), by_channel(cause.offsets)
    of_gains = colours[..., None] * gains
    of_offsets = np.broadcast_to(offsets, (len(colours), *offsets.shape))
    design = np.concatenate([of_gains, of_offsets], axis=2)
    design = (design / spreads[..., None]).reshape(colours.size, -1)
    solved, *_ = np.linalg.lstsq(design, ((wanted - colours) / spreads).ravel())
    gain = 1 + gains @ solved[: cause.gains]
    return Exposure(gain, offsets @ solved[cause.gains :]) if (gain > 0).all() else None


def _peaks(colours: np.ndarray, span: np.ndarray) -> Peaks:
    """Return up to two separate peaks among ``(n, channels)`` colours."""
    left = colours[:: max(len(colours) // _PEAK_PATCHES, 1)]
    centres: list[np.ndarray] = []
    spreads = []
    while len(centres) < 2 and len(left) >= 10:
        # A peak grows from the densest place, until its own spread holds it.
        seeds = left[:: max(len(left) // _PEAK_SEEDS, 1)]
        distances = scipy.spatial.distance.cdist(seeds / span, left / span)
        count = max(len(left) // 5, 5)
        densest = np.partition(distances, count, axis=1)[:, count].argmin()
        members = left[np.argsort(distances[densest])[:count]]
        for _ in range(_PEAK_ROUNDS):
            centre, spread = centre_and_spread(members)
            gaps = np.square((left - centre) / np.maximum(spread, 1e-3 * span)).mean(axis=1)
            members = left[gaps <= max(WINDOW**2, gaps.min())]
        centres.append(centre)
        spreads.append(spread)
        left = left[gaps > (1.5 * WINDOW) ** 2]
    return Peaks(np.array(centres), np.array(spreads))
