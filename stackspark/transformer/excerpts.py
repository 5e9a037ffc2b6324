"""What a transformer is shown of a review: its opening, its end, and a prompt that asks for the verdict."""

from typing import Any, NamedTuple

from stackspark.text.cleaning import clean
from stackspark.transformer.loading import is_made_for

_OPENING_SHARE = 0.25  # a verdict tends to come last
_MOST_CHARACTERS_A_TOKEN = 20


class Excerpt(NamedTuple):
    tokens: list[int]
    focus: int  # the token that sums up the review: the prompt's mask, or else the first


class Excerpts:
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
    opening = int(room * _OPENING_SHARE)
    return items if len(items) <= room else items[:opening] + items[opening - room :]
