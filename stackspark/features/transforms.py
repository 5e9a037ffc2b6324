"""Feature transforms: from a view's term counts to the matrix that a learner reads.

Most of them use the labels, so they are fitted inside each fold.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.utils.extmath import randomized_svd

from stackspark.kernels import kernel
from stackspark.learners.scores import Classes, dense_input, one_hot
from stackspark.settings.learners import LearnerSettings
from stackspark.settings.text import TermSettings
from stackspark.sparse import Matrix, SparseRows, multiply, row_of, to_dense, to_scipy
from stackspark.stored import stored

SAMPLE_ROWS = 10_000  # enough to fit a projection or a scale
LEAST_SQUARED_LENGTH = 1e-12  # so that an empty row can be scaled
# About the squared length of a six-word review. Without it, one weak term would count as much as a long text.
_DAMPING = 50.0
_PROJECTED_TERMS = 10_000


class FeatureSpec(NamedTuple):
    """Which transform to apply to which view. Learners with the same spec share the transform."""

    view: str
    features: str
    width: int
    min_ratio: float
    is_hashed: bool

    @classmethod
    def of(cls, learner: LearnerSettings, view: str, terms: TermSettings) -> FeatureSpec:
        width = learner.width if learner.features in ("strongest", "projected") else 0
        min_ratio = terms.min_ratio if learner.features == "weighted" else 0
        return cls(view, learner.features, width, min_ratio, terms.terms == "hashed")

    @property
    def name(self) -> str:
        return f"{self.view}-{self.features}" + (f"-{self.width}" if self.width else "")


class FeatureTransform(Protocol):
    def apply(self, counts: SparseRows) -> Matrix: ...


@stored("unchanged")
@dataclass(frozen=True)
class Unchanged:
    def apply(self, counts: SparseRows) -> SparseRows:
        return counts


@stored("standardised")
@dataclass(frozen=True)
class Standardised:
    means: NDArray[np.float64]
    scales: NDArray[np.float64]

    @classmethod
    def fit(cls, x: Matrix) -> Standardised:
        rows = dense_input(x, "standardising")
        deviations = rows.std(axis=0)
        return cls(rows.mean(axis=0), np.where(deviations > 1e-9, deviations, 1))

    def apply(self, counts: Matrix) -> NDArray[np.float64]:
        return (to_dense(counts) - self.means) / self.scales


@stored("weighted")
@dataclass(frozen=True)
class Weighted:
    """Gives each term its weight, however often it occurs, and scales rows to nearly unit length."""

    weights: NDArray[np.float32]  # a term of weight 0 is left out
    damping: float = LEAST_SQUARED_LENGTH  # added to a row's squared length before the row is scaled
    recognised: NDArray[np.bool_] | None = None  # of hashed terms: those that hold more than collisions

    def apply(self, counts: SparseRows) -> SparseRows:
        return SparseRows(*_unit_weights(counts, self.weights, self.damping), counts.width)


@stored("selected")
@dataclass(frozen=True)
class Selected:
    """Keeps the counts of some terms, and drops the rest."""

    new_columns: NDArray[np.int16]  # -1 for a term that is dropped
    width: int

    def apply(self, counts: SparseRows) -> SparseRows:
        return SparseRows(*_renumber(counts, self.new_columns), self.width)


@stored("projected")
@dataclass(frozen=True)
class Projected:
    """Projects the strongest terms, weighted, on a few directions. Rows have a mean square of 1."""

    selected: Selected
    weighted: Weighted
    components: NDArray[np.float32]  # terms x width

    def apply(self, counts: SparseRows) -> NDArray[np.float64]:
        rows = multiply(self.weighted.apply(self.selected.apply(counts)), self.components).astype(np.float64)
        return rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + 1e-12)


def class_frequencies(
    examples: Iterable[tuple[SparseRows, Classes]], classes: int
) -> NDArray[np.int64] | None:
    """Count the rows of each class that hold each term, as classes x terms. A last column counts all rows."""
    frequencies = None
    for counts, y in examples:
        frequencies = np.zeros((classes, counts.width + 1), np.int64) if frequencies is None else frequencies
        _add_class_frequencies(frequencies, counts, y)
    return frequencies


def learn_transform(
    spec: FeatureSpec, frequencies: NDArray[np.int64], sample: SparseRows, y: Classes, seed: int
) -> FeatureTransform:
    """Fit a transform from the `class_frequencies` of all the training rows, and a balanced sample."""
    if spec.features == "standardised" or holds_measurements(sample):
        return Standardised.fit(sample)
    if spec.features == "counts":
        return Unchanged()
    if spec.features == "weighted":
        return learn_weights(spec, frequencies)
    if spec.features == "strongest":
        return _strongest(frequencies, spec.width)
    selected = _strongest(frequencies, _PROJECTED_TERMS)
    weighted = Weighted(_term_weights(frequencies, 0)[selected.new_columns >= 0])
    return Projected(
        selected, weighted, _directions(weighted.apply(selected.apply(sample)), y, spec.width, seed)
    )


def learn_weights(spec: FeatureSpec, frequencies: NDArray[np.int64]) -> Weighted:
    """Fit the transform `weighted`, which needs no sample."""
    reviews = frequencies[:, :-1].sum(axis=0)
    recognised = reviews > 4 * np.median(reviews) if spec.is_hashed else None
    return Weighted(_term_weights(frequencies, spec.min_ratio), _DAMPING, recognised)


def holds_measurements(sample: SparseRows) -> bool:
    """Whether these are embeddings or the like, whose values matter. Of terms, only presence does."""
    rows, width = sample.shape
    is_full = np.count_nonzero(sample.values) > rows * width / 2
    return bool((sample.values < 0).any() or (is_full and sample.values.std() > 0))


def _split_frequencies(frequencies: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
    """For the classes that have rows: the rows that hold each term, and all the rows."""
    present = frequencies[frequencies[:, -1] > 0]
    return present[:, :-1], present[:, -1:]


def _term_weights(frequencies: NDArray[np.int64], min_ratio: float) -> NDArray[np.float32]:
    """sqrt(naive Bayes log-count ratio x idf), which is high for a term that is both telling and uncommon."""
    holding, rows = _split_frequencies(frequencies)
    smoothed = holding + 1.0
    log_shares = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    ratio, reviews = np.ptp(log_shares, axis=0), holding.sum(axis=0)
    idf = np.log((1 + rows.sum()) / (1 + reviews)) + 1
    return (np.sqrt(ratio * idf) * ((reviews > 0) & (ratio >= min_ratio))).astype(np.float32)


def _strongest(frequencies: NDArray[np.int64], width: int) -> Selected:
    """Select terms by chi-square, as if the classes were equally large, so that a rare one has its say."""
    holding, rows = _split_frequencies(frequencies)
    shares = holding / rows
    chi_square = shares.var(axis=0) / (shares.mean(axis=0) + 1e-12)
    chosen = np.sort(np.argsort(-chi_square, kind="stable")[:width])
    new_columns = np.full(len(chi_square), -1, np.int16)
    new_columns[chosen] = np.arange(len(chosen))
    return Selected(new_columns, len(chosen))


def _directions(rows: SparseRows, y: Classes, width: int, seed: int) -> NDArray[np.float32]:
    """Terms x width: first the directions in which the class means differ, then the leading singular vectors.

    Singular vectors alone follow topics and languages, and can miss a rare class altogether.
    """
    matrix, width = to_scipy(rows), min(width, *rows.shape)
    members = one_hot(y, int(y.max()) + 1)[:, np.unique(y)]
    means = matrix.T @ (members / members.sum(axis=0))
    between = np.linalg.svd(means - means.mean(axis=1, keepdims=True), full_matrices=False)[0]
    between = between[:, : min(means.shape[1] - 1, width // 2)]
    _, _, leading = randomized_svd(matrix, width - between.shape[1], n_iter=2, random_state=seed)
    return np.ascontiguousarray(np.hstack([between, leading.T]), np.float32)


@kernel
def _add_class_frequencies(frequencies: NDArray[np.int64], counts: SparseRows, y: Classes) -> None:
    for row in range(len(y)):
        of_class = frequencies[y[row]]
        of_class[-1] += 1
        for column in row_of(counts, row)[0]:
            of_class[column] += 1


@kernel
def _unit_weights(
    counts: SparseRows, weights: NDArray[np.float32], damping: float
) -> tuple[NDArray, NDArray, NDArray]:
    offsets, size = np.zeros_like(counts.offsets), np.uint64(0)
    kept_columns, values = np.empty_like(counts.columns), np.empty(len(counts.columns), np.float32)
    for at, column in enumerate(counts.columns.view(np.uint32)):  # Alone in a loop, these reads overlap.
        values[at] = weights[column]
    for row in range(len(offsets) - 1):
        for at in range(np.uint64(counts.offsets[row]), np.uint64(counts.offsets[row + 1])):
            column, weight = counts.columns[at], values[at]
            kept_columns[size], values[size] = column, weight
            size += np.uint64(weight > 0)
        offsets[row + 1] = size
        own, squares = values[offsets[row] : offsets[row + 1]], damping
        for at in range(len(own)):
            squares += np.float64(own[at]) ** 2
        scale = np.float32(1 / np.sqrt(squares))
        for at in range(len(own)):
            own[at] *= scale
    return offsets, kept_columns[:size], values[:size]


@kernel
def _renumber(counts: SparseRows, new_columns: NDArray[np.int16]) -> tuple[NDArray, NDArray, NDArray]:
    offsets, size = np.zeros_like(counts.offsets), np.uint64(0)
    kept_columns, kept_values = np.empty_like(counts.columns), np.empty_like(counts.values)
    for row in range(len(offsets) - 1):
        columns, values = row_of(counts, row)
        for at in range(len(columns)):
            column = new_columns[columns[at]]
            kept_columns[size], kept_values[size] = column, values[at]
            size += np.uint64(column >= 0)
        offsets[row + 1] = size
    return offsets, kept_columns[:size], kept_values[:size]
