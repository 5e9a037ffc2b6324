"""A small convolutional network that corrects log-odds by reading a review's tokens in order.

Each token brings an embedding and some inputs, the first of which are linear learners' evidence. Dilated
convolutions look at its neighbours, and give a gate for each piece of evidence. The correction is the sum of
the gated evidence, over the root of the review's length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.sparse import join_offsets, offsets_of
from stackspark.stored import stored

type Floats = NDArray[np.floating]

CHANNELS = 16
DILATIONS = (1, 3)

_TILE = 64  # tokens
_CACHED_TOKENS = 3_000  # about the most whose activations stay in the processor's cache
_BATCH_REVIEWS = 32
_PEAK_RATE, _WARM_UP_SHARE = 0.012, 0.2
_RATE_FACTORS = (1, 1, 1, 1, 0.3)  # by parameter
_MOMENTUM, _SQUARES_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.99, 0.01


class Sequences(NamedTuple):
    """The tokens of some reviews, end to end. Review `r` has those from `offsets[r]` to `offsets[r + 1]`."""

    offsets: NDArray[np.int64]
    inputs: Floats  # tokens x inputs
    words: NDArray[np.int32]  # each token's row of the embedding, which is 0 for an uncommon word

    @classmethod
    def join(cls, parts: Sequence[Sequences]) -> Sequences:
        if len(parts) == 1:
            return parts[0]
        offsets, inputs, words = zip(*parts, strict=True)
        return cls(join_offsets(offsets), np.concatenate(inputs), np.concatenate(words))

    def take(self, reviews: NDArray[np.integer]) -> Sequences:
        lengths = self.offsets[reviews + 1] - self.offsets[reviews]
        offsets = offsets_of(lengths)
        tokens = np.arange(offsets[-1]) + np.repeat(self.offsets[reviews] - offsets[:-1], lengths)
        return Sequences(offsets, self.inputs.take(tokens, axis=0), self.words[tokens])

    def runs(self, tokens: int) -> Iterator[Sequences]:
        """The reviews in order, in runs of about that many tokens. There is at least one run."""
        starts = np.flatnonzero(np.diff(self.offsets[:-1] // tokens)) + 1
        for first, end in pairwise([0, *starts, len(self.offsets) - 1]):
            offsets = self.offsets[first : end + 1]
            own = slice(offsets[0], offsets[-1])
            yield Sequences(offsets - offsets[0], self.inputs[own], self.words[own])


class _Activations(NamedTuple):
    states: list[Floats]  # before each convolution, and after the last; tokens x CHANNELS
    changes: list[Floats]  # what each convolution added


@stored("convolutional_network")
@dataclass(frozen=True)
class Network:
    embedding: Floats  # words x CHANNELS
    projection: Floats  # inputs x CHANNELS
    filters: Floats  # DILATIONS x (the token before, itself, the token after) x CHANNELS x CHANNELS
    biases: Floats  # DILATIONS x CHANNELS
    gates: Floats  # the inputs that are evidence x CHANNELS

    @classmethod
    def initial(cls, words: int, inputs: int, gated: int, random: np.random.Generator) -> Network:
        """A network whose corrections are all zero. Its first `gated` inputs are evidence."""

        def normal(scale: float, *shape: int) -> Floats:
            return random.normal(0, scale, (*shape, CHANNELS)).astype(np.float32)

        return cls(
            normal(0, words),
            normal(0.5 * inputs**-0.5, inputs),
            normal(0.5 * (3 * CHANNELS) ** -0.5, len(DILATIONS), 3, CHANNELS),
            normal(0, len(DILATIONS)),
            normal(0, gated),
        )

    @property
    def parameters(self) -> list[Floats]:
        return [self.embedding, self.projection, self.filters, self.biases, self.gates]

    def corrections(self, x: Sequences) -> Floats:
        """What to add to each review's log-odds."""
        return np.concatenate([self._forward(run)[0] for run in x.runs(_CACHED_TOKENS)])

    def gradient(self, x: Sequences, log_odds: Floats, y: NDArray[np.bool_]) -> list[Floats]:
        """The gradient of the mean log loss of the corrected `log_odds`, by each of `parameters`."""
        corrections, found = self._forward(x)
        errors = ((1 + np.tanh((log_odds + corrections) / 2)) / 2 - y) / len(y)
        by_filters, by_biases = np.empty_like(self.filters), np.empty_like(self.biases)
        lengths = np.diff(x.offsets)
        by_token = np.repeat((errors / np.sqrt(lengths + 1)).astype(x.inputs.dtype), lengths)
        by_openings = x.inputs[:, : len(self.gates)] * by_token[:, None]
        by_state = by_openings @ self.gates
        for layer, dilation in reversed(list(enumerate(DILATIONS))):
            by_change = by_state * (found.changes[layer] > 0)
            by_biases[layer] = np.ones(len(by_change), by_change.dtype) @ by_change
            # A convolution's transpose is the same convolution, looking the other way.
            windows = _windows(by_change, x.offsets, -dilation)
            by_filters[layer] = (windows.T @ found.states[layer]).reshape(3, CHANNELS, -1).transpose(0, 2, 1)
            by_state += windows @ self.filters[layer].transpose(0, 2, 1).reshape(-1, CHANNELS)
        by_embedding = _sum_by_word(by_state, x.words, len(self.embedding))
        by_gates = by_openings.T @ found.states[-1]
        return [by_embedding, x.inputs.T @ by_state, by_filters, by_biases, by_gates]

    def _forward(self, x: Sequences) -> tuple[Floats, _Activations]:
        states: list[Floats] = [x.inputs @ self.projection + self.embedding.take(x.words, axis=0)]
        changes: list[Floats] = []
        for filters, biases, dilation in zip(self.filters, self.biases, DILATIONS, strict=True):
            changes.append(_windows(states[-1], x.offsets, dilation) @ filters.reshape(-1, CHANNELS))
            states.append(_add_rectified(states[-1], changes[-1], biases))
        return _sum_gated(x.offsets, x.inputs, states[-1] @ self.gates.T), _Activations(states, changes)


def train(
    network: Network,
    x: Sequences,
    reviews: NDArray[np.integer],
    log_odds: Floats,
    y: NDArray[np.bool_],
    epochs: int,
    random: np.random.Generator,
) -> None:
    """Improve `network` in place on those `reviews` of `x`, which have those `log_odds` and classes.

    The method is AdamW, with a rate that rises and then falls.
    """
    count = len(reviews) // _BATCH_REVIEWS + 1
    batches = [batch for _ in range(epochs) for batch in np.array_split(random.permutation(len(y)), count)]
    rates = np.interp(
        (np.arange(len(batches)) + 0.5) / len(batches), [0, _WARM_UP_SHARE, 1], [0, _PEAK_RATE, 0]
    )
    moments = [np.zeros((2, array.size), array.dtype) for array in network.parameters]
    for step, (batch, rate) in enumerate(zip(batches, rates, strict=True), 1):
        gradient = network.gradient(x.take(reviews[batch]), log_odds[batch], y[batch])
        for array, slopes, own, factor in zip(
            network.parameters, gradient, moments, _RATE_FACTORS, strict=True
        ):
            _adamw(array.ravel(), slopes.ravel(), own[0], own[1], rate * factor, step)


def _windows(states: Floats, offsets: NDArray, dilation: int) -> Floats:
    """Each token's state between those that far before and after it, which are zero outside its review."""
    neighbours, outside = _neighbours(offsets, dilation)
    windows = states.take(neighbours, axis=0)
    windows[outside] = 0
    return windows.reshape(-1, 3 * CHANNELS)


@kernel
def _neighbours(offsets: NDArray, dilation: int) -> tuple[NDArray, NDArray]:
    """The three tokens of each window, end to end, and the places among them that lie outside the review."""
    neighbours = np.empty(3 * offsets[-1], np.int64)
    outside, count = np.empty(2 * abs(dilation) * len(offsets), np.int64), 0
    for review in range(len(offsets) - 1):
        first, last = offsets[review], offsets[review + 1]
        for token in range(first, last):
            for tap in range(3):
                neighbour = token + (tap - 1) * dilation
                if not first <= neighbour < last:
                    neighbour, outside[count] = token, 3 * token + tap
                    count += 1
                neighbours[3 * token + tap] = neighbour
    return neighbours, outside[:count]


@kernel
def _add_rectified(states: Floats, changes: Floats, biases: Floats) -> Floats:
    """Apply the bias and ReLU to `changes` in place, and return their sum with `states`."""
    result, zero = np.empty_like(states), states.dtype.type(0)
    tiled = biases.repeat(_TILE).reshape(-1, _TILE).T.flatten()  # only long loops use vector instructions
    for start in range(0, states.size, len(tiled)):
        before, after = states.ravel()[start:], result.ravel()[start:]
        change = changes.ravel()[start : start + len(tiled)]
        for at in range(len(change)):
            change[at] = max(change[at] + tiled[at], zero)
            after[at] = before[at] + change[at]
    return result


@kernel
def _sum_gated(offsets: NDArray, inputs: Floats, openings: Floats) -> NDArray[np.float64]:
    sums = np.zeros(len(offsets) - 1)
    for review in range(len(sums)):
        total = 0.0
        for token in range(np.uint64(offsets[review]), np.uint64(offsets[review + 1])):
            for gate in range(openings.shape[1]):
                total += inputs[token, gate] * openings[token, gate]
        sums[review] = total / np.sqrt(offsets[review + 1] - offsets[review] + 1)
    return sums


@kernel
def _sum_by_word(slopes: Floats, words: NDArray[np.int32], count: int) -> Floats:
    sums = np.zeros((count, CHANNELS), slopes.dtype)
    for token in range(len(words)):
        word = np.uint32(words[token])
        for channel in range(CHANNELS):
            sums[word, channel] += slopes[token, channel]
    return sums


@kernel
def _adamw(values: Floats, slopes: Floats, means: Floats, squares: Floats, rate: float, step: int) -> None:
    single = np.float32
    size = single(rate * np.sqrt(1 - _SQUARES_MOMENTUM**step) / (1 - _MOMENTUM**step))
    kept = single(1 - rate * _WEIGHT_DECAY)
    for at in range(len(values)):
        # The tiny terms keep the moments of unseen words from becoming denormal, which is very slow.
        means[at] += single(1 - _MOMENTUM) * (slopes[at] - means[at]) + single(1e-30)
        squares[at] += single(1 - _SQUARES_MOMENTUM) * (slopes[at] * slopes[at] - squares[at]) + single(1e-30)
        values[at] = kept * values[at] - size * means[at] / (np.sqrt(squares[at]) + single(1e-6))
