import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stackspark
from stackspark.errors import InputError
from stackspark.serving.pyfunc import SERVING_PACKAGES
from tests.serving.processes import ROOT, code_blocks, offline_environment

SERVE = """
import json, sys, stackspark
model = stackspark.load(sys.argv[1])
print(json.dumps({
    "probabilities": model.predict_proba(sys.argv[2:]).tolist(),
    "labels": [why.label for why in model.explain(sys.argv[2:])],
    "imported": sorted({name.partition(".")[0] for name in sys.modules}),
}))
"""


def check_serving(python, path, model, texts, environment):
    output = subprocess.check_output([python, "-I", "-c", SERVE, path, *texts], env=environment)
    answer = json.loads(output)
    np.testing.assert_allclose(answer["probabilities"], model.predict_proba(texts), atol=1e-6)
    assert answer["labels"] == model.predict(texts)
    assert not {"pyspark", "py4j", "sklearn", "matplotlib"} & set(answer["imported"])


def test_loading_needs_no_java_and_imports_neither_pyspark_nor_scikit_learn(folder, model, texts):
    check_serving(sys.executable, folder, model, texts, os.environ | {"PATH": "", "JAVA_HOME": "/nowhere"})


@pytest.mark.parametrize(
    "column",
    [
        list,
        iter,
        lambda texts: np.array(texts, object),
        lambda texts: pd.Series(texts, index=[7, 3, 5]),
        lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
        lambda texts: pd.Series(texts, dtype="category"),
        pa.array,
        lambda texts: pa.chunked_array([texts[:1], texts[1:]], pa.large_string()),
    ],
)
def test_any_column_of_strings_will_do(model, column):
    assert model.predict(column(["It was awful", None, "It was superb"])) == ["negative", None, "positive"]


def test_one_string_is_one_review_and_other_things_are_refused(model):
    assert model.predict("It was awful") == ["negative"]
    for wrong in (b"bytes", [1], pd.DataFrame({"text": ["fine"]})):
        with pytest.raises(InputError, match="string"):
            model.predict(wrong)


def test_threads_share_a_model_from_its_first_call(folder, model, texts):
    fresh = stackspark.load(folder)
    with ThreadPoolExecutor(8) as threads:
        probabilities, found = threads.map(fresh.predict_proba, texts * 5), threads.map(fresh.explain, texts)
    np.testing.assert_allclose(np.vstack([*probabilities]), model.predict_proba(texts * 5), atol=1e-6)
    assert [*found] == [model.explain(text) for text in texts]


def test_a_model_is_pickled_to_a_worker_process(model, texts):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
        np.testing.assert_array_equal(
            workers.submit(model.predict_proba, texts).result(), model.predict_proba(texts)
        )


def test_a_file_uri_loads(folder, model, texts):
    assert stackspark.load(Path(folder).as_uri()).predict(texts) == model.predict(texts)


@pytest.mark.slow
def test_a_model_loads_from_s3(folder, model, texts):
    from moto.server import ThreadedMotoServer

    upload = """
import sys
from pyarrow import fs
store, root = fs.FileSystem.from_uri(sys.argv[2] + "&allow_bucket_creation=true")
store.create_dir(root)
fs.copy_files(sys.argv[1], root, destination_filesystem=store)
"""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    uri = f"s3://models/reviews?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
    try:
        with offline_environment() as environment:
            environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
            subprocess.run([sys.executable, "-c", upload, folder, uri], env=environment, check=True)
            check_serving(sys.executable, uri, model, texts, environment)
    finally:
        server.stop()


@pytest.mark.slow
def test_the_slim_install_of_the_manual_serves_without_pyspark(folder, model, texts, tmp_path):
    (install,) = [block for block in code_blocks("serving.md") if "--no-deps" in block]
    assert " ".join(SERVING_PACKAGES) in install
    for name in ("stackspark", "conf"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(["bash", "-ec", install], cwd=tmp_path, check=True)
    assert not [
        *tmp_path.glob("slim/lib/*/site-packages/pyspark"),
        *tmp_path.glob("slim/lib/*/site-packages/sklearn"),
    ]
    check_serving(tmp_path / "slim/bin/python", folder, model, texts, os.environ | {"PATH": ""})
    command = [tmp_path / "slim/bin/stackspark", "predict", "--model", folder, "It was awful"]
    assert subprocess.check_output(command, text=True) == "negative\n"
