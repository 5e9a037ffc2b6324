"""Fit a cascade on the meta rows that the stack was unsure of, and judge whether it gains anything."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stackspark.metrics import paired_z
from stackspark.model.base_level import Evidence
from stackspark.model.cascade import Cascade, Probabilities, Routing, last_features
from stackspark.model.contest import NOISE, MetaRows, try_candidate
from stackspark.settings.learners import LogisticSettings
from stackspark.transformer.packed import STATES, Transformer

_STEPS = 10
_HEAD_COST = 1.5  # divided among the states' columns


class Attempt(NamedTuple):
    cascade: Cascade
    held_out: Probabilities  # for all the meta rows, from fits that did not see them
    gains: bool  # beyond noise


def choose_routing(plain: Probabilities, budget: float) -> Routing:
    """Thresholds below which lie equal steps of the budget, or fewer rows where confidences tie."""
    confidences = np.append(np.sort(plain.max(axis=1)), np.inf)
    return Routing(confidences[(np.arange(1, _STEPS + 1) / _STEPS * budget * len(plain)).astype(np.int64)])


def try_cascade(
    transformer: Transformer,
    routing: Routing,
    rows: MetaRows,
    plain: Probabilities,
    said: Evidence,
    seed: int,
) -> Attempt:
    """`said` is the transformer's description of the routed rows."""
    routed = routing.routes(plain)
    unsure = MetaRows(said, rows.y[routed], rows.groups[routed], rows.classes)
    head_settings = LogisticSettings(kind="logistic", cost=_HEAD_COST / said[STATES].shape[1])
    head = try_candidate(unsure, [STATES], head_settings, seed)
    features = last_features(plain[routed], head.held_out, said)
    last = try_candidate(
        replace(unsure, features=features), list(features), LogisticSettings(kind="logistic"), seed
    )
    held_out = plain.copy()
    held_out[routed] = np.exp(last.held_out)
    gains = paired_z(held_out.argmax(axis=1) == rows.y, plain.argmax(axis=1) == rows.y) > NOISE
    return Attempt(Cascade(transformer, routing, head.combiner, last.combiner), held_out, gains)
