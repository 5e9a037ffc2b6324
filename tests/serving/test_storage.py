import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from stackspark.errors import ModelError, OutputError
from stackspark.learners.custom import Pickled
from stackspark.serving import storage
from stackspark.serving.folders import ArrowFolder, Location
from stackspark.spark.runtime.file_systems import SparkFolder, open_folder

ARRAYS = arrays(
    st.sampled_from([np.float32, np.float64, np.uint64, np.int16, np.bool_]), array_shapes(min_side=0)
)
CONTENT = st.recursive(
    ARRAYS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda members: st.lists(members, max_size=3) | st.dictionaries(st.text(), members, max_size=3),
    max_leaves=6,
)
MODEL = {"weights": np.arange(200.0), "labels": ["bad", "good"], "sharpness": 1.25}


@pytest.fixture
def folder(tmp_path):
    folder = ArrowFolder(tmp_path / "model")
    storage.save(folder, MODEL, {storage.SUMMARY: "{}"})
    return folder


@given(CONTENT)
def test_anything_storable_comes_back_the_same(content):
    with tempfile.TemporaryDirectory() as path:
        storage.save(ArrowFolder(path), content, {})
        np.testing.assert_equal(storage.read(ArrowFolder(path)).content, content)


@given(
    st.sampled_from(["manifest.json", "arrays.parquet"]), st.floats(0, 1, exclude_max=True), st.integers(0, 8)
)
def test_damage_anywhere_is_refused_or_harmless(name, place, bit):
    with tempfile.TemporaryDirectory() as path:
        file = Path(path) / storage.save(ArrowFolder(path), MODEL, {}) / name
        data = bytearray(file.read_bytes())
        at = int(place * len(data))
        data[at:] = b"" if bit == 8 else bytes([data[at] ^ 1 << bit]) + data[at + 1 :]
        file.write_bytes(data)
        try:
            content = storage.read(ArrowFolder(path)).content
        except ModelError as error:
            assert path in str(error)
        else:
            np.testing.assert_equal(content, MODEL)


@pytest.mark.parametrize(
    ("missing", "message"),
    [("manifest.json", "incomplete"), ("arrays.parquet", "damaged at .*arrays.parquet")],
)
def test_a_missing_file_is_named(folder, missing, message):
    next(Path(folder.path).rglob(missing)).unlink()
    with pytest.raises(ModelError, match=message):
        storage.read(folder)


def test_large_arrays_are_kept_in_several_files(tmp_path):
    large = np.arange(5_000_000)
    storage.save(ArrowFolder(tmp_path), large, {})
    assert (storage.read(ArrowFolder(tmp_path)).content == large).all()
    next(tmp_path.rglob("arrays-2.parquet")).unlink()
    with pytest.raises(ModelError, match=r"damaged at .*arrays-2.parquet"):
        storage.read(ArrowFolder(tmp_path))


def test_a_newer_format_is_refused(folder):
    manifest = next(Path(folder.path).rglob("manifest.json"))
    manifest.write_text(json.dumps({"format": storage.FORMAT_VERSION + 1}))
    with pytest.raises(ModelError, match="upgrade stackspark"):
        storage.read(folder)


class CutShort(ArrowFolder):
    """A real folder, whose process is interrupted after so many changes."""

    def __init__(self, path, changes):
        super().__init__(path)
        self.changes = changes

    def spend(self):
        if not self.changes:
            raise KeyboardInterrupt
        self.changes -= 1

    def _write(self, name, write):
        super()._write(name, lambda stream: (write(stream), self.spend()))

    def clear(self, name):
        self.spend()
        super().clear(name)


def test_an_overwrite_that_is_interrupted_at_any_step_leaves_a_whole_model(folder):
    seen = []
    for changes in count():
        try:
            storage.save(CutShort(folder.path, changes), {**MODEL, "sharpness": 2}, {storage.SUMMARY: "{}"})
            break
        except KeyboardInterrupt:
            seen.append(storage.read(folder).content["sharpness"])
    assert seen[:4] == [1.25] * 4
    assert set(seen[4:]) == {2}
    assert len({name.partition("/")[0] for name in folder.files()}) == 1


def test_only_a_model_is_ever_overwritten(folder, tmp_path):
    with pytest.raises(OutputError, match="--overwrite"):
        storage.check_destination(folder, overwrite=False)
    storage.check_destination(folder, overwrite=True)
    (tmp_path / "thesis.txt").write_text("precious")
    for path in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(OutputError, match="is not a model"):
            storage.check_destination(ArrowFolder(path), overwrite=True)


def test_a_generation_that_holds_a_users_file_is_not_removed(folder):
    notes = Path(folder.path, "generation-1", "my notes.txt")
    notes.write_text("precious")
    storage.save(folder, "newer", {})
    assert (storage.read(folder).content, notes.read_text()) == ("newer", "precious")


def race(folder, savers):
    """Save from several threads at once, and check that what is left is one saver's, whole."""
    start = Barrier(savers)

    def save(saver):
        start.wait()
        try:
            storage.save(folder, np.full(50_000, saver), {storage.SUMMARY: str(saver)})
        except OutputError as error:
            assert "at the same time" in str(error)
            return None
        return saver

    with ThreadPoolExecutor(savers) as threads:
        succeeded = list(threads.map(save, range(savers)))
    saved = storage.read(folder)
    assert set(saved.content) == {saved.read_json(storage.SUMMARY)} <= set(succeeded)


def test_of_several_saves_at_once_one_wins_whole(tmp_path):
    for attempt in range(40):
        race(ArrowFolder(tmp_path / str(attempt // 2)), 3)


@pytest.mark.slow
def test_of_two_saves_at_once_through_spark_one_wins_whole(spark, tmp_path):
    for _ in range(3):
        race(SparkFolder(spark, f"file://{tmp_path}"), 2)


def test_a_pickle_is_refused_wherever_it_sits(tmp_path, monkeypatch):
    folder = ArrowFolder(tmp_path)
    storage.save(folder, {"anywhere": [[Pickled(np.zeros(3, np.uint8), {"numpy": "2.0"})]]}, {})
    with pytest.raises(ModelError, match=r"pickled learner \(numpy 2.0\).*--trust-pickle"):
        storage.read(folder)
    assert storage.read(folder, trust_pickle=True).content["anywhere"][0][0].versions == {"numpy": "2.0"}
    monkeypatch.setenv("STACKSPARK_TRUST_PICKLE", "1")
    assert storage.read(folder).content


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("dbfs:/models/x/", ("dbfs", "", "/models/x")),
        ("hdfs:/x", ("hdfs", "", "/x")),
        ("S3A://bucket/a b", ("s3a", "bucket", "/a b")),
        ("file:/a b", ("file", "", "/a b")),
        ("file://localhost/a%20b", ("file", "", "/a b")),
        ("C:/models", ("", "", "C:/models")),
        ("run:1/a%20b", ("", "", "run:1/a%20b")),
    ],
)
def test_a_uri_is_split_as_hadoop_splits_it(text, parts):
    assert Location.parse(text) == parts == Location.parse(str(Location.parse(text)))


def test_a_file_uri_with_a_space_names_one_folder_with_and_without_spark(spark, tmp_path):
    storage.save(open_folder(spark, f"file:{tmp_path}/my model"), "saved", {})
    for path in (f"file://{tmp_path}/my model", (tmp_path / "my model").as_uri(), tmp_path / "my model"):
        assert storage.read(ArrowFolder(path)).content == "saved"


def test_a_uri_that_cannot_be_written_is_refused_and_is_never_a_local_folder(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    for path in ("dbfs:/models/x", "hdfs:/x", f"file://{tmp_path}/file/model"):
        with pytest.raises(OutputError, match="cannot be written"):
            storage.check_destination(open_folder(spark, path), overwrite=True)
    with pytest.raises(ValueError, match="cannot be opened without Spark"):
        ArrowFolder("dbfs:/models/x")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
