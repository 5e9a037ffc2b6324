import json

import pytest
from rich.console import Console

from stackspark import read_reviews
from stackspark.cli.accounting import print_accounting
from stackspark.errors import InputError, OutputError
from stackspark.reviews import one_pass
from stackspark.reviews.texts import shared_texts

GOOD_LINE = '{"text": "Good", "stars": 5}\n'


def test_the_detailed_account_is_counted_and_printed(dump_of, save):
    path = save("a.csv", "[b]id,text,stars\n1,Good,5\n2,Good ,1\n3,Good,4\n4,Not so good,2\n5,Hm,3\n")
    accounting = dump_of(path).accounting(detailed=True)
    found = json.loads(json.dumps(accounting.to_dict()))
    assert (found["duplicates"], found["conflicting_labels"]) == (2, 1)
    assert found["text_lengths"] == {"min": 4, "median": 4, "mean": 6, "p95": 10, "max": 11}
    console = Console(record=True, width=100)
    print_accounting(console, accounting)
    printed = console.export_text()
    for words in ("[b]id, text, stars", "3 -> left out", "1 three stars", "negative 2 (50.0%)", "2 rows"):
        assert words in printed


def test_malformed_records_are_saved_even_when_they_fail_the_job(dump_of, save, tmp_path):
    path, side = save("a.jsonl", GOOD_LINE + '{"text": "cut\n[1]\n'), tmp_path / "side"
    with pytest.raises(InputError, match="2 of 3 records are malformed"):
        dump_of(path, malformed_output=str(side)).accounting()
    saved = [json.loads(line) for part in side.glob("part-*") for line in part.read_text().splitlines()]
    assert [each["record"] for each in saved] == ['{"text": "cut', "[1]"]
    assert saved[0]["file"].endswith("a.jsonl")
    assert dump_of(path, malformed_output=str(side), max_malformed=0.7).accounting().kept == 1


def test_the_side_output_replaces_nothing_else(dump_of, save, tmp_path):
    save("scores/part-0.json", GOOD_LINE)
    with pytest.raises(OutputError, match="holds other files"):
        dump_of(save("a.jsonl", GOOD_LINE + "cut\n"), malformed_output=str(tmp_path / "scores")).accounting()


def test_a_quote_left_open_deep_in_a_csv_is_counted(dump_of, save):
    rows = '"Good, cheap",5\n' * 1100 + '"Best ever,5\n"Fine",4\n"Bad",1\n'
    accounting = dump_of(save("a.csv", "text,stars\n" + rows)).accounting()
    assert (accounting.left_out["malformed"], accounting.labels["negative"]) == (1, 1)


def test_scoring_ignores_the_label_column(dump_of, save):
    path = save("a.csv", "text,label,sentiment\nGood,97,x\n,1,y\nBad\n")
    accounting = dump_of(path, labelled=False).accounting()
    assert (accounting.read, accounting.kept, accounting.left_out["no_text"]) == (3, 2, 1)


def test_shared_texts_counts_test_rows(spark):
    train = spark.sql("select explode(array('a', 'a', 'b')) as text")
    test = spark.sql("select explode(array('a', 'a ', 'c')) as text")
    assert shared_texts(train, test) == 2


class TestOnePass:
    def test_it_gives_the_rows_that_counting_first_gives(self, dump_of, save):
        odd = '{"text": "café", "label": "POS", "n": 1}\n{"text": " ", "label": "neg"}\n{"text": "cut\n'
        dump = dump_of(save("a.jsonl", odd.encode() + b'{"text": "\xff", "label": "pos"}\n'), max_malformed=1)
        rows = dump.reviews_in_one_pass().collect()
        assert rows == dump.reviews().collect() == [("café", "positive", 1), ("\ufffd", "positive", None)]

    @pytest.mark.parametrize(("last", "rows"), [(GOOD_LINE, 1102), ("", 1101)])
    def test_files_joined_without_a_line_break_lose_no_record(self, spark, save, monkeypatch, last, rows):
        monkeypatch.setattr(one_pass, "ONE_PASS_FROM_BYTES", 0)
        path = save("a.jsonl", GOOD_LINE * 1100 + GOOD_LINE.strip().replace("Good", "Good }{ yes") + last)
        assert read_reviews(spark, path).count() == rows

    def test_it_reads_ratings_of_any_type(self, dump_of, save):
        odd = "".join(GOOD_LINE.replace("5", stars) for stars in ('"1 star"', "4.5", "null", "NaN", "3"))
        dump = dump_of(save("a.jsonl", GOOD_LINE * 1100 + odd))
        rows = dump.reviews_in_one_pass().collect()
        assert rows == dump.reviews().collect()
        assert [row.label for row in rows[1099:]] == ["positive", "negative", "positive"]

    def test_it_tolerates_scattered_faults(self, dump_of, save):
        path = save("a.jsonl", (GOOD_LINE * 9 + "cut\n") * 1200)
        assert dump_of(path, max_malformed=0.2).reviews_in_one_pass().count() == 10_800

    @pytest.mark.parametrize(
        ("line", "message"), [("cut\n", "malformed"), (GOOD_LINE.replace("5", "9"), "cut_points")]
    )
    def test_it_fails_the_job_on_many_faults(self, dump_of, save, line, message):
        reviews = dump_of(save("a.jsonl", GOOD_LINE * 1100 + line * 1100)).reviews_in_one_pass()
        with pytest.raises(Exception, match=message):
            reviews.count()
