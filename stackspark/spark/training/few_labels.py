"""Train a whole model from few labels, on the driver. `ensemble/few_labels.py` has the method."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from stackspark.aspects.model import MentionModel
from stackspark.aspects.training import fit_mention_model
from stackspark.ensemble import meta_table
from stackspark.ensemble.base_training import too_few_rows
from stackspark.ensemble.decision import Label
from stackspark.ensemble.few_labels import FewLabels
from stackspark.ensemble.selection import META_FOLDS
from stackspark.ensemble.self_training import LEAST_UNLABELLED
from stackspark.learners.scores import log_of
from stackspark.progress import log
from stackspark.serving.predictor import Predictor
from stackspark.settings import Settings, load_settings
from stackspark.settings.schema import MEGABYTE
from stackspark.spark.dataset.rows import Dataset
from stackspark.spark.placements.base import Placement
from stackspark.spark.training.fit import TrainingRecord
from stackspark.spark.training.samples import Labelled, collect_labelled
from stackspark.spark.training.vocabulary import make_tokeniser
from stackspark.text.vectoriser import Vectoriser, chunks, counted_terms, fingerprints

MOST_LABELS = 3_000  # With more, unlabelled rows add little, and the whole stack has enough to learn from.

_PLACEMENT = Placement("driver", "the labels are few")
_MENTION_REVIEWS = 10_000
_LEAST_MENTION_REVIEWS = 3_000  # With fewer, a starting model is the better judge of mentions.


def may_self_train(rows: Dataset, settings: Settings, preset: str) -> bool:
    """Whether unlabelled rows could help, and the user has asked for no particular learners or placement."""
    usual = load_settings(preset)
    return (
        rows.total <= MOST_LABELS
        and rows.size <= settings.task_budget_mb * MEGABYTE
        and min(rows.left_out, settings.few_labels.unlabelled_rows) >= max(LEAST_UNLABELLED, rows.total)
        and preset in ("default", "fast")
        and (settings.learners, settings.meta, settings.placement) == (usual.learners, usual.meta, "auto")
    )


def self_trained_if_better(
    plain: Predictor,
    plain_record: TrainingRecord,
    rows: Dataset,
    unlabelled: Sequence[str],
    settings: Settings,
) -> tuple[Predictor, TrainingRecord]:
    """Return a self-trained model if it validates better than `plain`, which had only the labels."""
    labelled = collect_labelled(rows)
    predictor, record = fit_few_labels(labelled, list(rows.counts), unlabelled, settings)
    has_learnt = record.summary["few_labels"]["unlabelled_rows"]
    if has_learnt and validation_loss(record) < validation_loss(plain_record):
        return with_mentions(predictor, labelled, unlabelled), record
    log.info("The unlabelled reviews did not help on the validation rows, so the model is the plain stack")
    return plain, plain_record


def fit_few_labels(
    labelled: Labelled,
    labels: Sequence[Label],
    unlabelled: Sequence[str],
    settings: Settings,
    start: Predictor | None = None,
) -> tuple[Predictor, TrainingRecord]:
    """Learn from the reviews, and from `start`, whose classes are in the order of `labels`."""
    if len(np.unique(labelled.groups)) < META_FOLDS:
        raise too_few_rows()
    known = np.unique(fingerprints(labelled.texts))
    # A copy of a labelled review would teach the SVM that validates it.
    unlabelled = without_copies(unlabelled, known)
    unlabelled = unlabelled if len(unlabelled) >= LEAST_UNLABELLED else []
    texts = [*labelled.texts, *unlabelled]
    vectoriser = word_vectoriser(texts, settings)
    stack, rows, held_out, figures = FewLabels(
        [vectoriser.views(labelled.texts[chunk]) for chunk in chunks(labelled.texts)],
        labelled.y,
        labelled.groups,
        labels,
        [vectoriser.views(unlabelled[chunk]).counts["words"] for chunk in chunks(unlabelled) if unlabelled],
        log_of(start.predict_proba(texts)) if start else None,
        settings,
    ).fit()
    summary = {
        "labels": list(labels),
        "class_counts": np.bincount(labelled.y, minlength=len(labels)).tolist(),
        "rows": len(labelled.y),
        "rows_left_out": 0,
        "few_labels": {"unlabelled_rows": len(unlabelled)},
        "placement": asdict(_PLACEMENT),
        "seed": settings.seed,
        **figures,
    }
    table = meta_table.to_table(rows, labelled.keys, labels, held_out, with_classes=False)
    return Predictor(vectoriser, stack, start=start), TrainingRecord(summary, lambda: table, known)


def without_copies(texts: Sequence[str], known: NDArray[np.int64]) -> list[str]:
    """The texts whose fingerprints are not among those."""
    return list(compress(texts, ~np.isin(fingerprints(texts), known)))


def word_vectoriser(texts: Sequence[str], settings: Settings) -> Vectoriser:
    """Count the word n-grams of `texts`. Among many texts a rare term is noise, but among few it is not."""
    tokeniser, terms = make_tokeniser(settings.text), settings.text.words
    least = 1 if len(texts) < LEAST_UNLABELLED else max(terms.min_reviews, 2 + (len(texts) > 10_000))
    frequencies = tokeniser.document_frequencies(texts, ["words"])["words"]
    terms = terms.model_copy(update={"min_reviews": least})
    return Vectoriser(tokeniser, {"words": counted_terms(frequencies, terms, len(texts), "words")})


def with_mentions(
    predictor: Predictor, labelled: Labelled, unlabelled: Sequence[str], inherited: MentionModel | None = None
) -> Predictor:
    """Add a model of mentions, which also learns from the predictor's answers for the unlabelled reviews."""
    if inherited and len(labelled.y) + len(unlabelled) < _LEAST_MENTION_REVIEWS:
        return replace(predictor, mention_model=inherited)
    answered = unlabelled[:_MENTION_REVIEWS]
    y = np.append(labelled.y, predictor.stack.decision.best(predictor.predict_proba(answered)))
    if len(np.unique(y)) < len(predictor.labels):
        return replace(predictor, mention_model=inherited)
    mention_model = fit_mention_model([*labelled.texts, *answered], y, len(predictor.labels))
    return replace(predictor, mention_model=mention_model)


def validation_loss(record: TrainingRecord) -> float:
    """The mean log loss on the validation rows. It tells two models apart on fewer rows than accuracy."""
    rows, probabilities = meta_table.from_table(record.meta_table(), record.summary["labels"])
    return -float(log_of(probabilities)[np.arange(len(rows.y)), rows.y].mean())
