import json
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from stackspark.errors import ModelError, OutputError
from stackspark.serving import storage
from stackspark.serving.folders import ArrowFolder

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
    storage.save(folder, MODEL, {"notes.json": "{}"})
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
            storage.save(CutShort(folder.path, changes), {**MODEL, "sharpness": 2}, {"notes.json": "{}"})
            break
        except KeyboardInterrupt:
            seen.append(storage.read(folder).content["sharpness"])
    assert seen[:3] == [1.25] * 3
    assert set(seen[3:]) == {2}
    assert len(list(Path(folder.path).iterdir())) == 1


def test_only_a_model_is_ever_overwritten(folder, tmp_path):
    with pytest.raises(OutputError, match="--overwrite"):
        storage.check_destination(folder, overwrite=False)
    storage.check_destination(folder, overwrite=True)
    (tmp_path / "thesis.txt").write_text("precious")
    for path in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(OutputError, match="is not a model"):
            storage.check_destination(ArrowFolder(path), overwrite=True)
