"""Train the model of mentions on a bounded sample of the rows, while the stack is trained."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np
from pyspark.sql import functions as F

from stackspark.aspects.model import MentionModel
from stackspark.aspects.training import fit_mention_model
from stackspark.settings.schema import MEGABYTE
from stackspark.spark.dataset.rows import HASH_RANGE, Dataset, by_class
from stackspark.spark.dataset.sources import REVIEW
from stackspark.spark.runtime.tasks import driver_threads
from stackspark.spark.runtime.udfs import collect_arrow
from stackspark.text.vectoriser import decode_reviews

_SAMPLE_BYTES, _SAMPLE_REVIEWS = 12 * MEGABYTE, 30_000
_MOST_REVIEW_BYTES = 4_000
_MANY_CLASSES = 10  # with more, the sample shrinks, since memory grows with sentences x classes


@contextmanager
def training_mentions(rows: Dataset) -> Iterator[Future[MentionModel | None]]:
    """Train in a thread of the driver while the block runs. The result is None if the rows are tokens."""
    with driver_threads(rows.frame.sparkSession, 1) as thread:
        yield thread.submit(fit_on_sample, rows)


def fit_on_sample(rows: Dataset) -> MentionModel | None:
    """Fit on about as many reviews of each class. The order of the rows does not affect which are taken."""
    if (REVIEW, "binary") not in rows.frame.dtypes:
        return None
    classes, review_bytes = len(rows.counts), min(rows.size / rows.total, _MOST_REVIEW_BYTES)
    reviews = min(_SAMPLE_BYTES / review_bytes, _SAMPLE_REVIEWS) * min(_MANY_CLASSES / classes, 1)
    shares = np.minimum(reviews / classes / rows.class_counts, 1)
    sample = rows.frame.where(F.col("draw") < by_class((shares * HASH_RANGE).astype(np.int64)))
    # Every copy of a text has the same draw, so copies could make a sample of any size.
    distinct = sample.select("draw", "y", F.substring(REVIEW, 1, _MOST_REVIEW_BYTES).alias(REVIEW)).distinct()
    chosen = collect_arrow(distinct).sort_by([(name, "ascending") for name in distinct.columns])
    return fit_mention_model(decode_reviews(chosen[REVIEW]), np.array(chosen["y"], np.int64), classes)
