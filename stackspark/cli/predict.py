"""`stackspark predict`. No Spark."""

import sys
from collections.abc import Iterator

from stackspark.model.predictor import load

_BLOCK_BYTES = 1 << 20


def run(texts: list[str] | None, path: str, explain: bool, trust_pickle: bool) -> None:
    predictor = load(path, trust_pickle=trust_pickle)
    for batch in [texts] if texts else _lines():
        print(*("" if it is None else it for it in predictor.predict(batch)), sep="\n", flush=True)


def _lines() -> Iterator[list[str]]:
    """Whatever lines have arrived: large batches from a file, and an answer at once for a person or a pipe."""
    pending = b""
    while block := sys.stdin.buffer.read1(_BLOCK_BYTES):  # type: ignore[attr-defined]
        *lines, pending = (pending + block).split(b"\n")
        if lines:
            yield [line.decode("utf-8-sig", "replace").removesuffix("\r") for line in lines]
    if pending:
        yield [pending.decode("utf-8-sig", "replace")]
