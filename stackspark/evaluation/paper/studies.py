"""The paper's open questions. Stacks here are cross-validated on stored scores of rows held out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from stackspark.ensemble.meta_features import meta_inputs, meta_matrix
from stackspark.ensemble.selection import PARTS, MetaRows
from stackspark.evaluation.paper.bench import Bench
from stackspark.evaluation.paper.procedures import Record, TrainedPreset, accuracy
from stackspark.evaluation.paper.sample import Sample, Split
from stackspark.learners.fitting import fit_learner
from stackspark.learners.scores import per_class
from stackspark.settings import Settings
from stackspark.settings.schema import enabled
from stackspark.text.vectoriser import Vectoriser
from stackspark.text.vocabulary import CountedTerms

TERM_LIMITS = (100, 1_000, 10_000, 100_000)


def learner_subsets(rows: MetaRows, settings: Settings) -> Iterator[Record]:
    """Every subset of the base learners: how good its members are, how much they differ, and its stack."""
    learners = list(settings.base_learners)
    answers = {name: per_class(rows.features[name]).argmax(axis=1) for name in learners}
    alone = {name: np.mean(answers[name] == rows.y) for name in learners}
    differ = {(a, b): np.mean(answers[a] != answers[b]) for a, b in combinations(learners, 2)}
    for number in range(1, len(learners) + 1):
        for members in combinations(learners, number):
            yield {
                "members": " ".join(members),
                "learners": number,
                "disagreement": float(np.mean([differ[pair] for pair in combinations(members, 2)] or 0)),
                "best_member": float(max(alone[name] for name in members)),
                "mean_member": float(np.mean([alone[name] for name in members])),
                "accuracy": _stacked_accuracy(rows, members, settings),
            }


def learner_costs(trained: TrainedPreset, rows: MetaRows, settings: Settings) -> Iterator[Record]:
    """What each learner costs, and how much the stack loses without it."""
    bench = trained.bench
    whole = _stacked_accuracy(rows, bench.learners, settings)
    for name, seconds in bench.score_seconds(trained.test_batches).items():
        others = [other for other in bench.learners if other != name]
        yield {
            "name": name,
            "fit_seconds": bench.fit_seconds[name],
            "seconds_per_1000_scored": 1_000 * seconds / len(trained.test_rows.y),
            "adds": whole - (_stacked_accuracy(rows, others, settings) if others else 1 / rows.classes),
        }


def term_limits(sample: Sample, split: Split, vectoriser: Vectoriser, settings: Settings) -> Iterator[Record]:
    """The learners and their stack on the commonest word n-grams alone. This takes new fits."""
    words = vectoriser.vocabularies["words"]
    assert isinstance(words, CountedTerms)
    for limit in TERM_LIMITS:
        narrowed = replace(vectoriser, vocabularies={"words": CountedTerms(words.keys[:limit])})
        bench = Bench.fit(sample.batches(split.base, narrowed), sample.classes, settings)
        rows = bench.meta_rows(sample.batches(split.meta, narrowed))
        found = {name: accuracy(per_class(rows.features[name]), rows) for name in bench.learners}
        found["stack"] = _stacked_accuracy(rows, bench.learners, settings)
        for name, value in found.items():
            yield {"limit": limit, "terms": min(limit, words.width), "name": name, "accuracy": value}


def _stacked_accuracy(rows: MetaRows, learners: Sequence[str], settings: Settings) -> float:
    """The preset's simplest meta learner combines every stack, so that only the base level varies."""
    final_estimator = next(iter(enabled(settings.meta.learners).values()))
    x = meta_matrix(rows.features, meta_inputs(rows.features, learners, settings.meta.features))
    scores, parts = np.empty((len(rows.y), rows.classes)), rows.parts
    for inside in (parts == part for part in range(PARTS)):
        fitted = fit_learner(x[~inside], rows.y[~inside], rows.classes, final_estimator, settings.seed)
        scores[inside] = fitted.scores(x[inside])
    return accuracy(scores, rows)
