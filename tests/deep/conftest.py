"""A real, small encoder, on reviews of which a part can be judged only by knowing English."""

import random

import pandas as pd
import pytest

from stackspark import SentimentStack
from tests.corpus import THINGS, make_reviews

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
VERDICTS = {
    "positive": """
        wonderful fantastic excellent marvellous delightful brilliant splendid terrific outstanding
        lovely amazing magnificent gorgeous charming fabulous perfect beautiful enjoyable impressive
        stunning glorious pleasant awesome exquisite admirable elegant flawless heavenly satisfying
        pleasing exceptional phenomenal stellar sublime remarkable dazzling graceful enchanting joyful
        refreshing
    """,
    "negative": """
        horrible terrible dreadful atrocious disgusting lousy pathetic useless worthless miserable nasty
        appalling abysmal rotten hideous defective faulty shoddy disappointing annoying ugly filthy
        revolting vile unbearable disastrous inferior horrendous painful ghastly crappy wretched
        unpleasant irritating frustrating broken flawed unacceptable repulsive dismal
    """,
}
# Words are too rare to count and characters are not read, so the stack learns nothing from a verdict.
DEEP = {
    "deep.model": SMALL_ENCODER,
    "deep.budget": 0.4,
    "deep.quantise": False,
    "text.words.min_reviews": 12,
    "text.words.ngrams": [1, 1],
}


def mixed_reviews(rows, seed=0):
    draw = random.Random(seed)
    labels = draw.choices(list(VERDICTS), k=rows // 3)
    texts = [f"This {draw.choice(THINGS)} is {draw.choice(VERDICTS[label].split())}." for label in labels]
    plain = make_reviews(rows - len(labels), seed=seed, noise=0)
    return pd.concat([plain, pd.DataFrame({"text": texts, "label": labels})], ignore_index=True)


@pytest.fixture(scope="session")
def deep_model(spark):
    return SentimentStack(preset="fast", settings=DEEP).fit(spark.createDataFrame(mixed_reviews(750)))
