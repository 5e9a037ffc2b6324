"""Names for added columns."""

from collections.abc import Iterable


def unused_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The wanted names, with `_2`, `_3`... added where Spark, which ignores case, would see a repeat."""
    seen = {name.lower() for name in taken}
    names = []
    for name in wanted:
        candidate, number = name, 1
        while candidate.lower() in seen:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(candidate.lower())
        names.append(candidate)
    return names
