"""The two procedures that are run on a sample: the paper's, and that of preset `default`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stackspark.ensemble.base_training import Batch
from stackspark.ensemble.selection import (
    CandidateResult,
    MetaRows,
    cross_validate_candidates,
    select_meta_learner,
)
from stackspark.evaluation.paper.bench import Bench, joined
from stackspark.evaluation.paper.names import (
    BASE,
    BEST_FAIR,
    BEST_ON_TEST,
    DEFAULT,
    META,
    METRICS,
    OVERALL,
    STACK_FAIR,
    STACK_ON_TEST,
    VOTE,
)
from stackspark.evaluation.paper.sample import Sample, Split
from stackspark.learners.scores import Scores, one_hot, per_class
from stackspark.metrics import ClassificationCounts
from stackspark.settings import Settings
from stackspark.settings.schema import enabled
from stackspark.text.vectoriser import Tokeniser, Vectoriser

Record = dict[str, Any]


class TrainedPreset(NamedTuple):
    """Both levels of one preset, and the test rows that neither has seen."""

    vectoriser: Vectoriser
    bench: Bench
    meta_rows: MetaRows
    results: dict[str, CandidateResult]
    test_batches: list[Batch]
    test_rows: MetaRows


def train_as_paper(sample: Sample, split: Split, tokeniser: Tokeniser, settings: Settings) -> TrainedPreset:
    vectoriser = sample.vectoriser(split.base, tokeniser, settings.views)
    base, meta, test = (sample.batches(rows, vectoriser) for rows in split)
    bench = Bench.fit(base, sample.classes, settings)
    meta_rows = bench.meta_rows(meta)
    return TrainedPreset(
        vectoriser, bench, meta_rows, _trials(meta_rows, settings), test, bench.meta_rows(test)
    )


def train_by_folds(sample: Sample, split: Split, tokeniser: Tokeniser, settings: Settings) -> TrainedPreset:
    """Learns from the rows that teach either level of the paper's stack, and from no others."""
    rows = np.union1d(split.base, split.meta)
    vectoriser = sample.vectoriser(rows, tokeniser, settings.views)
    folds = [sample.batches(fold, vectoriser) for fold in np.array_split(rows, settings.folds)]

    def fit(without: list[Batch] | None) -> Bench:
        batches = [batch for fold in folds if fold is not without for batch in fold]
        return Bench.fit(batches, sample.classes, settings)

    meta_rows = joined([fit(without=fold).meta_rows(fold) for fold in folds])
    bench, test = fit(without=None), sample.batches(split.test, vectoriser)
    return TrainedPreset(
        vectoriser, bench, meta_rows, _trials(meta_rows, settings), test, bench.meta_rows(test)
    )


def judge_as_paper(trained: TrainedPreset) -> Iterator[Record]:
    """Each learner at each level; then the best of each level, picked on the test rows and without them."""
    taught, test, learners = trained.meta_rows, trained.test_rows, trained.bench.learners
    base = {name: per_class(test.features[name]) for name in learners}
    meta = {
        name: result.final_estimator.log_probabilities(test.features)
        for name, result in trained.results.items()
    }
    for level, answers in ((BASE, base), (META, meta)):
        yield from (_record(level, name, scores, test) for name, scores in answers.items())
    picks = {
        BEST_ON_TEST: (base, _best(base, test)),
        STACK_ON_TEST: (meta, _best(meta, test)),
        BEST_FAIR: (base, _best({name: per_class(taught.features[name]) for name in learners}, taught)),
        STACK_FAIR: (
            meta,
            _best({name: result.held_out for name, result in trained.results.items()}, taught),
        ),
    }
    for method, (answers, name) in picks.items():
        yield _record(OVERALL, method, answers[name], test, picked=name)
    votes = np.sum([one_hot(scores.argmax(axis=1), test.classes) for scores in base.values()], axis=0)
    yield _record(OVERALL, VOTE, votes, test)


def judge_default(trained: TrainedPreset) -> Record:
    selection, test = (
        select_meta_learner(trained.results, trained.meta_rows, trained.bench.learners),
        trained.test_rows,
    )
    return _record(
        OVERALL, DEFAULT, selection.final_estimator.log_probabilities(test.features), test, selection.name
    )


def accuracy(scores: Scores, rows: MetaRows) -> float:
    return float(np.mean(scores.argmax(axis=1) == rows.y))


def _trials(rows: MetaRows, settings: Settings) -> dict[str, CandidateResult]:
    return cross_validate_candidates(rows, enabled(settings.meta.learners), settings)


def _best(answers: dict[str, Scores], rows: MetaRows) -> str:
    return max(answers, key=lambda name: accuracy(answers[name], rows))


def _record(level: str, name: str, scores: Scores, test: MetaRows, picked: str = "") -> Record:
    metrics = ClassificationCounts.of(scores, test.y).metrics()
    figures = {metric: metrics[metric] for metric in METRICS}
    return {"level": level, "name": name, "picked": picked, "test_rows": len(test.y), **figures}
