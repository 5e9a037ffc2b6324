"""What someone meets in a notebook: signatures, docstrings, errors and displays."""

import doctest
import inspect

import pytest

import stackspark
from stackspark import ReviewVectoriser, SentimentStack, StackingClassifier
from stackspark.errors import InputError
from stackspark.spark.stages.stack_model import StackModel
from tests.corpus import make_reviews
from tests.spark.test_evaluators import relabelled

ESTIMATORS = [SentimentStack, StackingClassifier, ReviewVectoriser]
MODELS = [
    StackModel,
    stackspark.SentimentStackModel,
    stackspark.StackingClassificationModel,
    stackspark.ReviewVectoriserModel,
]


@pytest.mark.parametrize("stage", ESTIMATORS + MODELS)
@pytest.mark.slow
def test_the_examples_in_docstrings_run(stage, spark, reviews, model):
    names = {"spark": spark, "reviews": reviews, "model": model}
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(stage, globs=names):
        runner.run(example)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_param_is_in_the_signature_and_the_docstring(estimator):
    arguments, stage = inspect.signature(estimator).parameters, estimator()
    assert set(arguments) == {param.name for param in stage.params}
    for name, argument in arguments.items():
        assert name in estimator.__doc__
        assert argument.default in (None, stage.getOrDefault(name))


def test_errors_name_pythons_arguments(spark):
    with pytest.raises(InputError, match="set `groupCol` to one of: text, label, shop"):
        SentimentStack(groupCol="product").fit(make_reviews(20).assign(shop=1))
    with pytest.raises(InputError, match="`dataset` is a list; give a Spark or pandas DataFrame"):
        SentimentStack().fit(["Good"])


def test_a_notebook_shows_the_leaderboard_and_labels_stay_text(model):
    page = relabelled(model, ["<b>bad", "good"])._repr_html_()
    assert "&lt;b&gt;bad" in page and "<b>" not in page
    assert f"{model.summary['learners']['svm']['validation_accuracy']:.4f}" in page
    assert set(model.leaderboard.loc["base"].index) == set(model.stack.learners)


def test_the_report_can_be_had_of_new_reviews(model):
    report = model.report(make_reviews(123, seed=3))
    assert "123" in report
    assert report._repr_html_().startswith('<iframe srcdoc="&lt;')


def test_the_text_is_never_stored_as_the_key(spark):
    model = SentimentStack(preset="fast", keyCol="Text").fit(make_reviews(100))
    assert dict(model.metaFrame.dtypes)["row_key"] == "bigint"
