import json

import pytest
from rich.console import Console

from stackspark.cli.accounting import print_accounting
from stackspark.errors import InputError, OutputError
from stackspark.evaluation.measure import shared_texts
from stackspark.reviews.dump import open_dump
from stackspark.reviews.options import ReadOptions

GOOD_LINE = '{"text": "Good", "stars": 5}\n'


def test_lengths_are_in_characters_also_past_what_the_tokeniser_reads(dump_of, save):
    path = save(
        "a.jsonl", "".join(f'{{"text": " {"好" * n} ", "stars": {s}}}\n' for n, s in [(3, 5), (1_400_000, 1)])
    )
    lengths = dump_of(path).accounting(detailed=True).text_lengths
    assert (lengths["min"], lengths["max"]) == (3, 1_400_000)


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
    test = spark.sql("select explode(array('a', 'A!', 'c')) as text")
    assert shared_texts(train, test) == 2


def test_a_cached_dump_is_read_once(spark, save):
    path = save("a.csv", "id,text,stars\n1,Good!,5\n2,good,1\n3,Hm,3\n")
    with open_dump(spark, [str(path)], ReadOptions(), cache=True) as dump:
        assert dump.accounting().kept == 2
        path.write_text("gone")
        assert dump.accounting(detailed=True).conflicting_labels == 1
        first, second = dump.reviews().collect()
    assert first[:4] == ("Good!", "positive", "1", "5")
    assert first[4] == second[4]


def test_records_are_counted_by_the_job_that_reads_them(dump_of, save):
    path = save("a.jsonl", GOOD_LINE + '{"text": " "}\ncut\n')
    lenient, strict = (dump_of(path, labelled=False, max_malformed=share) for share in (0.5, 0.1))
    for dump in (lenient, strict):
        dump.counted_records().write.format("noop").mode("overwrite").save()
    path.write_text("gone")
    accounting = lenient.accounting()
    assert (accounting.read, accounting.kept, accounting.left_out["malformed"]) == (3, 1, 1)
    with pytest.raises(InputError, match=r"1 of 3 records are malformed.*'cut'"):
        strict.accounting()


def test_rows_without_a_label_are_offered_apart(dump_of, save):
    rated = save("rated.csv", "text,stars\nGood,5\nHm,3\nOdd,9\nEmpty,\nDash, N/A\n,\n")
    bare = save("bare.jsonl", '{"review": "Bare"}\n{"review": " "}\n')
    dump = dump_of(bare, rated)
    assert (dump.accounting().label_column, dump.accounting().labels) == ("stars", {"positive": 1})
    assert sorted(text for (text,) in dump.unlabelled().collect()) == ["Bare", "Dash", "Empty"]
    assert dump.accounting().left_out["no_label"] == 3
    with pytest.raises(InputError, match=r"no label column.*`teacher='default'`"):
        dump_of(bare)
