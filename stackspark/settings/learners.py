"""What each kind of learner can be told. docs/settings.md explains each setting."""

import json
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_serializer,
    model_validator,
)

from stackspark.settings.section import Section

View = Literal["words", "chars", "pairs"]
EXTRA_VIEWS = get_args(View)[1:]  # all but words
Features = Literal["counts", "standardised", "weighted", "strongest", "projected"]

MAX_DENSE_WIDTH = 5_000
_TOLERANCE = 0.002  # L-BFGS stops once two steps lower the objective by less than this share


class LearnerSettings(Section):
    kind: str
    enabled: bool = True
    views: tuple[View, ...] = Field(("words",), min_length=1)
    features: Features = "projected"
    width: int = Field(32, ge=1, le=MAX_DENSE_WIDTH)
    max_rows: NonNegativeInt = 0
    positions: bool = False
    by_length: bool = False
    skips: tuple[str, ...] = ()  # of a meta learner: the base learners that it does without

    @property
    def is_linear(self) -> bool:
        """Whether the score is a sum over terms."""
        return False

    @property
    def gives_probabilities(self) -> bool:
        """Whether the scores are log-probabilities, which can be corrected for other class shares."""
        return self.kind not in ("svm", "sklearn", "mllib")

    @model_validator(mode="after")
    def _views_are_usable(self) -> Self:
        if len(set(self.views)) < len(self.views):
            raise ValueError("views must not repeat")
        if self.by_length and "words" not in self.views:
            raise ValueError("by_length needs the view words; set by_length=false")
        if self.positions and not (self.is_linear and self.features == "weighted" and "words" in self.views):
            raise ValueError("positions needs a linear learner on weighted words; set positions=false")
        return self


class KnnSettings(LearnerSettings):
    kind: Literal["knn"]
    neighbours: PositiveInt = 31
    max_rows: PositiveInt = 2_000


class RpartSettings(LearnerSettings):
    kind: Literal["rpart"]
    max_depth: int = Field(8, ge=1, le=30)
    min_leaf: PositiveInt = 7
    min_split: int = Field(20, ge=2)
    cp: float = Field(0.0, ge=0, le=1)


class NbSettings(LearnerSettings):
    kind: Literal["nb"]
    features: Features = "weighted"
    distribution: Literal["multinomial", "gaussian"] = "multinomial"
    smoothing: PositiveFloat = 0.03

    @property
    def is_linear(self) -> bool:
        return self.distribution == "multinomial"


class LdaSettings(LearnerSettings):
    kind: Literal["lda"]
    shrinkage: float = Field(0.001, ge=0, le=1)

    @property
    def is_linear(self) -> bool:
        return True


class NnetSettings(LearnerSettings):
    kind: Literal["nnet"]
    hidden: int = Field(8, ge=1, le=1_024)
    iterations: PositiveInt = 30
    decay: NonNegativeFloat = 1.0


class SvmSettings(LearnerSettings):
    kind: Literal["svm"]
    features: Features = "weighted"
    kernel: Literal["linear", "rbf"] = "linear"
    cost: PositiveFloat | Literal["auto"] = "auto"
    iterations: PositiveInt = 100
    tolerance: PositiveFloat = _TOLERANCE

    def cost_for(self, rows: int) -> float:
        """The cost to use on that many rows. Large data does better with a lower one."""
        return 0.7 * min(1, 100_000 / rows) ** 0.5 if self.cost == "auto" else self.cost

    @property
    def is_linear(self) -> bool:
        return self.kernel == "linear"


class CtreeSettings(LearnerSettings):
    kind: Literal["ctree"]
    features: Features = "strongest"
    width: int = Field(500, ge=1, le=MAX_DENSE_WIDTH)
    max_rows: PositiveInt = 50_000
    alpha: float = Field(0.05, gt=0, lt=1)
    min_leaf: PositiveInt = 7
    min_split: int = Field(20, ge=2)


class LogisticSettings(LearnerSettings):
    kind: Literal["logistic"]
    cost: PositiveFloat = 1.0
    iterations: PositiveInt = 100
    tolerance: PositiveFloat = _TOLERANCE

    @property
    def is_linear(self) -> bool:
        return True


class CustomSettings(LearnerSettings):
    estimator: Any  # a class's dotted path or, from Python, an instance
    params: dict[str, Any] = Field(default_factory=dict)

    @field_serializer("estimator", "params", when_used="json")
    def _described(self, value: Any) -> Any:
        return described(value)


class SklearnSettings(CustomSettings):
    kind: Literal["sklearn"]


class MllibSettings(CustomSettings):
    kind: Literal["mllib"]
    max_rows: Literal[0] = 0


def described(value: Any) -> Any:
    """`value` as JSON, with a user's object shown by its class and parameters."""

    def describe(item: Any) -> Any:
        if hasattr(item, "extractParamMap"):
            params = {param.name: value for param, value in item.extractParamMap().items()}
        elif hasattr(item, "get_params"):
            params = item.get_params(deep=False)
        else:
            return repr(item)
        return {"class": f"{type(item).__module__}.{type(item).__qualname__}", "params": params}

    return json.loads(json.dumps(value, default=describe))


AnyLearner = Annotated[
    KnnSettings | RpartSettings | NbSettings | LdaSettings | NnetSettings
    | SvmSettings | CtreeSettings | LogisticSettings | SklearnSettings | MllibSettings,
    Field(discriminator="kind"),
]  # fmt: skip
