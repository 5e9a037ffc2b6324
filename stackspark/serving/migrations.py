"""Bring the stored form of a model from an earlier format up to the present one."""

from typing import Any

# Format 1 named each stored type after its Python class.
_FORMAT_1_TYPES = {
    "Alone": "single_learner",
    "Branch": "feature_pipeline",
    "Cascade": "cascade",
    "Combiner": "final_estimator",
    "CountedTerms": "counted_terms",
    "Decision": "decision",
    "FactorisationMachine": "factorisation_machine",
    "Fitted": "fitted_estimator",
    "Gaussian": "gaussian_nb",
    "HashedTerms": "hashed_terms",
    "Linear": "linear",
    "Neighbours": "neighbours",
    "Network": "network",
    "OneVsRest": "one_vs_rest",
    "Part": "base_learner",
    "Pickled": "pickled",
    "Predictor": "predictor",
    "Projected": "projected",
    "RadialMachine": "radial_machine",
    "Routing": "routing",
    "Selected": "selected",
    "Stack": "stack",
    "Standardised": "standardised",
    "TextSettings": "text_settings",
    "Tokeniser": "tokeniser",
    "Transformer": "transformer",
    "Tree": "decision_tree",
    "TreeEnsemble": "tree_ensemble",
    "Unchanged": "unchanged",
    "VectorSource": "vector_source",
    "VectorStack": "vector_stack",
    "Vectoriser": "vectoriser",
    "Weighted": "weighted",
}
_FORMAT_1_FIELDS = {
    "Branch": {"shaper": "transform", "parts": "learners"},
    "Cascade": {"combiner": "final_estimator"},
    "Part": {"learner": "name"},
    "Stack": {"branches": "pipelines", "combiner": "final_estimator"},
}


def migrate(tree: Any, format_version: int) -> Any:
    """Return `tree`, which `stored.pack` made in that format, as the present format would hold it."""
    return _from_format_1(tree) if format_version == 1 else tree


def _from_format_1(tree: Any) -> Any:
    match tree:
        case list():
            return [_from_format_1(member) for member in tree]
        case {"map": members}:
            return {"map": {name: _from_format_1(member) for name, member in members.items()}}
        case {"type": name, "fields": fields}:
            renamed = _FORMAT_1_FIELDS.get(name, {})
            fields = {renamed.get(field, field): _from_format_1(value) for field, value in fields.items()}
            return {"type": _FORMAT_1_TYPES.get(name, name), "fields": fields}
        case {"type": name}:
            return tree | {"type": _FORMAT_1_TYPES.get(name, name)}
    return tree
