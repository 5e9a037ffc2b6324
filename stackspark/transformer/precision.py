"""Choose the numbers that a network computes in, by timing them: processors differ several times over."""

import time
import timeit
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

_WORTH_THE_ROUNDING = 2.0  # how many times as fast coarser numbers must be
_PROBE_TOKENS, _PROBE_WIDTH = 128, 768


class _Int8Linear(nn.Module):
    """Each token has its own scale. With PyTorch's one scale a batch, a result would depend on the batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, scales = _to_int8(layer.weight.detach().float())
        self._scales, self._bias = scales.T, 0 if layer.bias is None else layer.bias.detach().float()

    def forward(self, x: Tensor) -> Tensor:
        rows, scales = _to_int8(x.reshape(-1, x.shape[-1]))
        product = torch._int_mm(rows, self.weight.T).float().mul_(scales).mul_(self._scales).add_(self._bias)
        return product.reshape(*x.shape[:-1], -1)


def in_precision(network: Any, quantised: bool, device: str) -> Any:
    """`network`, changed in place. Only a CPU quantises."""
    if not quantised or device != "cpu":
        return network.to(device, _float_type(device))
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, _Int8Linear(layer))
    return network.float()


def quantising_pays() -> bool:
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
