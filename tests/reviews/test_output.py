import csv
import json

import pytest

from stackspark.errors import OutputError
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.output import check_output, score_columns, write_scores
from stackspark.reviews.stream import open_stream

AWKWARD = ' He said "no",\r\nC:\\ '


@pytest.fixture
def scored(spark):
    rows = [(AWKWARD, [1], -0.5), ("=1+1", None, None), (" @x", [], 1.0), ("-1", [], 1.0), (None, [], 1.0)]
    return spark.createDataFrame(rows, "`a.text` string, `=votes` array<int>, score double").coalesce(1)


def test_csv_is_standard_and_holds_no_formula(scored, tmp_path):
    write_scores(scored, str(tmp_path), format="csv", overwrite=False)
    with next(tmp_path.glob("part-*")).open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["a.text", "'=votes", "score"]
    assert rows[0] == [AWKWARD, "[1]", "-0.5"]
    assert [row[0] for row in rows[1:]] == ["'=1+1", "' @x", "-1", ""]


def test_json_lines_keep_null_columns(scored, tmp_path):
    write_scores(scored, str(tmp_path / "out"), format="jsonl", overwrite=False)
    lines = next(tmp_path.glob("out/part-*")).read_text().splitlines()
    assert json.loads(lines[1]) == {"a.text": "=1+1", "=votes": None, "score": None}


def test_a_table_is_written_and_then_protected(spark, scored):
    check_output(spark, "scores", [], format="table", overwrite=False)
    write_scores(scored, "scores", format="table", overwrite=False)
    assert spark.table("scores").collect() == scored.collect()
    with pytest.raises(OutputError, match="--overwrite"):
        check_output(spark, "scores", [], format="table", overwrite=False)
    with pytest.raises(OutputError, match="holds the input"):
        check_output(spark, "default.scores", ["SCORES"], format="table", overwrite=True)
    spark.sql("drop table scores")


def test_earlier_output_is_replaced_only_on_request(spark, scored, tmp_path):
    output = str(tmp_path / "out")
    write_scores(scored, output, format="parquet", overwrite=False)
    with pytest.raises(OutputError, match="add --overwrite"):
        check_output(spark, output, [], format="parquet", overwrite=False)
    check_output(spark, output + "/", [], format="parquet", overwrite=True)
    write_scores(scored.limit(1), output, format="parquet", overwrite=True)
    assert spark.read.parquet(output).collect() == scored.take(1)


@pytest.mark.parametrize("output", ["in", "in/part-0.csv", ".", "in/scores", "link", "in/../in/"])
def test_output_never_touches_an_input(spark, save, tmp_path, output):
    save("in/part-0.csv", "text\nGood\n")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    with pytest.raises(OutputError, match="the input"):
        check_output(spark, f"{tmp_path}/{output}", [f"file://{tmp_path}/in"], format="csv", overwrite=True)


def test_a_folder_of_other_files_is_never_replaced(spark, save, tmp_path):
    save("thesis.tex", "years of work")
    with pytest.raises(OutputError, match=r"thesis\.tex"):
        check_output(spark, str(tmp_path), [], format="csv", overwrite=True)


def test_a_failed_write_leaves_no_output(spark, tmp_path):
    failing = spark.range(0, 4, 1, 4).selectExpr("if(id = 3, raise_error('lost'), id) as id")
    with pytest.raises(Exception, match="lost"):
        write_scores(failing, str(tmp_path / "out"), format="parquet", overwrite=False)
    assert not [*tmp_path.glob("out/part-*"), *tmp_path.glob("out/_SUCCESS")]


def test_a_killed_job_adds_no_rows_to_the_next(scored, save, tmp_path):
    save("_temporary/0/task_202001010000_0001_m_000000/part-0.json", "{}\n")
    write_scores(scored, str(tmp_path), format="jsonl", overwrite=False)
    assert len(list(tmp_path.glob("part-*"))) == 1


def test_added_columns_overwrite_nothing():
    names = score_columns(["Prediction", "prediction_2", "PROBABILITY_1"], [0, 1])
    assert (names.prediction, names.confidence) == ("prediction_3", "confidence")
    assert names.probabilities == ["probability_0", "probability_1_2"]


@pytest.mark.parametrize(
    "kind", ["json", *(pytest.param(k, marks=pytest.mark.slow) for k in ("csv", "parquet"))]
)
def test_a_stream_reads_files_that_arrive_later(spark, tmp_path, kind):
    def arrive(text):
        row = spark.range(0, 1, 1, 1).selectExpr(f"'{text}' as Review", "id")
        row.write.save(str(tmp_path), format=kind, mode="append", header=True)

    arrive("First")
    records, text = open_stream(spark, str(tmp_path), ReadOptions())
    arrive("Second, later")
    writer = records.select(text, "malformed_record").writeStream.format("memory").queryName(f"from_{kind}")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert sorted(spark.table(f"from_{kind}").collect()) == [("First", None), ("Second, later", None)]
