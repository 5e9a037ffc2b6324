"""Reshape a view's counts into what a learner does best on. All of this is fitted inside the fold."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stackspark.kernels import kernel
from stackspark.learners.scores import Classes, dense_input
from stackspark.settings.learners import LearnerSettings
from stackspark.settings.text import TermSettings
from stackspark.sparse import Matrix, SparseRows, multiply, row_of, to_dense, to_scipy
from stackspark.stored import stored

SAMPLE_ROWS = 10_000  # enough to fit a projection or a scale
LEAST_SQUARED_LENGTH = 1e-12  # so that an empty row can be scaled
_PROJECTED_TERMS = 10_000


class FeatureSpec(NamedTuple):
    """One shape of one view. Learners with the same input share the work of making it."""

    view: str
    features: str
    width: int
    min_ratio: float

    @classmethod
    def of(cls, learner: LearnerSettings, view: str, terms: TermSettings) -> "FeatureSpec":
        width = learner.width if learner.features in ("strongest", "projected") else 0
        return cls(view, learner.features, width, terms.min_ratio if learner.features == "weighted" else 0)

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
    def fit(cls, x: Matrix) -> "Standardised":
        rows = dense_input(x, "standardising")
        deviations = rows.std(axis=0)
        return cls(rows.mean(axis=0), np.where(deviations > 1e-9, deviations, 1))

    def apply(self, counts: Matrix) -> NDArray[np.float64]:
        return (to_dense(counts) - self.means) / self.scales


@stored("weighted")
@dataclass(frozen=True)
class Weighted:
    """Each term that is present has its weight, however often it occurs; then rows have unit length."""

    weights: NDArray[np.float32]  # a term of weight 0 is left out
    damping: float = LEAST_SQUARED_LENGTH  # added to a row's squared length before the row is scaled

    def apply(self, counts: SparseRows) -> SparseRows:
        return SparseRows(*_unit_weights(counts, self.weights, self.damping), counts.width)


@stored("selected")
@dataclass(frozen=True)
class Selected:
    """Only some terms, with their counts."""

    new_columns: NDArray[np.int16]  # -1 for a term that is dropped
    width: int

    def apply(self, counts: SparseRows) -> SparseRows:
        return SparseRows(*_renumber(counts, self.new_columns), self.width)


@stored("projected")
@dataclass(frozen=True)
class Projected:
    """The strongest terms, weighted, on their leading singular vectors. Rows have a mean square of 1."""

    selected: Selected
    weighted: Weighted
    components: NDArray[np.float32]  # terms x width

    def apply(self, counts: SparseRows) -> NDArray[np.float64]:
        rows = multiply(self.weighted.apply(self.selected.apply(counts)), self.components).astype(np.float64)
        return rows / np.sqrt((rows**2).mean(axis=1, keepdims=True) + 1e-12)


def term_statistics(
    counts: SparseRows, y: Classes, classes: int, so_far: NDArray[np.int64] | None = None
) -> NDArray[np.int64]:
    """Classes x terms: the rows that hold each term, added into `so_far`. A last column counts all rows."""
    statistics = np.zeros((classes, counts.width + 1), np.int64) if so_far is None else so_far
    _add_term_statistics(statistics, counts, y)
    return statistics


def learn_transform(
    shape: FeatureSpec, statistics: NDArray[np.int64], sample: SparseRows, seed: int
) -> FeatureTransform:
    """`statistics` come from all the training rows, and `sample` is about SAMPLE_ROWS of them."""
    if shape.features == "standardised" or _holds_measurements(sample):
        return Standardised.fit(sample)
    if shape.features == "counts":
        return Unchanged()
    statistics = statistics[statistics[:, -1] > 0]
    holding, rows = statistics[:, :-1], statistics[:, -1:]
    if shape.features == "weighted":
        return Weighted(_term_weights(holding, rows, shape.min_ratio))
    if shape.features == "strongest":
        return _strongest(holding, rows, shape.width)
    selected = _strongest(holding, rows, _PROJECTED_TERMS)
    weighted = Weighted(_term_weights(holding, rows, 0)[selected.new_columns >= 0])
    return Projected(
        selected, weighted, _components(weighted.apply(selected.apply(sample)), shape.width, seed)
    )


def _holds_measurements(sample: SparseRows) -> bool:
    """Embeddings and the like: their values matter, where for terms it is presence that does."""
    rows, width = sample.shape
    is_full = np.count_nonzero(sample.values) > rows * width / 2
    return bool((sample.values < 0).any() or (is_full and sample.values.std() > 0))


def _term_weights(holding: NDArray, rows: NDArray, min_ratio: float) -> NDArray[np.float32]:
    """sqrt(naive Bayes log-count ratio x idf): high for a term that is both telling and uncommon."""
    smoothed = holding + 1.0
    log_shares = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    ratio, reviews = np.ptp(log_shares, axis=0), holding.sum(axis=0)
    idf = np.log((1 + rows.sum()) / (1 + reviews)) + 1
    return (np.sqrt(ratio * idf) * ((reviews > 0) & (ratio >= min_ratio))).astype(np.float32)


def _strongest(holding: NDArray, rows: NDArray, width: int) -> Selected:
    expected = rows * (holding.sum(axis=0) / rows.sum())
    chi_square = ((holding - expected) ** 2 / (expected + 1e-9)).sum(axis=0)
    chosen = np.sort(np.argsort(-chi_square, kind="stable")[:width])
    new_columns = np.full(len(chi_square), -1, np.int16)
    new_columns[chosen] = np.arange(len(chosen))
    return Selected(new_columns, len(chosen))


def _components(rows: SparseRows, width: int, seed: int) -> NDArray[np.float32]:
    from sklearn.utils.extmath import randomized_svd

    _, _, vectors = randomized_svd(to_scipy(rows), min(width, *rows.shape), n_iter=3, random_state=seed)
    return np.ascontiguousarray(vectors.T, np.float32)


@kernel
def _add_term_statistics(statistics: NDArray[np.int64], counts: SparseRows, y: Classes) -> None:
    for row in range(len(y)):
        of_class = statistics[y[row]]
        of_class[-1] += 1
        for column in row_of(counts, row)[0]:
            of_class[column] += 1


@kernel
def _unit_weights(
    counts: SparseRows, weights: NDArray[np.float32], damping: float
) -> tuple[NDArray, NDArray, NDArray]:
    offsets, size = np.zeros_like(counts.offsets), np.uint64(0)
    kept_columns, values = np.empty_like(counts.columns), np.empty_like(counts.values)
    for row in range(len(offsets) - 1):
        for column in row_of(counts, row)[0]:
            weight = weights[column]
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
