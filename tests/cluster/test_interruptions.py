"""Drivers that are killed outright."""

import pytest

import stackspark
from tests.corpus import make_reviews

pytestmark = pytest.mark.slow

TEXTS = make_reviews(100, seed=1, noise=0.4).text


def test_a_killed_run_resumes_from_its_finished_stages(start, dump, on_cluster, tmp_path):
    train = ["stackspark", "train", dump, *on_cluster, "--model"]
    resumable = [*train, tmp_path / "resumed", "--work-dir", tmp_path / "work"]
    first = start(*resumable)
    first.wait_until(lambda: list(tmp_path.glob("work/nb-words-*/*/manifest.json")))
    first.kill()
    assert not (tmp_path / "resumed").exists()
    second = start(*resumable).finish().stderr
    assert all(f"Resumed {stage}" in second for stage in ("vocabulary", "statistics", "nb-words"))
    assert "nb learnt from the words" not in second
    assert "learnt" in second
    start(*train, tmp_path / "straight").finish()
    resumed, straight = (
        stackspark.load(tmp_path / name).predict_proba(TEXTS) for name in ("resumed", "straight")
    )
    assert resumed == pytest.approx(straight, abs=1e-4)


def test_an_overwrite_through_spark_that_is_killed_leaves_the_old_model(start, dump, tmp_path):
    train = ["stackspark", "train", dump, "--model", f"file://{tmp_path}/model", "--overwrite"]
    start(*train).finish()
    before = stackspark.load(tmp_path / "model").predict_proba(TEXTS)
    overwriting = start(*train, "--set", "seed=1")
    overwriting.wait_until((tmp_path / "model/generation-2/arrays.parquet/_SUCCESS").exists)
    overwriting.kill()
    assert (stackspark.load(tmp_path / "model").predict_proba(TEXTS) == before).all()


def test_a_score_that_fails_leaves_nothing_that_looks_complete(start, dump, tmp_path):
    start("stackspark", "train", dump, "--model", tmp_path / "model").finish()
    make_reviews(200_000).to_parquet(tmp_path / "new.parquet", row_group_size=10_000)
    scoring = start(
        "stackspark",
        "score",
        tmp_path / "new.parquet",
        "--model",
        tmp_path / "model",
        "--output",
        tmp_path / "out",
    )
    scoring.wait_until(lambda: list(tmp_path.glob("out/_stackspark-staging-*/**/part-*")))
    scoring.kill()
    assert all(path.name.startswith("_stackspark-staging") for path in (tmp_path / "out").iterdir())
