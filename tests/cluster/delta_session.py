"""The part of test_delta.py that shares one session, since a session with Delta is slow to start."""

import sys
from pathlib import Path

import pytest
from pyspark.sql import functions as F

from stackspark.cli.app import app
from stackspark.cli.local_settings import Needs
from stackspark.cli.session import spark_session
from stackspark.errors import InputError, OutputError
from stackspark.reviews.output import write_scores


def run(command, source, *options):
    app([command, source, "--model", "model", *options], standalone_mode=False)


def check(spark, dump):
    # A deletion vector hides rows that are still in the Parquet files.
    reviews = spark.read.parquet(dump).coalesce(1)
    reviews = reviews.selectExpr("text AS `Review Text`", "label", "monotonically_increasing_id() AS id")
    features = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name"}
    reviews.write.options(**features).save("reviews", "delta")
    spark.sql("CREATE DATABASE shop")
    spark.sql(f"CREATE TABLE shop.reviews USING delta LOCATION '{Path('reviews').resolve()}'")
    run("train", "shop.reviews", "--preset", "fast")

    by_name = ["--output", "shop.scores", "--output-format", "delta-table"]
    by_folder = ["--output", "scores", "--output-format", "delta"]
    run("score", "reviews", *by_name)
    run("score", "shop.reviews", *by_folder)
    spark.sql("DELETE FROM shop.reviews WHERE id >= 1000")
    assert list(Path("reviews").rglob("deletion_vector*"))
    for output in (by_name, by_folder):
        with pytest.raises(OutputError, match="add --overwrite"):
            run("score", "reviews", *output)
    run("score", "reviews", *by_folder, "--overwrite")
    run("score", "reviews", "--output", "shop.scores", "--output-format", "table", "--overwrite")

    for table in ("shop.scores", f"delta.`{Path('scores').resolve()}`"):
        scored = spark.sql(f"SELECT * FROM {table}").toPandas()
        assert sorted(scored.id) == list(range(1_000)) and (scored.prediction == scored.label).mean() > 0.8
        assert len(spark.sql(f"SELECT id FROM {table} VERSION AS OF 0").collect()) == 1_500
    assert {row.tableName for row in spark.sql("SHOW TABLES IN shop").collect()} == {"reviews", "scores"}

    # The rows are computed once, though they are checked before they are committed.
    calls = spark.sparkContext.accumulator(0)
    counting = F.udf(lambda _: calls.add(1) or "good")
    answers = spark.range(5).select(
        F.monotonically_increasing_id().alias("id"), counting("id").alias("answer")
    )
    write_scores(answers, "counted", format="delta", overwrite=False)
    assert calls.value == 5

    with pytest.raises(OutputError, match="only a table of scores"):
        run("score", dump, "--output", "reviews", "--output-format", "delta", "--overwrite")
    with pytest.raises(OutputError, match="other files"):
        run("score", dump, "--output", "scores", "--overwrite")
    with pytest.raises(InputError, match="cannot follow"):
        run("score", "reviews", "--output", "followed", "--stream", "--once")


if __name__ == "__main__":
    with spark_session(Needs([sys.argv[1]], "scoring", output_format="delta-table")) as session:
        check(session, sys.argv[1])
