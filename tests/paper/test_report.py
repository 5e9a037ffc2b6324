import io

import pandas as pd
import pytest

from stackspark.evaluation import paper
from stackspark.evaluation.paper import report
from stackspark.evaluation.paper.tables import make_tables

LABELS = ["negative", "positive"]


def test_the_papers_figures_stand_beside_the_means(findings):
    tables = make_tables(findings, {"imdb": LABELS})
    scores, runs = (tables[name].set_index(["level", "name"]).sort_index() for name in ("scores", "runs"))
    assert scores.accuracy[paper.BASE, "lda"] == pytest.approx(runs.accuracy[paper.BASE, "lda"].mean())
    assert scores.published_accuracy[paper.BASE, "lda"] == 0.79
    assert scores.published_accuracy[paper.OVERALL, paper.STACK_ON_TEST] == 0.84
    assert make_tables(findings, {"imdb": [*LABELS, "neutral"]})["scores"].published_accuracy.isna().all()


def test_the_users_names_stay_text(findings, experiment):
    name = '=<script>alert("$x$")</script>'
    renamed = {run._replace(data=name): found for run, found in findings.items()}
    written = report.write(renamed, {name: ["no", "<b>yes"]}, experiment.paper.settings)
    assert "<script" not in written.page
    assert "&lt;b&gt;yes" in written.page
    assert written.page.count("<svg") == 6
    assert set(pd.read_csv(io.StringIO(written.tables["scores"])).data) == {f"'{name}"}
