from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stackspark.errors import InputError
from stackspark.settings import load_settings
from stackspark.sparse import to_dense
from stackspark.text import counting
from stackspark.text.ngrams import KEY_MASK, LOW_MASK
from stackspark.text.vectoriser import Tokeniser, Vectoriser, chunks, counted_terms
from stackspark.text.vocabulary import CountedTerms, HashedTerms
from tests.corpus import make_reviews

REVIEWS = st.lists(st.lists(st.sampled_from(["a", "b", "c", "dd"]), max_size=8).map(" ".join), min_size=1)


def fitted(texts, view="words", **terms):
    tokeniser = Tokeniser.latest(load_settings("default", {f"text.{view}": {"min_reviews": 1, **terms}}).text)
    tally = tokeniser.document_frequencies(texts, [view])[view]
    return Vectoriser(
        tokeniser, {view: counted_terms(tally, tokeniser.settings.terms(view), len(texts), view)}
    )


def plain_ngrams(items, shortest, longest):
    sizes = range(shortest, longest + 1)
    return Counter(tuple(items[at : at + n]) for n in sizes for at in range(len(items) - n + 1))


@pytest.mark.parametrize(("view", "items"), [("words", str.split), ("chars", list)])
@given(texts=REVIEWS, shortest=st.integers(1, 2), extra=st.integers(0, 2))
def test_counts_match_a_plain_counter(view, items, texts, shortest, extra):
    texts = [*texts, "a b c dd a"]
    matrix = to_dense(fitted(texts, view, ngrams=[shortest, shortest + extra]).views(texts).counts[view])
    counters = [plain_ngrams(items(text), shortest, shortest + extra) for text in texts]
    expected = [[counter[term] for counter in counters] for term in set().union(*counters)]
    assert sorted(matrix.T.tolist()) == sorted(expected)


@given(REVIEWS, REVIEWS)
def test_tallies_of_parts_merge_into_the_tally_of_the_whole(first, second):
    tokeniser = Tokeniser.latest(load_settings().text)
    parts = [
        tokeniser.document_frequencies(texts, ["words"])["words"] for texts in (first, second, first + second)
    ]
    assert counting.merge(parts[:2]).tolist() == parts[2].tolist()


@given(st.sets(st.integers(1, 2**40 - 1), min_size=2, max_size=300))
def test_a_vocabulary_finds_its_own_keys_and_no_others(numbers):
    keys = np.array(sorted(numbers), np.uint64) << np.uint64(24)
    known, unknown = keys[::2].copy(), np.append(keys[1::2], np.uint64(0))
    assert CountedTerms(known).columns(known).tolist() == list(range(len(known)))
    assert set(CountedTerms(known).columns(unknown)) == {-1}


@pytest.mark.parametrize(
    ("terms", "width"), [({}, 4), ({"min_reviews": 2}, 3), ({"sparsity": 0.5}, 2), ({"max_terms": 1}, 1)]
)
def test_rare_terms_are_dropped(terms, width):
    vectoriser = fitted(["a b c d d d", "a b c", "a b", "a"], ngrams=[1, 1], **terms)
    assert vectoriser.vocabularies["words"].width == width
    assert vectoriser.views(["a"]).counts["words"].columns.tolist() == [0]


def test_an_empty_vocabulary_is_refused():
    with pytest.raises(InputError, match="no word is common enough"):
        fitted(["one", "two"], min_reviews=2)


def test_hashing_gives_every_term_a_column():
    vectoriser = Vectoriser(Tokeniser.latest(load_settings().text), {"words": HashedTerms(1_000)})
    counts = vectoriser.views(["never seen before"]).counts["words"]
    assert counts.values.sum() == 6
    assert counts.columns.max() < 1_000


def test_the_order_view_keeps_positions():
    order = fitted(["a b"], ngrams=[1, 2]).views(["a b", "b x a"]).order
    (a, a_b), (b, _) = order.columns[:2]
    assert order.offsets.tolist() == [0, 2, 5]
    assert order.columns.tolist() == [[a, a_b], [b, -1], [b, -1], [-1, -1], [a, -1]]


def test_tokens_from_elsewhere_give_the_same_words():
    vectoriser = fitted(["not very good", "good"])
    from_text, from_tokens = vectoriser.views(["not very good"]), vectoriser.views([["Not", "very", "good"]])
    assert (to_dense(from_text.counts["words"]) == to_dense(from_tokens.counts["words"])).all()


def test_another_language_is_unfamiliar():
    vectoriser = fitted(make_reviews().text.tolist(), min_reviews=2)
    assert vectoriser.familiarity(make_reviews(seed=1).text.tolist()) > 0.9
    assert vectoriser.familiarity(["La lámpara llegó rota. No la recomiendo."]) < 0.3


def test_chunks_cover_every_review_once():
    reviews = ["x" * 300_000] * 9 + [""] * 5_000
    assert [review for chunk in chunks(reviews) for review in reviews[chunk]] == reviews
    assert max(sum(map(len, reviews[chunk])) for chunk in chunks(reviews)) <= 900_000


def test_the_keys_of_saved_vocabularies_never_change():
    tally = Tokeniser.latest(load_settings().text).document_frequencies(["not good"], ["words"])["words"]
    assert (tally & LOW_MASK).tolist() == [1, 1, 1]
    assert [hex(key) for key in tally & KEY_MASK] == [
        "0x5840031570000000",
        "0x6ab92c41d7000000",
        "0xab30141813000000",
    ]


def character_keys(text, sizes):
    tokeniser = Tokeniser.latest(load_settings("default", {"text.chars.ngrams": sizes}).text)
    return [key for key in tokeniser.grams(tokeniser.tokens([text]), "chars").keys.tolist() if key]


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=9), min_size=1, max_size=4), st.integers(1, 5))
def test_a_pair_has_the_key_of_its_bigram_however_far_apart_its_words_are(reviews, window):
    text = {"pairs.window": window, "words.ngrams": [2, 2]}
    tokeniser = Tokeniser.latest(load_settings("default", {"text": text}).text)
    keys, offsets = tokeniser.grams(tokeniser.tokens(reviews), "pairs")
    for words, start, end in zip(reviews, offsets, offsets[1:], strict=False):
        near = [[word, other] for at, word in enumerate(words) for other in words[at + 1 : at + 1 + window]]
        bigrams = tokeniser.grams(tokeniser.tokens(near), "words").keys
        assert [key for key in keys[start:end] if key] == [key for key in bigrams if key]


def test_character_ngrams_suit_each_script_within_one_review():
    assert character_keys("very good", "auto") == character_keys("very good", [5, 5])
    for text in ("房间很干净", "정말재밌어요"):
        assert character_keys(text, "auto") == character_keys(text, [3, 3])
    mixed = character_keys("superb 房间很干净", "auto")
    assert {*character_keys("superb", [5, 5]), *character_keys("房间很干净", [3, 3])} <= set(mixed)


def test_korean_is_split_into_syllables_except_by_older_models():
    settings = load_settings().text
    assert len(Tokeniser.latest(settings).tokens(["정말 재밌어요"]).hashes) == 6
    assert len(Tokeniser(settings, version=1).tokens(["정말 재밌어요"]).hashes) == 2
