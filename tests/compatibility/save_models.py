"""Save small models, and their answers, with the stackspark that is installed.

    python -m tests.compatibility.save_models FOLDER [NAME...]

Run it once for each new model format. The folders that it made for earlier formats never change.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from pyspark.ml import Pipeline
from pyspark.sql import SparkSession
lazy import torch

from stackspark import ReviewVectoriser, SentimentStack, StackingClassifier
from tests.corpus import FILLERS, PHRASES, THINGS, make_reviews
from tests.spark.test_word_order import ENGLISH, hearsay
from tests.spark.test_word_order import fit as fit_hearsay
lazy from stackspark.transformer import packed, reader

TEXTS = [
    *make_reviews(20, seed=9, noise=0.5).text,
    "myself so well dull. others then quite great.",
    "Superb!",
    "qwzx plmk.",
    "It was raining",
    "The LAMP wasn’t <b>great</b> :( &amp; İyi 很好 :)",
]
ONLY_PAIRS = {
    "learners.svm": {"views": ["pairs"], "positions": False, "by_length": False},
    "learners.nb.enabled": False,
    "learners.lda.enabled": False,
}
STARS = {"negative": 1, "neutral": 3, "positive": 5}


def five_classes():
    reviews = make_reviews(200, tuple(STARS))
    stars = reviews.label.map(STARS)
    return reviews.assign(
        label=stars + reviews.text.str.contains("Monday") * ((stars == 1) * 1 - (stars == 5))
    )


def routed_views():
    """Words settle half of the reviews. Of the rest, some need the network, and some the characters."""
    labels, draw = ["negative", "positive"], random.Random(0)
    unseen_words = [
        (f"{draw.choice(ENGLISH['moods'][label])}{row} so", label) for row, label in enumerate(labels * 200)
    ]
    parts = [
        make_reviews(1_900, noise=0)[["text", "label"]],
        hearsay(1_500, labels, ENGLISH),
        pd.DataFrame(unseen_words, columns=["text", "label"]),
    ]
    changes = {"learners.svm.views": ["words", "chars"], "meta.learners.lean.enabled": True}
    model = fit_hearsay(pd.concat(parts), **changes, **{"network.budget": 0.6, "text.words.max_terms": 2_000})
    assert model.stack.words_estimator
    return model


def tiny_transformer(folder):
    """An untrained encoder whose first dimensions hold each word's mood, so that it helps the stack."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    moods = {word: label for label, phrases in PHRASES.items() for word in " ".join(phrases).lower().split()}
    words = sorted({*moods, *THINGS, *" ".join(FILLERS).lower().split(), "the", "was", "."})
    vocabulary = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    network = BertModel(BertConfig(vocab_size=len(vocabulary), max_position_embeddings=64, **sizes))
    for word, label in moods.items():
        network.embeddings.word_embeddings.weight.data[vocabulary[word], STARS[label]] = 1
    network.save_pretrained(folder)
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)


def deep(spark):
    # The stack knows too few terms to judge most reviews, which leaves the transformer something to add.
    settings = {"text.words": {"ngrams": [1, 1], "max_terms": 30}, "deep.budget": 0.6, "deep.quantise": False}
    previous = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # so that the model records a name, and not a path
        tiny_transformer("tiny-encoder")
        estimator = SentimentStack(preset="fast", settings=settings | {"deep.model": "tiny-encoder"})
        model = estimator.fit(spark.createDataFrame(make_reviews(400, noise=0)))
        os.chdir(previous)
    assert model.has_cascade
    return model


def answers_in(numbers, predictor):
    """What a cascade answers on a processor that prefers this number format."""
    packed._loaded.clear()
    with patch.object(reader, "_float_type", return_value=getattr(torch, numbers)):
        return {"labels": predictor.predict(TEXTS), "probabilities": predictor.predict_proba(TEXTS).tolist()}


def main(folder, *names):
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    spark = SparkSession.builder.master("local[2]").config("spark.sql.shuffle.partitions", 2).getOrCreate()
    reviews = spark.createDataFrame(make_reviews(150, noise=0.3))
    fits = {
        "default": lambda: SentimentStack().fit(reviews),
        "five_classes": lambda: SentimentStack().fit(spark.createDataFrame(five_classes())),
        "classic": lambda: SentimentStack(preset="classic").fit(reviews),
        "deep": lambda: deep(spark),
        "word_order": lambda: fit_hearsay(hearsay(1_500, ["negative", "positive"], ENGLISH)),
        "routed_views": routed_views,
        "pairs": lambda: SentimentStack(preset="fast", settings=ONLY_PAIRS).fit(reviews),
        "started": lambda: SentimentStack(startFrom=os.path.relpath(folder / "default")).fit(
            make_reviews(40, seed=5)
        ),
        "two_stages": lambda: Pipeline(stages=[ReviewVectoriser(), StackingClassifier()]).fit(reviews),
        "spark_written": lambda: SentimentStack(preset="fast").fit(reviews),
    }
    folder, texts = Path(folder).absolute(), spark.createDataFrame([(text,) for text in TEXTS], ["text"])
    answers_file = folder / "answers.json"
    answers = json.loads(answers_file.read_text())["models"] if answers_file.exists() else {}
    for name in names or fits:
        model = fits[name]()
        model.save(f"file://{folder}/{name}" if name == "spark_written" else str(folder / name))
        if name == "deep":
            answers[name] = {
                numbers: answers_in(numbers, model.fitted) for numbers in ("bfloat16", "float32")
            }
            continue
        rows = model.transform(texts).collect()
        answers[name] = {
            "labels": [row.predictedLabel for row in rows],
            "probabilities": [row.probability.toArray().tolist() for row in rows],
        }
    for checksum in folder.rglob(".*.crc"):
        checksum.unlink()
    answers_file.write_text(json.dumps({"texts": TEXTS, "models": answers}) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
