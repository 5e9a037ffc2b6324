from itertools import product
from string import ascii_lowercase

import pytest

from stackspark.settings import load_settings
from stackspark.text.vectoriser import Tokeniser, Vectoriser, counted_terms

pytestmark = pytest.mark.slow

REVIEWS = 200
SPARSITIES = (0.5, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995)


def test_the_sparsity_rule_keeps_tms_terms(run_r, tmp_path):
    # One word for every count of reviews, so that every threshold has a word exactly on it.
    words = ["w" + "".join(letters) for letters in product(ascii_lowercase, repeat=2)][:REVIEWS]
    texts = [" ".join(2 * words[review:]) for review in range(REVIEWS)]
    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n")
    printed = run_r("sparsity.R", tmp_path / "texts.txt", *SPARSITIES).splitlines()

    for sparsity, theirs in zip(SPARSITIES, printed, strict=True):
        changes = {"text.words.sparsity": sparsity, "text.stem": False, "text.lemmatise": False}
        tokeniser = Tokeniser(load_settings("paper", changes).text)
        tally = tokeniser.document_frequencies(texts, ["words"])["words"]
        terms = counted_terms(tally, tokeniser.settings.words, REVIEWS, "words")
        columns = Vectoriser(tokeniser, {"words": terms}).views(words).order.columns[:, 0]
        assert {word for word, column in zip(words, columns, strict=True) if column >= 0} == set(
            theirs.split()
        )
