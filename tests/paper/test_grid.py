import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

from stackspark.errors import InputError
from stackspark.evaluation.paper.grid import (
    DataSet,
    Run,
    balanced_sample,
    candidates,
    check_size,
    partition_keys,
)

RUNS = {seed: Run("shop", 100, seed) for seed in (0, 1)}


@pytest.fixture(scope="module")
def data(spark):
    """4,000 texts, each twice. One in ten is negative."""
    number = F.col("id") % 4_000
    label = F.when(number % 10 == 0, "negative").otherwise("positive").alias("label")
    reviews = spark.range(8_000, numPartitions=2).select(
        F.format_string("review %d", number).alias("text"), label
    )
    return DataSet.of("shop", reviews)


def test_samples_are_balanced_distinct_and_drawn_from_few_more_rows(data):
    drawn = candidates(data, RUNS).toPandas()
    assert drawn.key.value_counts().max() < 300
    first, shuffled, second = (
        balanced_sample(pa.Table.from_pandas(rows[rows.key == key]), RUNS[key], 2)
        for rows, key in ((drawn, 0), (drawn[::-1], 0), (drawn, 1))
    )
    assert np.bincount(first.y).tolist() == [50, 50]
    assert [int(not text.endswith("0")) for text in first.texts] == first.y.tolist()
    assert len(set(first.texts)) == 100
    assert first.texts.tolist() == shuffled.texts.tolist()
    assert len(set(first.texts) & set(second.texts)) < 30


def test_texts_with_two_labels_are_left_out():
    table = pa.table({"id": [1, 1, 2, 3], "y": [0, 1, 0, 1], "text": [b"both", b"both", b"bad", b"good"]})
    assert sorted(balanced_sample(table, Run("shop", 2, 0), 2).texts) == ["bad", "good"]
    with pytest.raises(InputError, match="two labels"):
        balanced_sample(table, Run("shop", 4, 0), 2)


def test_every_run_has_a_partition_of_its_own(spark):
    keys = F.explode(F.array(*map(F.lit, partition_keys(spark, 7))).cast("array<long>"))
    placed = spark.range(1).select(keys.alias("key")).repartition(7, "key").select(F.spark_partition_id())
    assert [row[0] for row in placed.collect()] == list(range(7))


@pytest.mark.parametrize(
    ("size", "remedy"), [(802, "at most 800"), (98, "at least 100"), (-5, "at least 100")]
)
def test_a_size_that_cannot_be_drawn_is_refused_with_one_that_can(data, size, remedy):
    with pytest.raises(InputError, match=remedy):
        check_size(data, size)
