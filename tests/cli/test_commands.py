"""The commands, run in this process on the tests' Spark session."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest

import stackspark
from stackspark.cli.app import main
from stackspark.learners.custom import Pickled
from stackspark.serving import storage
from stackspark.serving.folders import ArrowFolder
from tests.corpus import make_reviews


def command(*arguments):
    """What the process would exit with: 0, or its message."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ending:
        patch.setattr(sys, "argv", ["stackspark", *map(str, arguments)])
        main()
    return ending.value.code


def with_stars(rows, seed):
    table = make_reviews(rows, ("negative", "neutral", "positive"), seed)
    return table.assign(stars=table.pop("label").map({"negative": 1, "neutral": 3, "positive": 5}))


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    with_stars(450, 0).to_csv(folder / "train.csv", index=False)
    with_stars(150, 1).to_json(folder / "test.jsonl", orient="records", lines=True)
    arguments = ["--model", folder / "model", "--test", folder / "test.jsonl", "--preset", "fast"]
    assert command("train", folder / "train.csv", *arguments) == 0
    return folder


@pytest.mark.slow
def test_train_learns_from_the_train_part_and_tests_on_the_test_part(spark, tmp_path, capsys):
    parts, model = tmp_path / "parts", tmp_path / "model"
    parts.mkdir()
    with_stars(450, 0).to_parquet(parts / "train.parquet")
    with_stars(150, 1).to_parquet(parts / "test.parquet")
    assert command("train", parts, "--model", model, "--classes", 3, "--set", "seed=5", "--json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed.pop("report").endswith("report.html")
    assert printed == json.loads(next(tmp_path.rglob("training.json")).read_text())
    assert (printed["seed"], printed["accounting"]["kept"], printed["test_rows"]) == (5, 450, 150)
    assert min(printed["stack"]["validation_accuracy"], printed["stack"]["test_accuracy"]) > 0.9
    assert {"validation_accuracy", "test_accuracy", "engine", "rows"} <= set(printed["learners"]["ctree"])
    assert command("evaluate", parts, "--model", model, "--json") == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == printed["stack"]["test_accuracy"]


@pytest.mark.parametrize("spellings", [("NEG", "POS"), (0, 1)])
def test_evaluate_matches_other_spellings_of_the_labels(folder, tmp_path, capsys, spellings):
    table = make_reviews(80, seed=3)
    table.assign(
        label=table.label.map(dict(zip(("negative", "positive"), spellings, strict=True)))
    ).to_parquet(tmp_path / "test.parquet")
    assert command("evaluate", tmp_path / "test.parquet", "--model", folder / "model", "--json") == 0
    right = stackspark.load(folder / "model").predict(table.text) == table.label
    assert json.loads(capsys.readouterr().out)["accuracy"] == pytest.approx(right.mean())


def test_evaluate_names_the_rarer_class_and_a_model_that_is_no_use(folder, tmp_path, capsys):
    table = make_reviews(120, seed=3, shares=(1, 5))
    for texts, is_useless in ((table.text, False), (table.text.to_numpy()[::-1], True)):
        table.assign(text=texts).to_parquet(tmp_path / "test.parquet")
        assert command("evaluate", tmp_path / "test.parquet", "--model", folder / "model") == 0
        printed = capsys.readouterr()
        assert "the rarer class, negative" in printed.out and "balanced" in printed.out
        assert ("no better than the commonest answer" in printed.err) == is_useless


def test_scores_that_fail_their_checks_do_not_replace_the_earlier_ones(folder, tmp_path):
    arguments = ["--model", folder / "model", "--output", tmp_path / "out", "--overwrite"]
    assert command("score", folder / "test.jsonl", *arguments) == 0
    (tmp_path / "cut.jsonl").write_text((folder / "test.jsonl").read_text() * 2 + '{"text": "cut sho\n' * 9)
    assert "9 of 309 records are malformed" in command("score", tmp_path / "cut.jsonl", *arguments)
    assert len(pd.read_parquet(tmp_path / "out")) == 150


def test_score_keeps_every_row_and_column(folder, tmp_path, capsys):
    texts = ["The tent was superb. I love it", None, " ", "The lamp was awful. A waste of money"]
    pd.DataFrame({"id": range(4), "Review": texts, "prediction": "mine"}).to_parquet(tmp_path / "new.parquet")
    assert (
        command("score", tmp_path / "new.parquet", "--model", folder / "model", "--output", tmp_path / "out")
        == 0
    )
    assert "negative 1 (50.0%), positive 1 (50.0%)" in capsys.readouterr().out
    scored = pd.read_parquet(tmp_path / "out").sort_values("id")
    added = ["prediction_2", "confidence", "probability_negative", "probability_positive"]
    assert list(scored) == ["id", "Review", "prediction", *added]
    assert scored.prediction_2.fillna("null").tolist() == ["positive", "null", "null", "negative"]
    expected = stackspark.load(folder / "model").predict_proba(texts)
    assert scored[added[2:]].to_numpy() == pytest.approx(expected, nan_ok=True)
    assert scored.confidence.to_numpy() == pytest.approx(expected.max(axis=1), nan_ok=True)


@pytest.mark.slow
def test_score_warns_only_of_unfamiliar_text(folder, tmp_path, capsys):
    (tmp_path / "es.csv").write_text(
        "text\nLa lámpara llegó rota y no la recomiendo.\nMe encanta esta tienda.\n"
    )
    for source, warned in ((folder / "test.jsonl", False), (tmp_path / "es.csv", True)):
        assert (
            command("score", source, "--model", folder / "model", "--output", tmp_path / "out", "--overwrite")
            == 0
        )
        assert ("unlike the training data" in capsys.readouterr().err) == warned


@pytest.mark.slow
def test_a_stream_scores_each_review_once_across_a_restart(folder, spark, tmp_path):
    (tmp_path / "in").mkdir()
    arguments = [
        "score",
        tmp_path / "in",
        "--model",
        folder / "model",
        "--output",
        tmp_path / "out",
        "--stream",
        "--once",
    ]
    for day in range(2):
        table = make_reviews(10, seed=day).assign(id=range(10 * day, 10 * day + 10))
        table.to_json(tmp_path / "in" / f"{day}.jsonl", orient="records", lines=True)
        assert command(*arguments) == 0
    scored = spark.read.parquet(str(tmp_path / "out")).toPandas()
    assert sorted(map(int, scored.id)) == list(range(20))
    assert scored.prediction.notna().all()
    assert "another run" in command(*arguments, "--checkpoint", tmp_path / "fresh")


def test_a_stream_reports_the_records_that_it_cannot_read(folder, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/new.jsonl").write_text('{"text": "Superb"}\n{"text": "Awful"}\n{"text": "cut sho\n')
    arguments = ["--model", folder / "model", "--output", tmp_path / "out", "--once"]
    assert command("score", tmp_path / "in", *arguments) == 0
    assert "1 records could not be read" in capsys.readouterr().err


def test_inspect_counts_what_training_would_leave_out(folder, capsys):
    assert command("inspect", folder / "train.csv", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["read"], found["kept"]) == (450, (with_stars(450, 0).stars != 3).sum())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train {0}/absent.csv --model {0}/new", "absent.csv"),
        ("train {0}/train.csv --model {0}/new --text body", "body"),
        ("train {0}/train.csv --model {0}/model", "--overwrite"),
        ("train {0}/train.csv --model {0} --overwrite", "is not a model"),
        ("train {0}/train.csv --model {0}/train.csv/model", "cannot be written"),
        ("train {0}/train.csv --model {0}/new --set sede=1", "did you mean seed"),
        ("train {0}/train.csv --model {0}/new --test {0}/absent.csv", "absent.csv"),
        ("train {0}/train.csv --model {0}/new --group shop", "no column 'shop'"),
        ("evaluate {0}/test.jsonl --model {0}/model --classes 3", "the model knows negative, positive"),
        ("evaluate {0}/test.jsonl --model {0}/absent", "there is no model"),
        ("score {0}/test.jsonl --model {0}/model --output {0}/model --overwrite", "Write somewhere else"),
        ("score {0}/test.jsonl --model {0}/model --output {0}/train.csv/out", "cannot be written"),
        ("score {0}/test.jsonl --model {0}/model --output scores --output-format table", "be forgotten"),
        ("train {0}/train.csv --model file://{0}/train.csv/model", "cannot be written"),
        ("train {0}/train.csv --model {0}/new --malformed-output {0}/new/bad", "lies in the model's folder"),
        ("evaluate {0}/test.jsonl --model {0}/model --report {0}/train.csv/r.html", "cannot be written"),
        ("predict --model {0}/train.csv great", "there is no model"),
    ],
)
def test_bad_input_gives_one_line_before_any_training(folder, capsys, arguments, message):
    said = command(*arguments.format(folder).split())
    assert said.startswith("error: ")
    assert message in said
    assert "\n" not in said
    assert "Training" not in capsys.readouterr().err
    assert not (folder / "new").exists()


def test_doctor_checks_the_driver_and_the_workers(spark, capsys):
    assert command("doctor") == 0
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()] == [
        "driver",
        "Java",
        "Spark",
        "worker",
    ]


def test_missing_java_is_named_with_its_remedy(folder, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(folder))
    assert "openjdk-25" in command("inspect", folder / "train.csv")


def test_an_old_java_is_named_with_its_remedy(folder, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/java").write_text("#!/bin/sh\necho 'openjdk version \"21.0.4\"' >&2\n")
    (tmp_path / "bin/java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "on Java 21.0.4; install Java 25" in command("inspect", folder / "train.csv")


@pytest.mark.slow
def test_a_local_run_prints_no_noise_from_spark(folder):
    arguments = ["score", folder / "test.jsonl", "--model", folder / "model", "--output", folder / "quiet"]
    done = subprocess.run(
        [sys.executable, "-m", "stackspark", *arguments], capture_output=True, text=True, check=True
    )
    assert (done.stdout.split()[:2], done.stderr) == (["Scored", "150"], "")


@pytest.mark.slow
def test_a_table_outlives_a_local_run(folder, tmp_path):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "stackspark", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    arguments = ["--model", folder / "model", "--output", "scores", "--output-format", "table", "--overwrite"]
    run("score", folder / "train.csv", *arguments)
    run("score", folder / "test.jsonl", *arguments)
    assert json.loads(run("inspect", "scores", "--json"))["read"] == 150


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["Starting Spark", "Training the base learners"])
def test_ctrl_c_prints_one_line(tmp_path, moment):
    make_reviews(20_000).to_parquet(tmp_path / "train.parquet")
    arguments = ["train", tmp_path / "train.parquet", "--model", tmp_path / "model"]
    with subprocess.Popen(
        [sys.executable, "-m", "stackspark", *arguments], stderr=subprocess.PIPE, text=True, process_group=0
    ) as process:
        assert any(line.startswith(moment) for line in process.stderr)
        time.sleep(1.5)  # so that it is waiting for Java
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        *_, last = lines = process.stderr.read().splitlines()
    assert (process.returncode, last) == (130, "Interrupted")
    assert not any(word in line for line in lines for word in ("Traceback", "Error", "ERROR"))
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["Checking the input", "Training the base learners"])
def test_a_killed_java_gets_one_line_that_names_the_likely_cause(tmp_path, moment):
    make_reviews(20_000).to_parquet(tmp_path / "train.parquet")
    arguments = ["train", tmp_path / "train.parquet", "--model", tmp_path / "model"]
    with psutil.Popen(
        [sys.executable, "-m", "stackspark", *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        assert any(line.startswith(moment) for line in process.stderr)
        time.sleep(1)
        (java,) = (child for child in process.children() if child.name() == "java")
        java.kill()
        *_, last = lines = process.stderr.read().splitlines()
    assert process.returncode == 1
    assert last.startswith("error: Spark's Java process was killed")
    assert not any(word in line for line in lines for word in ("Traceback", "Error", "ERROR")), lines


def test_malformed_records_are_kept_beside_the_output(folder, tmp_path):
    (tmp_path / "cut.jsonl").write_text((folder / "test.jsonl").read_text() + '{"text": "cut sho')
    assert (
        command("score", tmp_path / "cut.jsonl", "--model", folder / "model", "--output", tmp_path / "out")
        == 0
    )
    assert len(pd.read_parquet(tmp_path / "out")) == 150
    assert "cut sho" in "".join(part.read_text() for part in (tmp_path / "out-malformed").glob("part-*"))


@pytest.mark.slow
def test_every_sample_dump_can_be_inspected_scored_and_trained_on(folder, shared_data, tmp_path, capsys):
    for number, (name, expected) in enumerate(
        json.loads((shared_data / "expected.json").read_text()).items()
    ):
        path, output = shared_data / name, tmp_path / str(number)
        assert command("inspect", path, "--json") == 0
        assert expected.items() <= json.loads(capsys.readouterr().out).items()
        assert command("score", path, "--model", folder / "model", "--output", output) == 0, name
        assert pd.read_parquet(output, columns=["prediction"]).prediction.count() >= expected["kept"]
        if name.startswith("dumps") and min(expected["labels"].values()) >= 5:
            assert command("train", path, "--model", tmp_path / "model", "--overwrite") == 0, name
        capsys.readouterr()


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"class": "pickle._Unpickler", "paramMap": {}}, "the Spark stage pickle._Unpickler"),
        (
            {
                "class": "org.apache.spark.ml.feature.SQLTransformer",
                "paramMap": {"statement": "SELECT reflect('a', 'b')"},
            },
            "SQLTransformer, which can run any code",
        ),
    ],
)
def test_a_saved_spark_stage_that_could_run_code_needs_trust(folder, tmp_path, stage, message):
    saved = storage.read(ArrowFolder(folder / "model"))
    attachments = {
        storage.SUMMARY: json.dumps(saved.read_json(storage.SUMMARY)),
        f"{storage.STAGES}/stages/0_a/metadata": json.dumps(stage),
    }
    storage.save(
        ArrowFolder(tmp_path), saved.content | {"needs_spark": True, "has_fingerprints": False}, attachments
    )
    assert message in command("evaluate", folder / "test.jsonl", "--model", tmp_path)


def test_a_pickle_as_the_meta_learner_is_refused_by_every_command(folder, tmp_path):
    content = storage.read(ArrowFolder(folder / "model")).content
    stack = content["fitted"].stack
    candidate = next(iter(stack.candidates.values()))
    pickled = replace(candidate.fitted, scorer=Pickled(np.frombuffer(pickle.dumps(0), np.uint8), {}))
    stack = replace(stack, final_estimator=replace(candidate, fitted=pickled))
    storage.save(
        ArrowFolder(tmp_path / "model"), content | {"fitted": replace(content["fitted"], stack=stack)}, {}
    )
    for arguments in (
        ["predict", "Superb"],
        ["evaluate", folder / "test.jsonl"],
        ["score", folder / "test.jsonl", "--output", tmp_path / "out"],
    ):
        assert "--trust-pickle" in command(*arguments, "--model", tmp_path / "model")
