"""Kinds of file that were once misread or refused. The model-written files in reported/ show one of each."""

import doctest
import gzip
import io
import json
import os
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stackspark.cli.options import with_flags
from stackspark.errors import InputError
from stackspark.reviews import dump as dump_module
from stackspark.reviews import files
from stackspark.reviews.dump import read_reviews
from stackspark.reviews.formats.delimited import unclosed_cell
from stackspark.reviews.head import read_head
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.stream import open_stream
from stackspark.spark.runtime.dates import seconds_column

pytestmark = pytest.mark.slow

REPORTED = Path(__file__).parent / "reported"
EXPECTED = json.loads((REPORTED / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_each_file_is_counted_rightly(dump_of, name):
    expected = dict(EXPECTED[name])
    dump = dump_of(REPORTED / name, **expected.pop("options", {}))
    if "first_text" in expected:
        assert dump.reviews().first().text == expected.pop("first_text")
    found = dump.accounting().to_dict()
    assert {key: found[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "options", "text"),
    [
        ("label_quoted_lines.csv", {}, "ruined my week\nThat is all I have to say"),
        ("label_last.txt", {}, "ruined my week"),
        ("pros_cons.csv", {"text": ["pros", "cons"]}, "a lovely surprise\nThe lamp was a dreary letdown"),
    ],
)
def test_texts_are_whole(texts, name, options, text):
    assert any(found.endswith(text) for found in texts(REPORTED / name, **options)[:2])


def test_each_file_is_scored_by_its_own_text_column(texts):
    assert sorted(texts(REPORTED / "two_text_columns")) == ["A joy to use", "An awful boring waste"]


def test_a_products_fields_stay_on_its_reviews(dump_of):
    records = dump_of(REPORTED / "file_per_product", labelled=False).records
    rows = records.select("ProductInfo.ProductID", seconds_column(records, "Date", "timeCol")).collect()
    assert rows == [("A1", 1319414400)] * 2


def test_a_large_document_keyed_by_id_is_read(dump_of, save):
    reviews = {str(n): {"review": f"Fine {n} " * 200, "score": 5} for n in range(1500)}
    path = save("a.json", json.dumps({"rating": 1, "reviews": reviews}))
    assert dump_of(path).accounting().labels == {"positive": 1500}


def test_every_file_is_read_or_named(dump_of, save, tmp_path):
    save("in/readme_reviews.csv", "text,stars\nGood,5\n")
    for name, content in {
        "LICENSE": "MIT",
        "_old.csv": "x",
        "shops.csv": "id,town\na,b\n",
        "none.csv": "",
    }.items():
        save(f"in/{name}", content)
    accounting = dump_of(tmp_path / "in", REPORTED / "yelp_download.zip").accounting()
    assert accounting.kept == 3
    assert {Path(file).name.removeprefix("yelp_academic_dataset_") for file in accounting.skipped} == {
        *("LICENSE", "_old.csv", "shops.csv", "none.csv", "business.json", "tip.json")
    }


def test_labels_in_a_file_of_their_own_get_a_remedy_that_works(dump_of, save):
    with pytest.raises(InputError, match=r"paste \S+val_text.txt \S+val_labels.txt > reviews.tsv"):
        dump_of(REPORTED / "parallel_files")
    columns = (
        (REPORTED / "parallel_files" / f"val_{name}.txt").read_text().splitlines()
        for name in ("text", "labels")
    )
    pasted = save("reviews.tsv", "\n".join(map("\t".join, zip(*columns, strict=True))))
    assert dump_of(pasted).accounting().labels == {"0": 4, "1": 4}


@pytest.mark.parametrize(
    "ending",
    [
        '1,"It was go',
        '1,"Best\n1,Bad\n1,A 12" stool\n5,Fine\n',
        '1,"Best\n1,Bad\n1,Poor\n1,Size 12"\n5,Fine\n',
    ],
    ids=["cut off", "open quote", "open quote closed by inches"],
)
def test_a_late_fault_in_quoting_is_counted(dump_of, save, ending):
    path = save("a.csv", "stars,text\n" + '5,"Good, ""cheap"""\n' * 1100 + ending)
    assert dump_of(path).accounting().left_out["malformed"] == 1


CUT_OFF = "stars,text\n" + '5,"Good, ""cheap"""\n' * 30_000 + '1,"It was\ngo'


def test_a_cut_off_table_is_counted_inside_a_compressed_file(dump_of, save):
    path = save("a.csv.gz", gzip.compress(CUT_OFF.encode()))
    assert dump_of(path).accounting().left_out["malformed"] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_end_of_a_remote_table_is_found_in_its_last_block(spark, save, encoding):
    path = save("a.csv", CUT_OFF.encode(encoding))
    spark.conf.set("spark.sql.files.maxPartitionBytes", 100_000)
    try:  # A path that does not start with `file:` is left to Spark, as a remote one is.
        assert unclosed_cell(read_head(spark, str(path), None)) == "It was\ngo"
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


def test_one_cut_off_table_among_many_is_counted(dump_of, save):
    whole = 'stars,text\n5,"Good"\n1,"Bad"'
    files = [save(f"many/{number:02}.csv", whole + '\n1,"Cut\n' * (number == 1)) for number in range(60)]
    accounting = dump_of(files[0].parent).accounting()
    assert (accounting.kept, accounting.left_out["malformed"]) == (120, 1)


def test_json_may_list_the_reviews_of_each_product(dump_of, save):
    good, bad = {"text": "Good", "stars": 5}, {"text": "Bad", "stars": 1}
    dump = dump_of(save("a.json", json.dumps({"B1": [good, bad], "B2": [], "B3": [good]})))
    assert [row.key for row in dump.reviews().collect()] == ["B1", "B1", "B3"]
    with pytest.raises(InputError, match="nested values in 'train'"):
        dump_of(save("b.json", json.dumps({"train": [good], "test": [bad]})), text="train")


def test_ratings_out_of_ten_and_file_names_are_seen_for_what_they_are(dump_of, save):
    rows = (f"doc_{n}.txt,It was all as I had expected,Rated {n}/10\n" for n in range(1, 11))
    path = save("a.csv", "text,content,rating\n" + "".join(rows))
    with pytest.raises(InputError, match=r"cut_points=\(4, 7\)"):
        dump_of(path).accounting()
    accounting = dump_of(path, cut_points=(4, 7)).accounting()
    assert (accounting.text_column, accounting.labels) == ("content", {"negative": 4, "positive": 4})
    stray = dump_of(save("b.csv", "text,stars\nGood,4/5\nPoor,4/10\n"))
    assert (stray.reviews().count(), stray.accounting().left_out["rating_out_of_range"]) == (1, 1)


def test_a_cut_record_after_a_whole_one_is_counted(dump_of, save):
    path = save("a.jsonl", '{"text": "a", "stars": 5}\n' * 200 + '{"text": "b", "stars": 5} {"text": "cu')
    assert dump_of(path).accounting().left_out["malformed"] == 1


def test_suggested_cut_points_fit_the_column(dump_of):
    with pytest.raises(InputError) as refusal:
        dump_of(REPORTED / "ten_point_small.json").accounting()
    assert "--cut-points 4,7." in with_flags(str(refusal.value))
    with pytest.raises(InputError, match=r"all negative.*cut_points=\(0, 1\)"):
        dump_of(REPORTED / "zero_one_labels.csv", cut_points="4,7").accounting()


def test_minus_one_beside_other_classes_is_a_class(dump_of, save):
    path = save("a.csv", "text,label\nBad,-1\nHm,0\nGood,1\n")
    assert dump_of(path).accounting().labels == {"-1": 1, "0": 1, "1": 1}


def test_parts_of_a_hugging_face_folder_stay_apart_and_keep_their_names(dump_of, tmp_path):
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["bad", "good"]}}}})}
    for split, labels in {"train": [0, 1, 1], "validation": [0, 1], "test": [-1]}.items():
        table = pa.table({"text": [split] * len(labels), "label": labels}).replace_schema_metadata(metadata)
        pq.write_table(table, tmp_path / f"{split}-00000-of-00001.parquet")
    dump = dump_of(tmp_path, split="train")
    assert dump.accounting().labels == {"bad": 1, "good": 2}
    assert dump.test_part().reviews().collect() == [("validation", "bad"), ("validation", "good")]


def test_tables_and_parquet_files_with_the_same_columns_are_each_read_once(spark, pairs, tmp_path):
    for name in ("pos", "neg"):
        pq.write_table(pa.table({"text": [name]}), tmp_path / f"{name}.parquet")
        spark.sql(f"select '{name}' as text, '{name}' as label").createOrReplaceTempView(f"{name}_reviews")
    expected = [("neg", "neg"), ("pos", "pos")]
    assert sorted(pairs(tmp_path)) == sorted(pairs("pos_reviews", "neg_reviews")) == expected


def test_imdb_is_read_from_its_archive_by_part(spark, dump_of, tmp_path):
    with tarfile.open(tmp_path / "aclImdb_v1.tar.gz", "w:gz") as tar:
        for name in ("train/pos/0_9", "train/neg/0_1", "train/unsup/0_0", "train/urls_pos", "test/pos/7_8"):
            member = tarfile.TarInfo(f"../aclImdb/{name}.txt")
            member.size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
    assert {row.text for row in read_reviews(spark, tar.name).collect()} == {"train/pos/0_9", "train/neg/0_1"}
    assert dump_of(tar.name, split="train").test_part().accounting().labels == {"pos": 1}


def test_a_name_is_a_part_only_beside_its_counterpart():
    assert files.find_splits(["/d/Train to Busan.csv", "/d/Test Pilot.csv", "/d/latest.csv"]) == {}
    paired = ["/test/drugsComTrain_raw.tsv", "/test/drugsComTest_raw.tsv"]
    assert files.find_splits(paired) == dict(zip(paired, ("train", "test"), strict=True))


def test_an_archive_may_not_grow_without_limit(dump_of, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BYTES_ALWAYS_ALLOWED", 1 << 20)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("a.csv", "0" * (4 << 20))
    with pytest.raises(InputError, match="more than 1 MiB"):
        dump_of(tmp_path / "a.zip")


def test_duplicates_can_be_dropped(dump_of, save):
    path = save("a.csv", "text,stars\nGood,5\ngood!,4\nGood,1\nBad,1\n")
    with dump_of(path, drop_duplicates=True) as dump:
        accounting = dump.accounting(detailed=True)
        assert (accounting.kept, accounting.left_out["duplicate"], dump.reviews().count()) == (3, 1, 3)
        assert (accounting.labels, accounting.conflicting_labels) == ({"negative": 2, "positive": 1}, 1)


def test_many_tables_are_each_read_by_their_header(dump_of, save, tmp_path):
    for number in range(60):
        header, row = ("stars,text", "1,Bad\n") if number == 31 else ("text,stars", "Good,5\n")
        save(f"in/Film {number} [a].csv", f"{header}\n{row * 12}")
    save("in/README.md", "# Films")
    assert dump_of(tmp_path / "in").accounting().labels == {"negative": 12, "positive": 59 * 12}
    (tmp_path / "in/Film 31 [a].csv").unlink()
    assert dump_of(tmp_path / "in").accounting().labels == {"positive": 59 * 12}


def test_unlabelled_reviews_can_be_read(spark, save):
    rows = read_reviews(spark, save("a.csv", "id,body\n1,Good\n2,\n"), labelled=False).collect()
    assert [row.asDict() for row in rows] == [{"text": "Good", "id": "1"}, {"text": None, "id": "2"}]


def test_the_docstrings_examples_run(spark, save):
    path = save("reviews.csv", "text,stars\nSturdy,5\nIt works,3\nIt leaks,1\n")
    for function in (dump_module.open_dump, dump_module.read_reviews):
        text, names = (
            function.__doc__.replace('"reviews.csv"', repr(str(path))),
            vars(dump_module) | {"spark": spark},
        )
        example = doctest.DocTestParser().get_doctest(text, names, function.__name__, None, 0)
        assert doctest.DocTestRunner().run(example) == (0, 1)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("product,text\nLamp,Good\n", ["review,product\nBad,Tent\n", "product,words\nTent,Lost\n"]),
        (
            '{"product": "Lamp", "text": "Good"}',
            ['{"product": "Tent", "reviewText": "Bad"}', '{"words": "Lost"}'],
        ),
    ],
    ids=["csv", "json"],
)
def test_a_stream_scores_or_reports_every_later_file(spark, save, tmp_path, first, later):
    save("in/first", first)
    records, text = open_stream(spark, str(tmp_path / "in"), ReadOptions())
    os.utime(save("in/deeper/old", later[0]), (1e9, 1e9))
    save("in/unknown", later[1])
    writer = records.select("product", text.alias("text"), "malformed_record").writeStream
    query = writer.trigger(availableNow=True).start(
        str(tmp_path / "out"), checkpointLocation=str(tmp_path / "log")
    )
    query.awaitTermination()
    rows = spark.read.parquet(str(tmp_path / "out")).collect()
    assert sorted(row[:2] for row in rows if not row.malformed_record) == [("Lamp", "Good"), ("Tent", "Bad")]
    assert any("Lost" in (row.malformed_record or "") for row in rows)
