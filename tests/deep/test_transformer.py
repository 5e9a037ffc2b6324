"""The kinds of model that a user may name."""

import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from stackspark.errors import SetupError
from stackspark.settings import load_settings
from stackspark.transformer.fetching import fetch
from tests.deep.conftest import SMALL_ENCODER

pytestmark = pytest.mark.slow

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MASKED = "distilbert/distilbert-base-uncased"
TEXTS = ["A wonderful, moving film.", "Dull and far too long. " * 300, "\ud800 <br /> [MASK] 好", "<br>"]


def fetched(model, **settings):
    return fetch(
        load_settings("default", {"deep": {"model": str(model), "quantise": False, **settings}}).deep
    )


@pytest.fixture(scope="module")
def encoder():
    return fetched(SMALL_ENCODER)


def cosines(first, second):
    return (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def test_states_are_those_of_the_plain_library(encoder):
    import transformers

    tokeniser, network = (
        kind.from_pretrained(SMALL_ENCODER) for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    states = network(**tokeniser(TEXTS[0], return_tensors="pt"))[0][0].detach().numpy()
    expected = np.concatenate([states.mean(axis=0), states[0]])
    assert encoder.describe(TEXTS)["states"][0] == pytest.approx(expected, abs=0.1)


def test_quantised_states_are_close_and_the_same_in_any_batch(encoder):
    exact, quantised = encoder.describe(TEXTS)["states"], replace(encoder, quantised=True)
    together = quantised.describe(TEXTS)["states"]
    assert (together != exact).any()
    assert cosines(together, exact).min() > 0.98
    assert together.tolist() == [quantised.describe([text])["states"][0].tolist() for text in TEXTS]


def test_a_worker_loads_the_weights_once(encoder):
    assert pickle.loads(pickle.dumps(encoder)).reader() is encoder.reader()


def test_a_classifier_also_gives_its_logits():
    assert fetched(CLASSIFIER).describe(TEXTS[:2])["logits"].argmax(axis=1).tolist() == [1, 0]


def test_a_masked_language_model_is_asked_for_the_verdict():
    import transformers

    from stackspark.transformer.reader import Excerpts

    tokeniser, config = (
        kind.from_pretrained(MASKED) for kind in (transformers.AutoTokenizer, transformers.AutoConfig)
    )
    excerpts = Excerpts(tokeniser, config, 32, "It was {mask}.")
    tokens, focus = excerpts.of("First [MASK] " + "and so on " * 10_000 + "<b>last</b>")
    assert len(tokens) == 32
    assert tokens.index(tokeniser.mask_token_id) == focus
    words = tokeniser.convert_ids_to_tokens(tokens)
    assert words[:2] + words[-6:] == ["[CLS]", "first", "last", "it", "was", "[MASK]", ".", "[SEP]"]


def test_a_local_folder_is_read_or_refused(encoder, tmp_path):
    with pytest.raises(SetupError, match=r"cannot use the transformer .* a folder that holds one"):
        fetched(tmp_path)
    zipfile.ZipFile(encoder.open_archive()).extractall(tmp_path)
    local = fetched(tmp_path)
    assert local.revision == ""
    assert local.describe(TEXTS)["states"].tolist() == encoder.describe(TEXTS)["states"].tolist()
