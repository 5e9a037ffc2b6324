import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from stackspark.errors import SettingsError
from stackspark.features.positions import PLACES, evidence_by_place
from stackspark.features.term_table import TermTable
from stackspark.features.transforms import Weighted
from stackspark.learners import lda, solver, svm
from stackspark.learners.fitting import balanced_quotas, fit_learner, stratified_sample
from stackspark.learners.moments import cross_products
from stackspark.learners.scores import Linear, contrasts, per_class
from stackspark.learners.tree import LEAF
from stackspark.settings import load_settings
from stackspark.sparse import SparseRows, concatenate, concatenate_scaled, take, to_dense, to_sparse
from stackspark.text.vectoriser import OrderedTerms

KINDS = ["knn", "rpart", "nb", "lda", "nnet", "svm", "ctree", "logistic"]


def learner(kind, **settings):
    return load_settings("default", {"learners.it": {"kind": kind, **settings}}).learners["it"]


def blobs(classes, rows=600, seed=0, gap=3.0):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    return (random.normal(size=(rows, 6)) + gap * np.eye(6)[y]).astype(np.float32).astype(np.float64), y


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_every_learner_learns(kind, classes):
    (x, y), (new_x, new_y) = blobs(classes), blobs(classes, seed=1)
    scores = fit_learner(x, y, classes, learner(kind), 0).scores(new_x)
    assert scores.shape == (len(new_y), classes)
    assert (scores.argmax(axis=1) == new_y).mean() > 0.88


@pytest.mark.parametrize("present", [[1], [0, 2]])
@pytest.mark.parametrize("kind", KINDS)
def test_a_class_that_was_never_seen_is_never_predicted(kind, present):
    x, y = blobs(3)
    kept = np.isin(y, present)
    scores = fit_learner(x[kept], y[kept], 3, learner(kind), 0).scores(x)
    assert np.isfinite(scores).all()
    assert set(scores.argmax(axis=1)) == set(present)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (learner("knn", neighbours=5), KNeighborsClassifier(5)),
        (learner("svm", kernel="rbf", cost=1), SVC(gamma="auto", break_ties=True)),
        (
            learner("rpart"),
            DecisionTreeClassifier(max_depth=8, min_samples_leaf=7, min_samples_split=20, random_state=0),
        ),
    ],
    ids=["knn", "rbf", "rpart"],
)
def test_our_scorers_agree_with_scikit_learn(ours, theirs, classes):
    (x, y), (new_x, _) = blobs(classes, gap=1.5), blobs(classes, seed=1, gap=1.5)
    predicted = fit_learner(x, y, classes, ours, 0).scores(new_x).argmax(axis=1)
    assert (predicted == theirs.fit(x, y).predict(new_x)).mean() > 0.99


def terms(classes, rows=500, width=60):
    """Sparse counts, whose first columns lean to the classes. The first row is empty."""
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    counts = csr_matrix(
        random.poisson(0.2 + np.eye(width)[y]) * (np.arange(rows) > 0)[:, None], dtype=np.float32
    )
    return SparseRows(counts.indptr.astype(np.int64), counts.indices, counts.data, width), y


@pytest.mark.parametrize("classes", [2, 3])
def test_the_svm_on_terms_finds_the_solution_of_liblinear(classes):
    counts, y = terms(classes)
    x = Weighted(np.ones(counts.width, np.float32)).apply(counts)
    margins = LinearSVC(C=0.7).fit(to_dense(x), y).decision_function(to_dense(x))
    found = contrasts(fit_learner(x, y, classes, learner("svm"), 0).scores(x))
    assert found == pytest.approx(contrasts(per_class(margins.reshape(len(y), -1))), abs=0.06)


def test_an_svm_that_sets_rows_aside_ends_at_the_optimum_of_them_all():
    random = np.random.default_rng(0)
    dense = random.normal(size=(3_000, 40)) / 6
    y = (dense @ random.normal(size=40) + random.normal(0, 0.1, len(dense)) > 0.8).astype(np.int64)
    found = svm.descend(to_sparse(dense), y, 2, 1.0, 1e-4, 500, 0)
    margins = (2 * y - 1) * (dense @ found.weights[:-1, 0] + found.weights[-1, 0])
    objective = (found.weights**2).sum() / 2 + (np.maximum(1 - margins, 0) ** 2).sum()
    assert (margins > 2).mean() > 0.4
    assert found.converged
    assert objective == pytest.approx(found.bound, rel=1e-4)


def test_lda_on_weighted_terms_is_diagonal():
    x, y = terms(2)
    dense = to_dense(x).astype(np.float64)
    means = np.array([dense[y == label].mean(axis=0) for label in (0, 1)])
    variances = ((dense - means[y]) ** 2).mean(axis=0)
    weights = (means[1] - means[0]) / (variances + np.quantile(variances, 0.99))
    expected = (dense - means.mean(axis=0)) @ weights + np.log(y.mean() / (1 - y.mean()))
    fitted = fit_learner(x, y, 2, learner("lda", features="weighted"), 0)
    assert contrasts(fitted.scores(x))[:, 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 5])
def test_a_term_table_scores_as_each_learner_would(classes):
    counts, y = terms(classes)
    transform = Weighted(np.random.default_rng(1).integers(3, size=counts.width).astype(np.float32))
    x = transform.apply(counts)
    learners = {kind: fit_learner(x, y, classes, learner(kind), 0).scorer for kind in ("svm", "nb", "lda")}
    for kind, scores in TermTable(transform, learners).scores(counts).items():
        assert scores == pytest.approx(learners[kind].scores(x), abs=1e-5)


def test_lda_from_merged_batches_gives_the_usual_posteriors():
    x, y = blobs(3, rows=6_000, gap=1)
    moments = sum(cross_products([(x[part::3], y[part::3])], 3)["products"] for part in range(3))
    posteriors = softmax(lda.from_cross_products(moments, 3, learner("lda", shrinkage=0)).scores(x), axis=1)
    assert posteriors == pytest.approx(LinearDiscriminantAnalysis().fit(x, y).predict_proba(x), abs=1e-3)


def test_ctree_does_not_split_on_noise():
    x, y = blobs(2, gap=0)
    assert fit_learner(x, y, 2, learner("ctree"), 0).scorer.left.tolist() == [LEAF]


def test_ctree_cuts_at_an_observed_value():
    x = np.column_stack([np.ones(40), np.arange(40.0)])
    tree = fit_learner(to_sparse(x), (x[:, 1] > 24).astype(np.int64), 2, learner("ctree"), 0).scorer
    assert (tree.features[0], tree.thresholds[0], len(tree.left)) == (1, 24, 3)


def test_ctree_tries_the_second_feature_when_the_first_has_no_allowed_cut():
    y = np.repeat([1, 0], [6, 94])
    rare_but_perfect, common = y * 1.0, np.repeat([1.0, 0.0], [12, 88])
    tree = fit_learner(np.column_stack([rare_but_perfect, common]), y, 2, learner("ctree"), 0).scorer
    assert tree.features[0] == 1


def test_pruning_keeps_only_splits_that_pay():
    x, y = blobs(2, gap=1.5)
    full, pruned = (fit_learner(x, y, 2, learner("rpart", cp=cp), 0).scorer for cp in (0, 0.2))
    assert len(set(pruned.leaves(x))) == 2 < len(set(full.leaves(x)))


def test_a_sample_is_stratified_and_seeded():
    y = np.repeat([0, 1, 2], [900, 90, 10])
    assert np.bincount(y[stratified_sample(y, 100, 0)]).tolist() == [90, 9, 1]
    assert stratified_sample(y, 100, 0).tolist() == stratified_sample(y, 100, 0).tolist()
    assert stratified_sample(y, 100, 0).tolist() != stratified_sample(y, 100, 1).tolist()


@pytest.mark.parametrize(
    ("counts", "size", "expected"),
    [
        ([100, 200], 1_000, [100, 200]),
        ([100, 5_000, 5_000], 1_000, [100, 450, 450]),
        ([0, 50_000, 4_000], 20_000, [0, 4_000, 4_000]),
        ([5, 90_000], 20_000, [5, 2_500]),
    ],
)
def test_a_balanced_sample_shares_its_room_among_the_classes(counts, size, expected):
    assert balanced_quotas(np.array(counts), size).tolist() == expected


@pytest.mark.parametrize("kind", ["knn", "rpart", "nnet", "ctree", "lda"])
def test_a_sampled_learner_sees_the_rare_class_and_still_knows_that_it_is_rare(kind):
    x, y = blobs(2, rows=20_000, gap=1)
    kept = (y == 0) | (np.arange(len(y)) % 20 == 0)
    x, y = x[kept], y[kept]
    probabilities = softmax(fit_learner(x, y, 2, learner(kind, max_rows=600), 0).scores(x), axis=1)[:, 1]
    assert roc_auc_score(y, probabilities) > 0.75
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.05)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("partitions", "is_sorted"), [(2, False), (32, False), (3, True)])
@pytest.mark.parametrize(
    ("kind", "taskfuls"), [("svm", 1), ("svm", 1.01), ("svm", 2), ("svm", 9), ("logistic", 1)]
)
def test_the_solver_over_partitions_finds_the_optimum_of_one_task(
    kind, taskfuls, partitions, is_sorted, classes
):
    counts, y = terms(classes, rows=2_000)
    term_weights = np.ones(counts.width, np.float32)
    x = Weighted(term_weights).apply(counts)
    shares = np.array_split(np.argsort(y) if is_sorted else np.arange(len(y)), partitions)

    def total(work):
        results = [work([(take(x, rows), y[rows])]) for rows in shares]
        return {key: sum(result[key] for result in results) for key in results[0]}

    settings, loss = learner(kind, cost=1), solver.squared_hinge if kind == "svm" else solver.log_loss
    objective = solver.Objective(loss, 1, classes, penalises_intercept=kind == "svm")
    rows = solver.Rows(total, len(y), partitions, lambda work: work([(x, y)]), taskfuls, term_weights)
    weights, converged = solver.solve(rows, objective, None, settings.tolerance, 100, 0)
    difference = Linear.of(weights[:-1].T, weights[-1]).scores(x) - fit_learner(
        x, y, classes, settings, 0
    ).scores(x)
    assert converged
    assert contrasts(difference).std() < 0.05


@pytest.mark.parametrize("classes", [2, 3])
def test_an_svm_is_the_same_with_scales_in_place_of_values(classes):
    counts, y = terms(classes, rows=500)
    weights = np.random.default_rng(0).choice(np.float32([0, 0.5, 3]), counts.width)
    x = Weighted(weights, damping=5.0).apply(counts)
    empty_row = SparseRows(np.zeros(2, np.int64), x.columns[:0], x.values[:0], x.width)
    parts, y = [take(x, np.arange(200)), empty_row, take(x, np.arange(200, 500))], np.insert(y, 200, 0)
    pattern, scales = concatenate_scaled(parts, weights)
    found = svm.descend(pattern, y, classes, 1.0, 1e-4, 100, 0, scales)
    expected = svm.descend(concatenate(parts), y, classes, 1.0, 1e-4, 100, 0)
    assert not len(pattern.values)
    assert found.weights == pytest.approx(expected.weights, abs=1e-3)


def test_a_dense_learner_refuses_a_wide_view():
    x = SparseRows(np.arange(5), np.zeros(4, np.int32), np.ones(4, np.float32), 1_000_000)
    with pytest.raises(SettingsError, match="projected or strongest"):
        fit_learner(x, np.array([0, 1, 0, 1]), 2, learner("lda"), 0)


def test_evidence_by_place_matches_plain_sums():
    random = np.random.default_rng(0)
    columns, evidence = random.integers(-1, 9, (40, 2)).astype(np.int32), random.normal(size=(1, 10))
    evidence[0, 0] = 0
    found = evidence_by_place(OrderedTerms(np.array([0, 0, 40]), columns), evidence.astype(np.float32))
    tokens = evidence[0, columns + 1].sum(axis=1)
    windows = np.convolve(tokens, np.ones(15), "valid")
    fifths = tokens.reshape(5, 8).sum(axis=1) / np.sqrt(41)
    assert found[:, 0, 0].tolist() == [0] * len(PLACES)
    assert found[:, 1, 0] == pytest.approx(
        [*fifths, *windows[[0, -1]], windows.max(), windows.min()], abs=1e-5
    )
