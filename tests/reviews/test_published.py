"""Samples of the real dumps, against their known counts and against Python's own parsers."""

import csv
import gzip
import json
import re

import pytest

pytestmark = pytest.mark.slow


def lines(path, encoding="utf-8"):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode(encoding).rstrip("\n").split("\n")


def json_field(name):
    return lambda path: [json.loads(line).get(name) for line in lines(path)]


def csv_field(index, skip=1):
    return lambda path: [row[index] for row in csv.reader(lines(path))][skip:]


REFERENCE_TEXTS = {
    "amazon_2014.json": json_field("reviewText"),
    "amazon_2018.json.gz": json_field("reviewText"),
    "yelp_academic_dataset_review.json": json_field("text"),
    "amazon_reviews_us.tsv": lambda path: [line.split("\t")[13] or None for line in lines(path)[1:]],
    "fine_food_Reviews.csv": csv_field(9),
    "snap_finefoods.txt": lambda path: re.findall("review/text: (.*)", "\n".join(lines(path, "cp1252"))),
    "IMDB Dataset.csv": csv_field(0),
    "amazon.ft.txt": lambda path: [line.split(" ", 1)[1] for line in lines(path)],
    "imdb_labelled.txt": lambda path: [line.split("\t")[0] for line in lines(path)],
    "yelp_polarity_headerless.csv": lambda path: [
        text.replace("\\n", "\n").replace('\\"', '"') for text in csv_field(1, skip=0)(path)
    ],
    "aclImdb/train": lambda path: [file.read_bytes().decode() for file in path.glob("*/*.txt")],
}


def test_counts_are_as_expected(dump_of, shared_data):
    for name, expected in json.loads((shared_data / "expected.json").read_text()).items():
        found = dump_of(shared_data / name).accounting().to_dict()
        assert {key: found[key] for key in expected} == expected, name


@pytest.mark.parametrize("name", REFERENCE_TEXTS)
def test_texts_are_exact(texts, pairs, shared_data, name):
    path = shared_data / "dumps" / name
    expected = REFERENCE_TEXTS[name](path)
    assert sorted(texts(path), key=str) == sorted(expected, key=str)
    assert {text for text, _ in pairs(path)} <= set(expected)
