"""A small convolutional network that corrects log-odds by reading a review's tokens in order.

Each token brings an embedding and some inputs, the first of which are linear learners' evidence. Dilated
convolutions look at its neighbours, and give a gate for each piece of evidence. The correction is the sum of
the gated evidence, over the root of the review's length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import PRODUCT_WIDTH, add_product, kernel
from stackspark.sparse import join_offsets, offsets_of
from stackspark.stored import stored

type Floats = NDArray[np.floating]

CHANNELS = PRODUCT_WIDTH
DILATIONS = (1, 3)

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


class _Parameters(NamedTuple):
    """The arrays of a `Network`, or their slopes, as a kernel takes them."""

    embedding: Floats
    projection: Floats
    filters: Floats
    biases: Floats
    gates: Floats


class _Activations(NamedTuple):
    """What the network makes of one review."""

    states: Floats  # (before each convolution, and after the last) x tokens x CHANNELS
    changes: Floats  # what each convolution added
    pooled: Floats  # evidence x CHANNELS: the last states, summed with each piece of evidence as the weight
    correction: float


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
    def parameters(self) -> _Parameters:
        return _Parameters(self.embedding, self.projection, self.filters, self.biases, self.gates)

    def corrections(self, x: Sequences) -> Floats:
        """What to add to each review's log-odds."""
        return _corrections(self.parameters, x)

    def gradient(self, x: Sequences, log_odds: Floats, y: NDArray[np.bool_]) -> _Parameters:
        """The gradient of the mean log loss of the corrected `log_odds`, by each of `parameters`."""
        slopes = _Parameters(*map(np.zeros_like, self.parameters))
        _add_gradient(slopes, self.parameters, x, log_odds, y)
        return slopes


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


# These kernels take one review at a time, so that its activations stay in the processor's cache.
@kernel
def _corrections(network: _Parameters, x: Sequences) -> NDArray[np.float64]:
    corrections = np.empty(len(x.offsets) - 1)
    for review in range(len(corrections)):
        tokens = slice(x.offsets[review], x.offsets[review + 1])
        corrections[review] = _forward(network, x.inputs[tokens], x.words[tokens]).correction
    return corrections


@kernel
def _forward(network: _Parameters, inputs: Floats, words: NDArray[np.int32]) -> _Activations:
    length, zero = len(words), inputs.dtype.type(0)
    states = np.empty((len(DILATIONS) + 1, length, CHANNELS), inputs.dtype)
    changes = np.empty((len(DILATIONS), length, CHANNELS), inputs.dtype)
    for token in range(length):
        for channel in range(CHANNELS):
            states[0, token, channel] = network.embedding[np.uint32(words[token]), channel]
    add_product(states[0], inputs, network.projection)
    for layer, dilation in enumerate(DILATIONS):
        changes[layer].fill(0)
        add_product(changes[layer], np.ones((length, 1), inputs.dtype), network.biases[layer : layer + 1])
        for tap in range(3):
            tokens, neighbours = _overlap(length, (tap - 1) * dilation)
            add_product(changes[layer][tokens], states[layer][neighbours], network.filters[layer, tap])
        before, change, after = states[layer].ravel(), changes[layer].ravel(), states[layer + 1].ravel()
        for at in range(len(change)):
            change[at] = max(change[at], zero)
            after[at] = before[at] + change[at]
    pooled = np.zeros_like(network.gates)
    add_product(pooled, inputs[:, : len(pooled)].T, states[-1])
    return _Activations(states, changes, pooled, (pooled * network.gates).sum() / np.sqrt(length + 1))


@kernel
def _add_gradient(
    slopes: _Parameters, network: _Parameters, x: Sequences, log_odds: Floats, y: NDArray[np.bool_]
) -> None:
    transposed = np.ascontiguousarray(network.filters.transpose(0, 1, 3, 2))
    for review in range(len(y)):
        own = slice(x.offsets[review], x.offsets[review + 1])
        inputs, words = x.inputs[own], x.words[own]
        found, length = _forward(network, inputs, words), len(words)
        error = (1 + np.tanh((log_odds[review] + found.correction) / 2)) / 2 - y[review]
        by_pooled = inputs.dtype.type(error / len(y) / np.sqrt(length + 1))
        slopes.gates[:] += by_pooled * found.pooled
        by_state, by_change = np.zeros_like(found.states[0]), np.empty_like(found.states[0])
        add_product(by_state, inputs[:, : len(network.gates)], by_pooled * network.gates)
        for layer in range(len(DILATIONS) - 1, -1, -1):
            change, incoming, passed = found.changes[layer].ravel(), by_state.ravel(), by_change.ravel()
            for at in range(len(change)):
                passed[at] = incoming[at] * (change[at] > 0)
            add_product(slopes.biases[layer : layer + 1], np.ones((1, length), inputs.dtype), by_change)
            for tap in range(3):
                tokens, neighbours = _overlap(length, (tap - 1) * DILATIONS[layer])
                add_product(slopes.filters[layer, tap], found.states[layer][neighbours].T, by_change[tokens])
                add_product(by_state[neighbours], by_change[tokens], transposed[layer, tap])
        add_product(slopes.projection, inputs.T, by_state)
        for token in range(length):
            for channel in range(CHANNELS):
                slopes.embedding[np.uint32(words[token]), channel] += by_state[token, channel]


@kernel
def _overlap(length: int, shift: int) -> tuple[slice, slice]:
    """The tokens of a review that have a neighbour `shift` places on, and those neighbours."""
    count = max(length - abs(shift), 0)
    return slice(max(-shift, 0), max(-shift, 0) + count), slice(max(shift, 0), max(shift, 0) + count)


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
