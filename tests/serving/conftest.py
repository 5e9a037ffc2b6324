import pytest

from stackspark.serving.pyfunc import save_for_serving
from tests.corpus import make_reviews
from tests.explain.stacks import train_here


@pytest.fixture(scope="package")
def model():
    return train_here(make_reviews())


@pytest.fixture(scope="package")
def folder(model, tmp_path_factory):
    return save_for_serving(model, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="package")
def texts():
    return make_reviews(40, seed=1).text.tolist()
