import pytest

from stackspark.evaluation.paper.experiment import Experiment, Preset
from stackspark.evaluation.paper.grid import Run
from stackspark.evaluation.paper.procedures import Sample
from stackspark.settings import load_settings
from stackspark.text.vectoriser import Tokeniser
from tests.corpus import make_reviews


@pytest.fixture(scope="session")
def make_sample():
    def make(rows=300, labels=("negative", "positive"), seed=0):
        reviews = make_reviews(rows, labels, seed, noise=0.4)
        return Sample(reviews.text.to_numpy(), reviews.label.map(labels.index).to_numpy(), len(labels), seed)

    return make


@pytest.fixture(scope="session")
def experiment():
    """With the studies, but short fits, and no dictionary of lemmas to load."""
    quick = {"text.lemmatise": False, "folds": 2, "meta.learners.nnet.iterations": 5}
    presets = (load_settings(name, quick) for name in ("paper", "default"))
    return Experiment(*(Preset(Tokeniser.latest(settings.text), settings) for settings in presets))


@pytest.fixture(scope="session")
def findings(experiment, make_sample):
    return {Run("imdb", 3_000, seed): experiment.run(make_sample(seed=seed)) for seed in (0, 1)}
