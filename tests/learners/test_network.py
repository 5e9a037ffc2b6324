import numba
import numpy as np
import pytest

from stackspark.kernels import add_product
from stackspark.learners.network import CHANNELS, DILATIONS, Network, Sequences, train
from stackspark.sparse import offsets_of


def random_case(lengths, seed=0):
    """In double precision, so that finite differences are exact enough."""
    random = np.random.default_rng(seed)
    shapes = [array.shape for array in Network.initial(6, 4, 2, random).parameters]
    network = Network(*(random.normal(0, 0.3, shape) for shape in shapes))
    tokens = sum(lengths)
    words = random.integers(6, size=tokens).astype(np.int32)
    return network, Sequences(offsets_of(np.array(lengths)), random.normal(size=(tokens, 4)), words), random


def plain_correction(network, inputs, words):
    states = inputs @ network.projection + network.embedding[words]
    for filters, biases, dilation in zip(network.filters, network.biases, DILATIONS, strict=True):
        padded = np.vstack([np.zeros((dilation, CHANNELS)), states, np.zeros((dilation, CHANNELS))])
        change = sum(padded[tap * dilation :][: len(states)] @ filters[tap] for tap in range(3))
        states = states + np.maximum(change + biases, 0)
    return (states @ network.gates.T * inputs[:, :2]).sum() / np.sqrt(len(inputs) + 1)


@numba.njit
def with_product(total, left, right):
    add_product(total, left, right)
    return total


@pytest.mark.parametrize(("rows", "depth"), [(0, 3), (1, 1), (3, 0), (4, 16), (7, 50)])
def test_a_narrow_product_matches_numpy_and_stays_within_its_rows(rows, depth):
    random = np.random.default_rng(0)
    left, right = random.normal(size=(depth, rows + 1)).T[:rows], random.normal(size=(depth, CHANNELS))
    total = np.ones((rows + 4, CHANNELS))
    assert with_product(total[:rows], left, right) == pytest.approx(1 + left @ right)
    assert (total[rows:] == 1).all()


def test_each_review_gets_the_plain_formula_whatever_its_neighbours_are():
    network, x, _ = random_case([25, 0, 1, 12, 4])
    alone = [x.take(np.array([review])) for review in range(5)]
    expected = [plain_correction(network, each.inputs, each.words) for each in alone]
    assert network.corrections(x) == pytest.approx(expected)


def test_the_gradient_matches_finite_differences():
    network, x, random = random_case([25, 0, 1, 12, 4])
    log_odds, y = random.normal(size=5), np.array([True, False, False, True, False])

    def loss():
        return np.logaddexp(0, (log_odds + network.corrections(x)) * np.where(y, -1, 1)).mean()

    for array, slopes in zip(network.parameters, network.gradient(x, log_odds, y), strict=True):
        for at in random.choice(array.size, min(array.size, 40), replace=False):
            array.flat[at] += 1e-6
            above = loss()
            array.flat[at] -= 2e-6
            below = loss()
            array.flat[at] += 1e-6
            assert slopes.flat[at] == pytest.approx((above - below) / 2e-6, abs=1e-6)


def test_it_learns_to_trust_only_the_evidence_that_follows_a_word():
    random, reviews, length = np.random.default_rng(0), 3_000, 8
    evidence = random.choice([-1.0, 1.0], (reviews, length))
    words, cue = np.ones((reviews, length), np.int32), random.integers(length - 1, size=reviews)
    words[np.arange(reviews), cue] = 2
    y = evidence[np.arange(reviews), cue + 1] > 0
    inputs = np.column_stack([evidence.ravel(), np.ones(words.size)]).astype(np.float32)
    x = Sequences(offsets_of(np.full(reviews, length)), inputs, words.ravel())
    network, taught = Network.initial(3, 2, 1, random), np.arange(2_500)
    assert not network.corrections(x).any()
    train(network, x, taught, np.zeros(len(taught)), y[taught], 3, random)
    assert np.mean((network.corrections(x) > 0)[2_500:] == y[2_500:]) > 0.95
