from pathlib import Path

import pytest

from stackspark.reviews.dump import open_dump
from stackspark.reviews.options import ReadOptions


@pytest.fixture(scope="session")
def awkward():
    return Path(__file__).parent / "awkward"


@pytest.fixture
def save(tmp_path):
    """Write a file exactly as given, and return its path."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture(scope="session")
def dump_of(spark):
    def dump_of(*paths, labelled=True, **options):
        return open_dump(spark, [str(path) for path in paths], ReadOptions(**options), labelled=labelled)

    return dump_of


@pytest.fixture(scope="session")
def pairs(dump_of):
    """The (text, label) rows to train on, checked against the accounting."""

    def pairs(*paths, **options):
        with dump_of(*paths, **options) as dump:
            rows = [tuple(row) for row in dump.reviews().select("text", "label").collect()]
            assert len(rows) == dump.accounting().kept
            return rows

    return pairs


@pytest.fixture(scope="session")
def texts(dump_of):
    """The text of each record to score."""

    def texts(*paths, **options):
        with dump_of(*paths, labelled=False, **options) as dump:
            return [text for (text,) in dump.records.select(dump.text).collect()]

    return texts
