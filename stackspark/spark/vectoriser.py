"""The text pipeline as a Spark ML stage, which gives named views of each review."""

from typing import Any, get_args

import pyarrow as pa
from pyspark import keyword_only
from pyspark.ml import Estimator
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, IntegerType, StructField, StructType

from stackspark.errors import SettingsError
from stackspark.settings.learners import View
from stackspark.spark.dataset.rows import Roles, read_rows
from stackspark.spark.dataset.sources import (
    ORDER,
    REVIEW,
    TERMS_PER_TOKEN,
    TextSource,
    text_payload,
    view_column,
)
from stackspark.spark.runtime.columns import require_new, review_column
from stackspark.spark.runtime.tasks import Batches
from stackspark.spark.runtime.vectors import to_vectors
from stackspark.spark.stages.params import AnyFrame, StageParams
from stackspark.spark.stages.persistence import SavedModel
from stackspark.spark.training.vocabulary import fit_vectoriser, make_tokeniser
from stackspark.text.vectoriser import Vectoriser, Views

_VIEWS = [*get_args(View), ORDER]


class _VectoriserParams(StageParams, HasInputCol, HasOutputCol):
    views: Param[list[str]] = Param(
        Params._dummy(), "views", f"the views to add, from {_VIEWS}", TypeConverters.toListString
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(inputCol="text", outputCol="features", views=_VIEWS)

    def getViews(self) -> list[str]:
        views = self.getOrDefault(self.views)
        if "words" not in views or not set(views) <= set(_VIEWS):
            raise SettingsError(f"`views` must hold 'words', and may add {_VIEWS[1:]}; not {views}")
        return [view for view in _VIEWS if view in views]


class ReviewVectoriser(
    Estimator["ReviewVectoriserModel"], _VectoriserParams, DefaultParamsReadable, DefaultParamsWritable
):
    """Learn a vocabulary of n-grams and pairs of words, for `StackingClassifier` or any of MLlib's stages.

    `fit` takes a Spark or a pandas DataFrame.

    Parameters
    ----------
    inputCol : str, default "text"
        The reviews, as text or as arrays of tokens.
    outputCol : str, default "features"
        The name of the words' column. The other views add their own names to it.
    views : list of str, optional
        Which of "words", "chars", "pairs" and "order" to add. By default all four; "words" is always needed.
    preset : str, default "default"
        The named group of settings to start from. Only its `text` settings matter here.
    settings : dict, optional
        Settings to change, nested or dotted, as in ``{"text.stem": True}``.

    Examples
    --------
    >>> from stackspark import ReviewVectoriser
    >>> ReviewVectoriser().fit(reviews).transform(reviews).columns
    ['text', 'label', 'features', 'features_chars', 'features_pairs', 'features_order']
    """

    @keyword_only
    def __init__(
        self,
        *,
        inputCol: str = "text",
        outputCol: str = "features",
        views: list[str] | None = None,
        preset: str = "default",
        settings: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.setParams(**self._input_kwargs)

    def _fit(self, dataset: AnyFrame) -> ReviewVectoriserModel:
        dataset, settings = self._as_spark(dataset), self.resolve_settings()
        tokeniser, views = make_tokeniser(settings.text), [view for view in self.getViews() if view != ORDER]
        payload = text_payload(dataset, self.getInputCol(), "inputCol")
        with read_rows(dataset, payload, Roles(F.lit(0)), settings.seed) as rows:
            return self._copyValues(ReviewVectoriserModel(fit_vectoriser(rows, tokeniser, views)))


class ReviewVectoriserModel(SavedModel, _VectoriserParams):
    """A fitted `ReviewVectoriser`. `transform` takes a Spark or a pandas DataFrame, and adds these columns.

    - `features` is a vector of word n-gram counts.
    - `features_chars` is a vector of character n-gram counts.
    - `features_pairs` is a vector of counts of the pairs of words that lie near each other.
    - `features_order` has, for each token in turn, the indices of the word n-grams that start there, or -1.

    Attributes
    ----------
    fitted : Vectoriser
        The tokeniser and the vocabularies.

    Examples
    --------
    >>> import pandas as pd
    >>> from stackspark import ReviewVectoriser
    >>> texts = pd.DataFrame({"text": ["good, good", "good"]})
    >>> ReviewVectoriser(views=["words"]).fit(texts).transform(texts).features[0]
    SparseVector(1, {0: 2.0})
    """

    fitted: Vectoriser

    def _transform(self, dataset: AnyFrame) -> Any:
        return self._add_columns(dataset, self._with_views)

    def _with_views(self, dataset: DataFrame) -> DataFrame:
        views, source = self.getViews(), TextSource(self.fitted)
        counted = [view for view in views if view != ORDER]
        if missing := set(counted) - set(source.view_names):
            raise SettingsError(
                f"this vectoriser was fitted without the view {missing.pop()!r}; fit it again"
            )
        added = [self._field(view) for view in views]
        for field in added:
            require_new(dataset, field.name, "outputCol")
        schema = StructType([*dataset.schema.fields, *added])
        names = schema.names

        # A UDF cannot return MLlib's vectors from Arrow, so we use mapInArrow, which needs every column.
        def add_views(batches: Batches) -> Batches:
            for batch in batches:
                *originals, reviews = batch.columns
                for chunk, batch_views in source.views(pa.table({REVIEW: reviews}), counted):
                    arrays = [_to_arrow(batch_views, view) for view in views]
                    yield pa.record_batch([*(cells[chunk] for cells in originals), *arrays], names=names)

        review = review_column(dataset, self.getInputCol(), "inputCol")
        sent = dataset.select("*", review)
        # mapInArrow looks its input up by name, and fails on a name that has a dot or is repeated.
        return sent.toDF(*(f"c{at}" for at in range(len(sent.columns)))).mapInArrow(add_views, schema)

    def _field(self, view: str) -> StructField:
        name = view_column(self.getOutputCol(), view)
        if view == ORDER:
            shortest, longest = self.fitted.tokeniser.settings.words.ngrams
            return StructField(
                name, ArrayType(IntegerType()), metadata={TERMS_PER_TOKEN: longest - shortest + 1}
            )
        return StructField(
            name, VectorUDT(), metadata={"ml_attr": {"num_attrs": self.fitted.vocabularies[view].width}}
        )


def _to_arrow(views: Views, view: str) -> pa.Array:
    if view != ORDER:
        return to_vectors(views.counts[view])
    assert views.order is not None
    offsets, columns = views.order
    return pa.ListArray.from_arrays(pa.array(offsets * columns.shape[1], pa.int32()), columns.ravel())
