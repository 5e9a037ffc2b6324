"""Means over seeds, with Student's t intervals. Of differences on the same rows, that is a paired t test."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05


def means(frame: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Each column's mean, and as `<column>_margin` half its 95% interval, which one seed cannot give.

    A seed is one observation: its rows within a group are averaged first.
    """
    by_seed = frame.groupby([*by, "seed"], sort=False)[list(columns)].mean()
    groups = by_seed.groupby(list(by), sort=False)
    margins = groups.sem() * stats.t.ppf(1 - LEVEL / 2, groups.count() - 1)
    table = groups.mean().join(margins, rsuffix="_margin").assign(seeds=groups.size())
    return table[[*(name for it in columns for name in (it, f"{it}_margin")), "seeds"]].reset_index()


def paired_tests(frame: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Test the column `difference` against zero. `direction` is 1 or -1 beyond noise, and otherwise 0."""
    table = means(frame, by, ["difference"])
    freedom = table["seeds"] - 1
    t = table["difference"] / table["difference_margin"] * stats.t.ppf(1 - LEVEL / 2, freedom)
    p = 2 * stats.t.sf(t.abs().mask((table["difference"] == 0) & (freedom > 0), 0), freedom)
    return table.assign(p=p, direction=np.where(p < LEVEL, np.sign(table["difference"]), 0).astype(int))
