"""Convert between the meta rows and the table that users see as `metaFrame`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stackspark.ensemble.decision import Label
from stackspark.ensemble.meta_features import CLASS_SUFFIX
from stackspark.ensemble.selection import MetaRows
from stackspark.learners.scores import Scores, per_class

KEY, LABEL, GROUP, STACK = "row_key", "label", "fold_group", "stack_probability"


def to_table(
    rows: MetaRows, keys: Any, labels: Sequence[Label], stack: Scores, with_classes: bool
) -> pa.Table:
    """With more than two classes, a feature has a column for each: `<feature>:<label>`."""
    label_values = pa.array(labels)
    columns = {KEY: keys, LABEL: label_values.take(rows.y)}
    for name, values in rows.features.items():
        if values.shape[1] == 1:
            columns[name] = values[:, 0]
        else:
            columns |= {f"{name}:{label}": values[:, at] for at, label in enumerate(labels)}
        if with_classes and "_" not in name:
            columns[name + CLASS_SUFFIX] = label_values.take(per_class(values).argmax(axis=1))
    return with_probabilities(pa.table({**columns, GROUP: rows.groups}), labels, np.exp(stack))


def with_probabilities(table: pa.Table, labels: Sequence[Label], probabilities: np.ndarray) -> pa.Table:
    added = {f"{STACK}:{label}": probabilities[:, at] for at, label in enumerate(labels)}
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added)


def from_table(table: pa.Table, labels: Sequence[Label]) -> tuple[MetaRows, np.ndarray]:
    """Return the meta rows, and the stack's out-of-fold probabilities for them."""
    columns: dict[str, list[np.ndarray]] = {}
    for name in table.column_names:
        if name not in (KEY, LABEL, GROUP) and pa.types.is_floating(table[name].type):
            columns.setdefault(name.partition(":")[0], []).append(table[name].to_numpy())
    features = {
        name: np.column_stack(arrays) for name, arrays in columns.items() if not name.endswith(CLASS_SUFFIX)
    }
    probabilities = features.pop(STACK)
    y = pc.index_in(table[LABEL], pa.array(labels, table[LABEL].type)).to_numpy().astype(np.int64)
    return MetaRows(features, y, table[GROUP].to_numpy(), len(labels)), probabilities
