"""Run a transformer on reviews. This is the only module that imports PyTorch and transformers.

From top to bottom: opening a pretrained network, cutting a review to fit it, choosing the number format
that it computes in, and the `Reader` that puts these together.
"""

import logging
import tempfile
import time
import timeit
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import IO, Any, NamedTuple

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from stackspark.text.cleaning import clean
from stackspark.transformer import LOGITS, STATES

_OPENING_SHARE = 0.25  # The rest of an excerpt is the review's end, where the verdict tends to be.
_MOST_CHARACTERS_A_TOKEN = 20
_WORTH_THE_ROUNDING = 2.0  # Quantising must make a layer this many times as fast.
_PROBE_TOKENS, _PROBE_WIDTH = 128, 768
_LENGTH_STEP = 16
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 256, 8_192


def locate(name: str, revision: str) -> tuple[str, str]:
    """Return a local folder and "", or a name on the hub and the commit that `revision` stands for."""
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder), ""
    with quietly():  # The hub's cache keeps each commit's files in a folder named after it.
        return name, Path(hf_hub_download(name, "config.json", revision=revision or None)).parent.name


def open_pretrained(source: str, revision: str | None = None) -> tuple[Any, Any]:
    """Open the network in bfloat16, and its tokeniser, running none of their code.

    A classifier keeps its head. Any other network loses it.
    """
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with quietly(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # Unused layers, such as a missing pooler, are drawn at random.
        config = transformers.AutoConfig.from_pretrained(source, **options)
        kind: Any = transformers.AutoModel
        if is_made_for(config, "SequenceClassification"):
            kind = transformers.AutoModelForSequenceClassification
        elif config.is_encoder_decoder:
            kind = transformers.AutoModelForTextEncoding
        network = kind.from_pretrained(source, dtype=torch.bfloat16, **options)
        return network.eval(), transformers.AutoTokenizer.from_pretrained(source, **options)


def is_made_for(config: Any, task: str) -> bool:
    return any(name.endswith(f"For{task}") for name in config.architectures or ())


@contextmanager
def quietly() -> Iterator[None]:
    """Hide progress bars, notices of retries, and lists of the weights that we leave out on purpose."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "huggingface_hub"))}
    has_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if has_bars:
            transformers_logging.enable_progress_bar()


class Excerpt(NamedTuple):
    tokens: list[int]
    focus: int  # the token that sums up the review: the prompt's mask, or else the first


class Excerpts:
    """Makes what a transformer is shown: a review's opening, its end, and a prompt for the verdict."""

    def __init__(self, tokeniser: Any, config: Any, max_tokens: int, prompt: str) -> None:
        self._tokeniser = tokeniser
        self.max_tokens = min(
            max_tokens, tokeniser.model_max_length, getattr(config, "max_position_embeddings", max_tokens)
        )
        mask = tokeniser.mask_token if prompt and is_made_for(config, "MaskedLM") else None
        frame = tokeniser(
            " " + prompt.replace("{mask}", mask) if mask else "a", return_special_tokens_mask=True
        )
        start = frame.special_tokens_mask.index(0)
        self._before, self._after = frame.input_ids[:start], frame.input_ids[start:]
        if mask:
            self._focus_from_end = len(self._after) - self._after.index(tokeniser.mask_token_id)
        else:
            self._after, self._focus_from_end = self._after[frame.special_tokens_mask.count(0) :], 0

    def of(self, text: str) -> Excerpt:
        room = self.max_tokens - len(self._before) - len(self._after)
        words = " ".join(clean(text, lowercase=False).encode(errors="replace").decode().split())
        # A review that spells out a special token, such as "[MASK]", stays text.
        tokens = self._tokeniser.encode(
            _ends(words, room * _MOST_CHARACTERS_A_TOKEN),
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
        )
        tokens = self._before + _ends(tokens, room) + self._after
        return Excerpt(tokens, len(tokens) - self._focus_from_end if self._focus_from_end else 0)


def _ends(items: Any, room: int) -> Any:
    """At most `room` items, from the start and the end."""
    opening = int(room * _OPENING_SHARE)
    return items if len(items) <= room else items[:opening] + items[opening - room :]


class _Int8Linear(nn.Module):
    """A linear layer in 8-bit integers, with a scale for each token.

    PyTorch's own has one scale for a whole batch, so a review's result would depend on its neighbours.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, scales = _to_int8(layer.weight.detach().float())
        self._scales, self._bias = scales.T, 0 if layer.bias is None else layer.bias.detach().float()

    def forward(self, x: Tensor) -> Tensor:
        rows, scales = _to_int8(x.reshape(-1, x.shape[-1]))
        product = torch._int_mm(rows, self.weight.T).float().mul_(scales).mul_(self._scales).add_(self._bias)
        return product.reshape(*x.shape[:-1], -1)


def in_precision(network: Any, quantised: bool, device: str) -> Any:
    """Convert `network` in place to the number format that it will compute in. Only a CPU quantises."""
    if not quantised or device != "cpu":
        return network.to(device, _float_type(device))
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, _Int8Linear(layer))
    return network.float()


def quantising_pays() -> bool:
    """Decide by timing a layer, because processors differ several times over."""
    return _seconds(_float_type("cpu")) > _WORTH_THE_ROUNDING * _seconds(torch.int8)


def _float_type(device: str) -> torch.dtype:
    if device != "cpu":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    is_native = _seconds(torch.float32) > _seconds(torch.bfloat16)
    return torch.bfloat16 if is_native else torch.float32


@cache
def _seconds(numbers: torch.dtype) -> float:
    """The processor time of one typical layer in one thread, which other work does not disturb."""
    layer: Any = nn.utils.skip_init(nn.Linear, _PROBE_WIDTH, _PROBE_WIDTH, bias=False).requires_grad_(False)
    layer.weight.fill_(1)
    x = torch.ones(_PROBE_TOKENS, _PROBE_WIDTH)
    run = (
        partial(_Int8Linear(layer), x) if numbers == torch.int8 else partial(layer.to(numbers), x.to(numbers))
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return min(timeit.repeat(run, timer=time.thread_time, number=1, repeat=7))
    finally:
        torch.set_num_threads(threads)


def _to_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    scales = rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-12) / 127
    return (rows / scales).round_().to(torch.int8), scales


class Reader:
    """A loaded transformer.

    Rounding depends on the shape of a batch, and a review's result must not depend on its neighbours. So
    the shape of a review's batch is set by its own length alone.
    """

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
        return {
            name: np.concatenate([batch[name] for batch in batches])[np.argsort(order)] for name in batches[0]
        }

    def _shape(self, tokens: int) -> tuple[int, int]:
        length = min(tokens + -tokens % _LENGTH_STEP, self._excerpts.max_tokens)
        return max(1, (_CPU_BATCH_TOKENS if self._device == "cpu" else _GPU_BATCH_TOKENS) // length), length

    def _run(self, excerpts: list[Excerpt], size: int, length: int) -> dict[str, NDArray[np.float64]]:
        tokens, is_real = np.full((size, length), self._padding), np.zeros((size, length), np.int64)
        for row in range(size):  # A short batch is filled with copies.
            own = excerpts[row % len(excerpts)].tokens
            tokens[row, : len(own)], is_real[row, : len(own)] = own, 1
        ids, mask = (torch.from_numpy(array).to(self._device) for array in (tokens, is_real))
        output = self._network(input_ids=ids, attention_mask=mask)
        states = self._states.float()
        means = (states * mask[:, :, None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        focused = states[range(len(excerpts)), [excerpt.focus for excerpt in excerpts]]
        found: dict[str, Any] = {STATES: torch.cat([means[: len(excerpts)], focused], dim=1)}
        if "logits" in output:
            found[LOGITS] = output.logits[: len(excerpts)]
        return {name: tensor.cpu().double().numpy() for name, tensor in found.items()}
