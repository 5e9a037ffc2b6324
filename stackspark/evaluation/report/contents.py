"""Gather what the report says, and fill its template."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from stackspark.ensemble.meta_table import from_table
from stackspark.evaluation.measure import Totals, figures
from stackspark.evaluation.page import render
from stackspark.evaluation.report import comparisons
from stackspark.evaluation.report.charts import draw_panels
from stackspark.evaluation.report.counts import Mistake
from stackspark.evaluation.report.phrases import LEAST_REVIEWS, average_outside, strongest_phrases
from stackspark.evaluation.report.routing import routing_curve
from stackspark.metrics import METRICS
from stackspark.serving.predictor import Predictor
from stackspark.spark.stages.sentiment_stack import SentimentStackModel

_MISLEADING_PHRASES = 4


class Entry(NamedTuple):
    """A row of the leaderboard."""

    name: str
    metrics: dict[str, float | None]
    accuracy: float
    interval: tuple[float, float]


def render_report(
    model: SentimentStackModel, totals: Totals, accounts: dict[str, dict[str, Any]], is_test: bool
) -> str:
    """`totals` are from `measure` if `is_test`, else `validation_totals`. `accounts` are by role."""
    stack, summary, outcomes = model.stack, model.summary, totals["stack"]
    learners, rows = list(stack.learners), outcomes.rows
    board, prefix = (figures(totals, stack), "") if is_test else (summary, "validation_")

    def ranked(entries: dict[str, Any]) -> list[Entry]:
        found = [_entry(name, it, prefix, rows) for name, it in entries.items()]
        return sorted(found, key=lambda it: -it.accuracy)

    base, majority = ranked(board["learners"]), int(outcomes.confusion.sum(axis=1).argmax())
    sample = [text for _, text in totals["sample"].items]
    mistakes = totals["mistakes"].items
    routing = None
    if "routing" in totals:
        accuracy = board["stack"][f"{prefix}accuracy"]
        routing = routing_curve(totals["routing"], rows, accuracy, summary["deep"]["seconds_a_review"])
    return render(
        "report.html",
        made=datetime.now(UTC),
        summary=summary,
        accounts=accounts,
        is_test=is_test,
        rows=rows,
        labels=model.labels,
        learners=learners,
        decision=stack.decision,
        totals=totals,
        routing=routing,
        stack=_entry("stack", board["stack"], prefix, rows),
        base=base,
        meta=ranked(board["meta_learners"]),
        against_best=comparisons.against_learner(totals["both_right"], learners.index(base[0].name), rows),
        majority=model.labels[majority],
        against_majority=comparisons.against_class(outcomes.confusion, majority),
        by_class=outcomes.by_class(),
        confusion=outcomes.confusion.tolist(),
        panels=draw_panels(model.labels, outcomes, totals["calibration"]),
        contributions=comparisons.contributions(
            from_table(model.record.meta_table(), model.labels)[0], learners
        ),
        phrases=strongest_phrases(model.fitted, sample),
        sample_size=len(sample),
        least_reviews=LEAST_REVIEWS,
        mistakes=mistakes,
        # The final model has learnt from the validation rows, so it cannot say why they were misjudged.
        misleading=_misleading(model.fitted, mistakes) if is_test else [[]] * len(mistakes),
    )


def _entry(name: str, figures: dict[str, Any], prefix: str, rows: int) -> Entry:
    metrics = {metric: figures[prefix + metric] for metric in METRICS}
    return Entry(name, metrics, metrics["accuracy"], comparisons.interval(metrics["accuracy"], rows))


def _misleading(predictor: Predictor, mistakes: Sequence[Mistake]) -> list[list[str]]:
    unknown = average_outside(predictor, len(mistakes))
    found = []
    for mistake, why in zip(mistakes, predictor.explain([it.text for it in mistakes], unknown), strict=True):
        phrases = why.phrases if why and why.label == predictor.labels[mistake.predicted] else []
        found.append([*dict.fromkeys(it.text for it in phrases if it.weight > 0)][:_MISLEADING_PHRASES])
    return found
