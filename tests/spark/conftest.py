import pytest

from stackspark import SentimentStack
from tests.corpus import make_reviews


@pytest.fixture(scope="session")
def reviews(spark):
    return spark.createDataFrame(make_reviews())


@pytest.fixture(scope="session")
def model(reviews):
    return SentimentStack(textCol="text", labelCol="label").fit(reviews)
