import pytest

from tests.corpus import make_reviews
from tests.explain.stacks import save_here, train_here


@pytest.fixture(scope="package")
def model():
    return train_here(make_reviews())


@pytest.fixture(scope="package")
def folder(model, tmp_path_factory):
    return save_here(model, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="package")
def texts():
    return make_reviews(40, seed=1).text.tolist()
