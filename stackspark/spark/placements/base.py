"""The base learners' evidence on rows that they never saw, on its way from the workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stackspark.ensemble.base_level import FeaturePipeline, NamedScores, join_rows
from stackspark.ensemble.base_training import Batch, PipelinePlan
from stackspark.ensemble.meta_features import OUTSIDE_PREFIX, meta_features
from stackspark.ensemble.selection import PARTS, MetaRows
from stackspark.errors import InputError
from stackspark.settings import Settings
from stackspark.spark.dataset.folds import Folds
from stackspark.spark.dataset.rows import Dataset
from stackspark.spark.dataset.sources import Source
from stackspark.spark.runtime.checkpoints import Checkpoints
from stackspark.stored import stored

ROW_ORDER = [("draw", "ascending"), ("y", "ascending"), ("group", "ascending"), ("key", "ascending")]


@stored("out_of_fold_scores")
@dataclass(frozen=True)
class OutOfFoldScores:
    identity: dict[str, Any]  # the columns of ROW_ORDER
    evidence: NamedScores

    @classmethod
    def of(cls, table: pa.Table, evidence: Sequence[NamedScores]) -> "OutOfFoldScores":
        identity = {name: table[name].to_numpy() for name, _ in ROW_ORDER}
        if identity["key"].dtype == object:  # the user's own keys are strings, which no array can store
            identity["key"] = identity["key"].tolist()
        outside = [name for name in table.column_names if name.startswith(OUTSIDE_PREFIX)]
        return cls(
            identity, join_rows(evidence) | {name: table[name].to_numpy()[:, None] for name in outside}
        )


def labelled_batches(source: Source, table: pa.Table, views: Sequence[str]) -> Iterator[Batch]:
    y = table["y"].to_numpy().copy()
    return (Batch(batch_views, y[chunk]) for chunk, batch_views in source.views(table, views) if len(y))


def assemble(
    pipelines: Sequence[Sequence[OutOfFoldScores]],
    learners: Sequence[str],
    classes: int,
    most_rows: int | None,
) -> tuple[MetaRows, pa.Table]:
    """The meta rows in one fixed order, with the branches side by side; and their columns of ROW_ORDER."""
    evidence: NamedScores = {}
    for pieces in pipelines:
        if not pieces:
            raise too_few_rows()
        table = pa.concat_tables([pa.table(piece.identity) for piece in pieces], promote_options="permissive")
        order = pc.sort_indices(table, ROW_ORDER).to_numpy()[:most_rows]
        evidence |= {name: it[order] for name, it in join_rows([piece.evidence for piece in pieces]).items()}
    table = table.take(order)
    groups = table["group"].to_numpy()
    if len(np.unique(groups)) < PARTS:
        raise too_few_rows()
    outside = {name: scores for name, scores in evidence.items() if name.startswith(OUTSIDE_PREFIX)}
    features = meta_features(evidence, learners) | outside
    return MetaRows(features, table["y"].to_numpy().copy(), groups, classes), table


def too_few_rows() -> InputError:
    return InputError(
        "there are too few distinct reviews, or groups of them, to hold any out for the meta level; "
        "add reviews, or use placement=tasks with meta.rows=folds"
    )


@dataclass(frozen=True)
class BaseRun:
    rows: Dataset
    source: Source
    plans: Sequence[PipelinePlan]
    splits: Folds
    settings: Settings
    checkpoints: Checkpoints


class BaseResult(NamedTuple):
    pipelines: list[FeaturePipeline]
    held_out: list[
        list[OutOfFoldScores]
    ]  # each inner list covers all the meta rows, for some of the branches
