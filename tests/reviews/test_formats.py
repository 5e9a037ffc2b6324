"""The same reviews, saved in every format and in the ways that people save them."""

import bz2
import codecs
import gzip
import json

import pytest

from stackspark.reviews.dump import read_reviews

GOOD, BAD = "Très bon, it’s €5", 'A 10" flop'
RECORDS = [{"text": GOOD, "stars": 5}, {"text": BAD, "stars": 1}]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CSV = f'text,stars\n"{GOOD}",5\n"A 10"" flop",1\n'
TSV = f"text\tstars\n{GOOD}\t5\n{BAD}\t1\n"
SNAP = "".join(f"product/id: B1\nreview/score: {r['stars']}.0\nreview/text: {r['text']}\n\n" for r in RECORDS)

FILES = {
    "python.json": "".join(f"{record | {'verified': True, 'style': None}!a}\n" for record in RECORDS),
    "array.json": json.dumps(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2),
    "object_a_line.json": "[\n" + JSONL.replace("\n", ",\n", 1) + "]\n",
    "concatenated.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"total": 2, "reviews": RECORDS}),
    "windows.json": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "bom.jsonl": codecs.BOM_UTF8 + JSONL.replace("\n", "\r\n \r\n").encode(),
    "powershell.jsonl": JSONL.replace("\n", "\r\n").encode("utf-16"),
    "windows.jsonl": JSONL.encode("cp1252"),
    "numbers_as_text.jsonl": JSONL.replace(": 5}", ': "5"}'),
    "misnamed.csv": JSONL,
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "packed.csv.bz2": bz2.compress(CSV.encode()),
    "bom.csv": codecs.BOM_UTF8 + CSV.replace("text,stars", '"text","stars"').encode(),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "little_endian.csv": CSV.replace("\n", "\r\n").encode("utf-16"),
    "big_endian.csv": codecs.BOM_UTF16_BE + CSV.encode("utf-16-be"),
    "old_mac.csv": CSV.replace("\n", "\r"),
    "mixed_line_ends.csv": CSV.replace("\n", "\r\n", 1),
    "sep_line.csv": f'sep=;\nText;Stars\n{GOOD};5,0\n"A 10"" flop";1,0\n;\n;\n',
    "title.csv": "Reviews,\nExported on,2020-01-02\n\n" + CSV,
    "padded.csv": f'stars, text\n5, "{GOOD}"\n1, "A 10"" flop"\n',
    "trailing_commas.csv": CSV.replace("5\n", "5,,\n"),
    "dropped_cells.csv": CSV.replace("stars", "stars,note"),
    "repeated_header.csv": CSV.replace("5\n", "5\ntext,stars\n"),
    "by_spark.csv": CSV.replace('""', '\\"'),
    "bare_quote.csv": CSV.replace('"A 10"" flop"', BAD),
    "written_stars.csv": CSV.replace(",5\n", ",5.0 out of 5 stars\n").replace(",1\n", ",１\n"),
    "no_header.csv": f'5,"{GOOD}"\n1,"A 10"" flop"\n',
    "by_pandas.tsv": TSV.replace(BAD, '"A 10"" flop"'),
    "unicode_text.txt": TSV.replace("\n", "\r\n").encode("utf-16"),
    "snap.txt": SNAP,
    "snap_windows.txt": SNAP.replace("\n", "\r\n").encode("cp1252"),
    "reviews [1] (copy) é %20.CSV": CSV,
}
QUICK = ("python.json", "array.json", "powershell.jsonl", "windows.csv", "mixed_line_ends.csv", "snap.txt")


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in FILES]
)
def test_each_form_gives_the_same_reviews(dump_of, save, name):
    dump = dump_of(save(name, FILES[name]))
    assert [row[:2] for row in dump.reviews().collect()] == [(GOOD, "positive"), (BAD, "negative")]
    assert dump.accounting().read == 2


def test_fasttext_and_uci_keep_their_own_labels(pairs, save):
    fasttext = save("a.txt", "__label__2 Five Stars: Sturdy\n__label__1 Poor: It broke\n")
    uci = save("b.txt", '"Wow, loved it\t1\nReview\t0\n')
    assert pairs(fasttext) == [("Sturdy", "2"), ("Poor: It broke", "1")]
    assert pairs(uci) == [('"Wow, loved it', "1"), ("Review", "0")]


def test_titles_never_give_the_rating_away(texts, save):
    assert texts(save("a.csv", '2,Review,Fine\n2,"Five Stars",Sturdy\n')) == ["Review: Fine", "Sturdy"]
    titled = save("b.csv", "summary,text\nOne Star,Broke\nToo small,Sent back\n")
    assert texts(titled, text="summary") == ["", "Too small"]


def test_unlabelled_imdb_reviews_are_scored_but_not_trained_on(pairs, texts, save, tmp_path):
    for folder, text in {"pos": "Fine\nfilm", "neg": "Dull", "unsup": "Unknown"}.items():
        save(f"train/{folder}/0_1.txt", text)
    save("train/urls_pos.txt", "not a review")
    assert sorted(pairs(tmp_path)) == [("Dull", "neg"), ("Fine\nfilm", "pos")]
    assert sorted(texts(tmp_path)) == ["Dull", "Fine\nfilm", "Unknown"]


def test_one_review_a_line_can_be_scored(texts, save):
    reviews = ["Good, cheap, light", '"Best" is a stretch', "Review"]
    assert texts(save("a.txt", "\n".join(reviews))) == reviews
    assert texts(save("a.csv", "\n".join(["text", *reviews]))) == reviews


def test_a_table_without_a_header_has_numbered_columns(pairs, save):
    path = save("a.csv", "0,ann,Mon,Slow\n4,bob,Tue,Quick\n")
    assert pairs(path, text="column_4", label="column_1") == [("Slow", "0"), ("Quick", "4")]


def test_parquet_and_tables_keep_the_type_of_their_labels(spark, pairs, tmp_path):
    frame = spark.sql("select * from values ('Good', true, 1), ('Bad', false, 0) as t(Review, liked, Label)")
    frame.write.partitionBy("Label").parquet(str(tmp_path / "p"))
    frame.createOrReplaceTempView("some_reviews")
    assert sorted(read_reviews(spark, tmp_path / "p").select("text", "label").collect()) == [
        ("Bad", 0),
        ("Good", 1),
    ]
    assert {type(label) for _, label in pairs("some_reviews", label="liked")} == {bool}


@pytest.mark.slow
def test_files_with_different_layouts_are_each_read_by_their_own(pairs, texts, save, tmp_path):
    save("in/1.csv", "text,stars\nGood,5\n")
    save("in/2.csv", "stars,text\n1,Bad\n")
    save("in/more/3.json", '{"reviewText": "Fine", "overall": 4.0, "stars_given": [4]}\n')
    save("in/README.md", "# Reviews")
    save("in/empty.csv", "")
    expected = [("Bad", "negative"), ("Fine", "positive"), ("Good", "positive")]
    assert sorted(pairs(tmp_path / "in", tmp_path / "in/1.csv")) == expected
    assert sorted(texts(f"file://{tmp_path}/in/*.csv", tmp_path / "in/more")) == ["Bad", "Fine", "Good"]


def test_partition_folders_are_columns(pairs, save, tmp_path):
    save("in/label=very good%2F+/part-0.json", '{"text": "Good"}\n')
    save("in/label=bad/part-0.json", '{"text": "Bad"}\n')
    assert sorted(pairs(tmp_path / "in")) == [("Bad", "bad"), ("Good", "very good/+")]


def test_scoring_keeps_json_keys_and_values_that_first_appear_late(dump_of, save):
    early = '{"text": "Good", "id": 1, "votes": [1], "a.b`${env:HOME}": {"x": 1}}\n' * 1500
    path = save("a.jsonl", early + '{"text": "Bad", "id": "x7", "votes": [0.5], "late": true, "ID": 2}\n')
    rows = dump_of(path, labelled=False).records.collect()
    assert rows[0].asDict(recursive=True) == {
        **{"text": "Good", "id": "1", "votes": [1.0], "a.b`${env:HOME}": {"x": 1}, "late": None, "ID_2": None}
    }
    assert tuple(rows[-1]) == ("Bad", "x7", [0.5], None, True, 2)


def test_training_rows_carry_the_other_columns(dump_of, save):
    path = save("a.csv", "a.b`c,Text,the.review,stars,Label\nB1,x,Good,5,y\n")
    (row,) = dump_of(path, text="the.review", label="stars").reviews().collect()
    assert row.asDict() == {
        **{"text": "Good", "label": "positive", "a.b`c": "B1", "Text_2": "x", "stars": "5", "Label_2": "y"}
    }


@pytest.mark.parametrize(
    ("name", "template"),
    [("a.jsonl", b'{"text": "%s"}\n'), ("a.csv", b"1,%s\n"), ("a.tsv", b"%s\t1\n")],
    ids=["jsonl", "csv", "tsv"],
)
def test_a_stray_byte_costs_one_character(texts, save, name, template):
    path = save(name, template % "café".encode() + template % b"bad \x92 byte")
    assert texts(path) == ["café", "bad \ufffd byte"]


def test_json_files_joined_without_a_line_break_lose_no_record(texts, save):
    lines = '{"text": "a }{ b"}\n{"text": "c"}{"text": "d"} {"text": "e} {\\""}\n{"text": "f"},\n'
    assert texts(save("a.jsonl", lines)) == ["a }{ b", "c", "d", 'e} {"', "f"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.tsv"])
def test_a_huge_review_is_read_whole(dump_of, save, name):
    huge = 'so "good" é ' * 2_500_000
    records = [{"text": huge, "stars": 5}, {"text": "Bad", "stars": 1}]
    content = {
        "a.jsonl": "\n".join(map(json.dumps, records)),
        "a.json": json.dumps(records),
        "a.csv": 'text,stars\n"' + huge.replace('"', '""') + '",5\nBad,1\n',
        "a.tsv": f"text\tstars\n{huge}\t5\nBad\t1\n",
    }[name]
    with dump_of(save(name, content)) as dump:
        assert sorted(dump.reviews().selectExpr("length(text)").collect()) == [(3,), (len(huge),)]


@pytest.mark.slow
def test_a_large_gzip_file_is_decompressed_once_and_spread(spark, dump_of, save):
    lines = "".join(f'{{"text": "review {n}", "stars": 5}}\n' for n in range(200_000))
    path = save("a.jsonl.gz", gzip.compress(lines.encode(), compresslevel=0))
    with dump_of(path) as dump:
        assert dump.accounting().kept == 200_000
        path.write_bytes(b"gone")
        tasks = dump.reviews().selectExpr("spark_partition_id() as task").groupBy("task").count().collect()
    assert len(tasks) > 2
    assert sum(count for _, count in tasks) == 200_000


@pytest.mark.slow
def test_many_shards_are_all_read(dump_of, save, tmp_path):
    for number in range(45):
        save(f"in/part-{number}.csv", f"text,stars\nReview {number},5\n")
    assert dump_of(tmp_path / "in").accounting().kept == 45
