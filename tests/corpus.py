"""Small made-up review sets, assembled from model-written phrases."""

import random

import pandas as pd

PHRASES = {
    "negative": [
        "awful",
        "a waste of money",
        "not good",
        "broke at once",
        "very dull",
        "I regret it",
        "poor",
    ],
    "neutral": ["average", "so so", "nothing special", "merely adequate", "middling", "fair enough", "plain"],
    "positive": ["superb", "well worth it", "not bad", "works nicely", "very sturdy", "I love it", "great"],
}
THINGS = ["kettle", "lamp", "novel", "film", "hotel", "soup", "tablet", "sofa", "album", "jacket", "tent"]
FILLERS = [
    "it came on a Monday", "my sister chose it", "the box was blue", "we tried it twice", "I read the label",
    "there is a larger one", "the shop is near", "it was raining", "we had guests", "I paid by card",
]  # fmt: skip


def make_reviews(rows=400, labels=("negative", "positive"), seed=0, noise=0.1, shares=None):
    """Each review has three opinions, and each is another class's with probability `noise`."""
    draw = random.Random(seed)

    def review(label):
        moods = [label if draw.random() > noise else draw.choice(labels) for _ in range(3)]
        parts = [f"the {draw.choice(THINGS)} was {draw.choice(PHRASES[mood])}" for mood in moods]
        parts += draw.sample(FILLERS, 3)
        draw.shuffle(parts)
        return ". ".join(part.capitalize() for part in parts) + "."

    chosen = draw.choices(labels, shares, k=rows)
    return pd.DataFrame({"text": [review(label) for label in chosen], "label": chosen})


def distant_negations(rows):
    """Reviews whose class depends on two words that no trigram spans."""
    draw = random.Random(0)
    drawn = [(draw.random() < 0.5, draw.random() < 0.5, *draw.sample(THINGS, 2)) for _ in range(rows)]
    return pd.DataFrame(
        {
            "text": f"{'never' if is_negated else 'always'} {one} {other} {'good' if is_praise else 'bad'}",
            "label": "positive" if is_praise != is_negated else "negative",
        }
        for is_negated, is_praise, one, other in drawn
    )
