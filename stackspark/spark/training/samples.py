"""Bring a bounded number of reviews to the driver, for the methods that run in one process."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.ensemble.selection import ALL_FOLDS, META_FOLDS
from stackspark.errors import InputError
from stackspark.learners.scores import Classes
from stackspark.settings import Settings
from stackspark.settings.schema import MEGABYTE
from stackspark.spark.dataset.folds import Folds, with_folds
from stackspark.spark.dataset.rows import HASH_RANGE, ROW_ORDER, Dataset
from stackspark.spark.dataset.sources import REVIEW
from stackspark.spark.runtime.columns import column, find_field, text_bytes
from stackspark.text.vectoriser import decode_reviews, fingerprints, is_blank

_MARGIN = 1.2  # A sample is drawn this much larger, since chance and copies take some of it.


class Sample(NamedTuple):
    """Distinct reviews, in a random order."""

    texts: list[str]
    keys: list[int]  # the `xxhash64` of each text


class Labelled(NamedTuple):
    """Labelled reviews. Those with the same value in `groups` stay in one fold."""

    texts: Sequence[str]
    y: Classes
    groups: NDArray[np.int64]
    keys: pa.Array


def text_column(frame: DataFrame, name: str, purpose: str) -> Column:
    """Return the column `name`, which must hold text and not tokens."""
    field = find_field(frame, name, "textCol")
    if not isinstance(field.dataType, StringType):
        raise InputError(f"{purpose} needs text, but {name!r} holds {field.dataType.simpleString()}")
    return column(field.name)


def sample_reviews(frame: DataFrame, text: Column, most: int, settings: Settings) -> Sample:
    """Draw at most that many reviews, within `task_budget_mb`. The order of the rows does not matter."""
    draw = F.pmod(F.xxhash64(F.lit(f"sample {settings.seed}"), text), F.lit(HASH_RANGE))
    reviews = frame.where(F.octet_length(text) > 0).select(
        draw.alias("draw"), F.xxhash64(text).alias("key"), text_bytes(text).alias(REVIEW)
    )
    rows, size = reviews.agg(F.count("*"), F.sum(F.octet_length(REVIEW))).collect()[0]
    if not rows:
        return Sample([], [])
    share = min(1, _MARGIN * most / rows, settings.task_budget_mb * MEGABYTE / size)
    drawn = sorted(reviews.where(F.col("draw") < int(share * HASH_RANGE)).distinct().collect())
    texts = decode_reviews(bytes(row[REVIEW]) for row in drawn)
    firsts = np.sort(np.unique(fingerprints(texts), return_index=True)[1])
    kept = firsts[~is_blank(texts)[firsts]][:most]
    return Sample([texts[row] for row in kept], [drawn[row].key for row in kept])


def sample_unlabelled(
    frame: DataFrame, text: Column, label: Column, rows: Dataset, settings: Settings
) -> list[str]:
    """Draw from the reviews of `frame` that are not among `rows` because they have no label."""
    if not rows.left_out:
        return []
    unlabelled = frame.where(label.isNull())
    return sample_reviews(unlabelled, text, settings.few_labels.unlabelled_rows, settings).texts


def collect_labelled(rows: Dataset) -> Labelled:
    """Collect all the rows, which must be few. Their groups follow `groupCol` or `timeCol`, if given."""
    with with_folds(rows, Folds(list(ALL_FOLDS), 1 / META_FOLDS, refit=True)) as folded:
        group = "text_fold" if "time" in rows.frame.columns else "group"
        found = folded.frame.orderBy(*ROW_ORDER).select(REVIEW, "y", group, "key").collect()
    reviews, y, groups, keys = zip(*found, strict=True)
    return Labelled(decode_reviews(map(bytes, reviews)), np.array(y), np.array(groups), pa.array(keys))
