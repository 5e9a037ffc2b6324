"""Open a transformer through Hugging Face's library, as weights and never as code."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from transformers.utils import logging as transformers_logging


def locate(name: str, revision: str) -> tuple[str, str]:
    """A local folder; or a name on the hub, with the commit that `revision` stands for."""
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder), ""
    with quietly():  # the hub's cache keeps each commit's files in a folder of that name
        return name, Path(hf_hub_download(name, "config.json", revision=revision or None)).parent.name


def open_pretrained(source: str, revision: str | None = None) -> tuple[Any, Any]:
    """The network in bfloat16, and its tokeniser. A classifier keeps its head, and any other loses it."""
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with quietly(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # unused parts, such as a missing pooler, are drawn at random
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
    """Without progress bars, notices of retries, or lists of the weights that we leave out on purpose."""
    levels = {(it := logging.getLogger(name)): it.level for name in ("transformers", "huggingface_hub")}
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
