"""Run a transformer on reviews, in batches whose shape depends on nothing but each review's own length.

Rounding depends on a batch's shape, and a review's result must not depend on its neighbours.
"""

import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from threading import Lock
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

from stackspark.transformer.excerpts import Excerpt, Excerpts
from stackspark.transformer.loading import open_pretrained
from stackspark.transformer.packed import LOGITS, STATES
from stackspark.transformer.precision import in_precision

_LENGTH_STEP = 16
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 256, 8_192


class Reader:
    def __init__(
        self, archive: IO[bytes], max_tokens: int, prompt: str, quantised: bool, device: str
    ) -> None:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            zipfile.ZipFile(archive).extractall(folder)
            network, tokeniser = open_pretrained(folder)
        self._excerpts = Excerpts(tokeniser, network.config, max_tokens, prompt)
        self._network, self._device = in_precision(network, quantised, device), device
        self._padding = network.config.pad_token_id = tokeniser.pad_token_id or tokeniser.eos_token_id or 0
        # A classifier returns only its logits, so the states are caught on their way to its head.
        self._states, self._in_use = torch.empty(0), Lock()
        self._network.base_model.register_forward_hook(lambda _, __, out: setattr(self, "_states", out[0]))

    def describe(self, texts: Sequence[str]) -> dict[str, NDArray[np.float64]]:
        with self._in_use, torch.inference_mode():
            excerpts, by_shape = [self._excerpts.of(text) for text in texts], defaultdict(list)
            for row, excerpt in enumerate(excerpts):
                size, length = self._shape(len(excerpt.tokens))
                # A batch with no padding takes another path through attention.
                by_shape[size, length, len(excerpt.tokens) == length].append(row)
            order, batches = [], []
            for (size, length, _), rows in by_shape.items():
                order += rows
                for start in range(0, len(rows), size):
                    batches.append(
                        self._run([excerpts[row] for row in rows[start : start + size]], size, length)
                    )
        return {name: np.concatenate([it[name] for it in batches])[np.argsort(order)] for name in batches[0]}

    def _shape(self, tokens: int) -> tuple[int, int]:
        length = min(tokens + -tokens % _LENGTH_STEP, self._excerpts.max_tokens)
        return max(1, (_CPU_BATCH_TOKENS if self._device == "cpu" else _GPU_BATCH_TOKENS) // length), length

    def _run(self, excerpts: list[Excerpt], size: int, length: int) -> dict[str, NDArray[np.float64]]:
        tokens, is_real = np.full((size, length), self._padding), np.zeros((size, length), np.int64)
        for row in range(size):  # a short batch is filled with copies
            own = excerpts[row % len(excerpts)].tokens
            tokens[row, : len(own)], is_real[row, : len(own)] = own, 1
        ids, mask = (torch.from_numpy(it).to(self._device) for it in (tokens, is_real))
        output = self._network(input_ids=ids, attention_mask=mask)
        states = self._states.float()
        means = (states * mask[:, :, None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        focused = states[range(len(excerpts)), [it.focus for it in excerpts]]
        found: dict[str, Any] = {STATES: torch.cat([means[: len(excerpts)], focused], dim=1)}
        if "logits" in output:
            found[LOGITS] = output.logits[: len(excerpts)]
        return {name: it.cpu().double().numpy() for name, it in found.items()}
