"""The peers. Labels are integers from 0. To train one in a process of its own:

python scripts/benchmarks/peers.py NAME TRAIN.parquet MODEL_DIR
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

Predict = Callable[[list[str]], Any]

NAMES = ["scikit-learn SVM", "scikit-learn stack", "fastText", "MLlib linear", "MLlib stack"]

_LARGE_FROM_ROWS = 100_000  # from here fastText's default of 5 epochs is enough
_PUNCTUATION = re.compile(r"""([.,!?;:()"/\u3000-\u9fff\uff00-\uffef])""")


def scikit_learn(train: Path, model: Path, chars: bool, stacked: bool) -> Predict:
    import joblib
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    views = [TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)]
    if chars:
        views.append(TfidfVectorizer(analyzer="char", ngram_range=(1, 4), min_df=2, sublinear_tf=True))
    reviews = pd.read_parquet(train)
    pipeline = make_pipeline(make_union(*views), _scikit_learn_stack() if stacked else LinearSVC(C=0.5))
    joblib.dump(pipeline.fit(reviews.text, reviews.label), model / "model.joblib")
    return pipeline.predict


def _scikit_learn_stack() -> Any:
    from sklearn.decomposition import TruncatedSVD
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.ensemble import StackingClassifier
    from sklearn.feature_selection import SelectKBest, chi2
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer
    from sklearn.svm import LinearSVC
    from sklearn.tree import DecisionTreeClassifier

    def projected(learner: Any) -> Any:
        return make_pipeline(
            SelectKBest(chi2, k=10_000), TruncatedSVD(32, n_iter=3, random_state=0), Normalizer(), learner
        )

    def tree(criterion: str) -> Any:
        learner = DecisionTreeClassifier(
            criterion=criterion, max_depth=20, min_samples_leaf=7, random_state=0
        )
        return make_pipeline(SelectKBest(chi2, k=500), learner)

    members = {
        "svm": LinearSVC(C=0.5),
        "nb": MultinomialNB(alpha=0.1),
        "lda": projected(LinearDiscriminantAnalysis()),
        "knn": projected(KNeighborsClassifier(31)),
        "nnet": projected(MLPClassifier((8,), solver="lbfgs", max_iter=30, random_state=0)),
        "rpart": tree("gini"),
        "ctree": tree("entropy"),  # scikit-learn has no conditional inference tree
    }
    return StackingClassifier(list(members.items()), cv=5, n_jobs=2)


def for_fasttext(text: str) -> str:
    return " ".join(_PUNCTUATION.sub(r" \1 ", text.lower().replace("<br />", " ")).split())


def fast_text(train: Path, model: Path) -> Predict:
    import fasttext

    reviews = pd.read_parquet(train).sample(frac=1, random_state=0)
    with (model / "train.txt").open("w") as lines:
        lines.writelines(
            f"__label__{label} {for_fasttext(text)}\n"
            for text, label in zip(reviews.text, reviews.label, strict=True)
        )
    epochs = 10 if len(reviews) < _LARGE_FROM_ROWS else 5
    fitted = fasttext.train_supervised(
        str(model / "train.txt"), wordNgrams=2, dim=10, epoch=epochs, lr=0.5, thread=2, verbose=0
    )
    fitted.save_model(str(model / "model.bin"))
    (model / "train.txt").unlink()
    return _fast_text_predictor(fitted)


def load_fast_text(model: Path) -> Predict:
    import fasttext

    return _fast_text_predictor(fasttext.load_model(str(model / "model.bin")))


def _fast_text_predictor(fitted: Any) -> Predict:
    return lambda texts: [
        int(best[0].removeprefix("__label__")) for best in fitted.predict(list(map(for_fasttext, texts)))[0]
    ]


def mllib(spark: Any, train: Path, model: Path, stacked: bool) -> Predict:
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml import classification as learners
    from pyspark.ml import feature as features

    reviews = spark.read.parquet(str(train))
    rows, classes = reviews.count(), reviews.select("label").distinct().count()
    reviews = reviews.repartition(max(2, rows // 50_000)).cache()
    stages = [
        features.RegexTokenizer(
            inputCol="text", outputCol="words", pattern=r"\p{IsHan}|[\p{L}\d']+", gaps=False
        ),
        features.NGram(inputCol="words", outputCol="pairs"),
        features.SQLTransformer(statement="SELECT *, concat(words, pairs) AS terms FROM __THIS__"),
        features.HashingTF(inputCol="terms", outputCol="counts", numFeatures=2**18, binary=True),
        features.IDF(inputCol="counts", outputCol="weighted", minDocFreq=2),
        features.Normalizer(inputCol="weighted", outputCol="wide"),
    ]
    if stacked:
        stages.append(
            features.CountVectorizer(inputCol="words", outputCol="narrow", vocabSize=2_000, binary=True)
        )
    fitted = [Pipeline(stages=stages).fit(reviews)]
    vectors = fitted[0].transform(reviews).select("label", "wide", *["narrow"] * stacked).cache()
    linear = learners.LogisticRegression(
        featuresCol="wide", maxIter=25, regParam=0.1 / rows, standardization=False
    )
    if stacked:
        width = len(fitted[0].stages[-1].vocabulary)
        members = [
            linear,
            learners.NaiveBayes(featuresCol="wide", smoothing=0.1),
            learners.DecisionTreeClassifier(featuresCol="narrow", maxDepth=10, seed=0),
            learners.MultilayerPerceptronClassifier(
                featuresCol="narrow", layers=[width, 16, classes], maxIter=30, seed=0
            ),
        ]
        for at, member in enumerate(members):
            member.setParams(rawPredictionCol=f"raw{at}", probabilityCol=f"p{at}", predictionCol=f"y{at}")
        first, second = vectors.randomSplit([0.7, 0.3], seed=0)
        fitted += [member.fit(first) for member in members]
        blend = [
            features.VectorAssembler(inputCols=["raw0", "p1", "p2", "p3"], outputCol="features"),
            learners.LogisticRegression(maxIter=25),
        ]
        fitted.append(
            Pipeline(stages=blend).fit(
                PipelineModel(fitted[1:]).transform(second).drop("wide", "narrow").cache()
            )
        )
    else:
        fitted.append(linear.fit(vectors))
    pipeline = PipelineModel(fitted)
    pipeline.write().overwrite().save(str(model))

    def predict(texts: list[str]) -> list[float]:
        scored = pipeline.transform(spark.createDataFrame(pd.DataFrame({"text": texts})))
        return [row.prediction for row in scored.select("prediction").collect()]

    return predict


def train(name: str, reviews: Path, model: Path, chars: bool = False) -> Predict:
    model.mkdir(parents=True, exist_ok=True)
    if name == "fastText":
        return fast_text(reviews, model)
    if name.startswith("scikit-learn"):
        return scikit_learn(reviews, model, chars, name.endswith("stack"))
    from stackspark.cli.session import spark_session  # our settings for a long job

    with spark_session() as spark:
        return mllib(spark, reviews, model, name.endswith("stack"))


if __name__ == "__main__":
    train(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
