import unicodedata

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from stackspark.settings import load_settings
from stackspark.text.characters import spell
from stackspark.text.cleaning import MAX_REVIEW_CHARACTERS, clean
from stackspark.text.languages import choose_stop_words
from stackspark.text.tokens import adopt
from stackspark.text.vectoriser import Tokeniser, fingerprints


def tokeniser(dropped=(), **text):
    return Tokeniser(load_settings("default", {"text": text}).text, dropped)


def words(text, using=None):
    tokens = (using or tokeniser()).tokens([text])
    return [spell(tokens.text[start:end]) for start, end in zip(tokens.starts, tokens.ends, strict=True)]


def hashes(text, using=None):
    return (using or tokeniser()).tokens([text]).hashes.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not GOOD, really!", ["not", "good", "really", "!"]),
        ("don’t 'quote' me", ["don't", "quote", "me"]),
        ("Très bon CAFÉ", ["très", "bon", "café"]),
        ("Straße ＦＵＬＬ", ["strasse", "full"]),
        ("end<br /><br />start", ["end", "start"]),
        ('<a href="x.html">link</a>', ["link"]),
        ("fish &amp; chips &amp;quot;hot&#34; &lt;br&gt;", ["fish", "chips", "hot"]),
        ("a <b and c> d, this&not that", ["a", "b", "and", "c", "d", "this", "not", "that"]),
        ("love👍👍it ❤️", ["love", "👍", "👍", "it", "❤"]),
        ("房间很大ok", ["房", "间", "很", "大", "ok"]),
        ("とてもコーヒー", ["と", "て", "も", "コ", "ー", "ヒ", "ー"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        ("half \ud83d pair\x00one\x85two", ["half", "pair", "one", "two"]),
        ("", []),
    ],
)
def test_text_is_split_as_a_reader_would(text, expected):
    assert words(text) == expected


def test_spellings_that_mean_the_same_share_a_hash():
    assert hashes("café isn't") == hashes(unicodedata.normalize("NFD", "CAFÉ isn’t")) == hashes("café isn`t")
    assert hashes("cafe") != hashes("café")


def test_each_step_is_a_setting():
    assert words("Go 2 Town!", tokeniser(lowercase=False, digits=False, punctuation="")) == ["Go", "Town"]
    assert words("it is a fine thing", tokeniser(min_length=3)) == ["fine", "thing"]
    assert hashes("running runs", tokeniser(stem=True)) == hashes("run run")
    assert hashes("mice were", tokeniser(lemmatise=True)) == hashes("mouse be")
    assert hashes("chevaux", tokeniser(stem=True, language="french")) == hashes("cheval")


def test_negations_survive_the_stop_list_unless_asked():
    full = ["the", "not", "no", "but", "isn't", "is"]
    for setting, expected in [("drop", ["not", "good", "but", "isn't"]), ("drop_with_negations", ["good"])]:
        stop_words = choose_stop_words(full, tokeniser(stop_words=setting).settings)
        assert words("The is not good but isn't", tokeniser(stop_words)) == expected


def test_a_huge_review_is_read_up_to_the_limit():
    assert len(words("a " * MAX_REVIEW_CHARACTERS)) == MAX_REVIEW_CHARACTERS // 2


def test_copies_share_a_fingerprint():
    same, other = ["Great <b>value</b>!", "great   value", "GREAT VALUE."], "great values"
    prints = fingerprints([*same, other]).tolist()
    assert prints[0] == prints[1] == prints[2] != prints[3]


ALPHABET = "abZé9 \n'’.!,<>&;/房👍\u0301я"
REFERENCE = regex.compile(r"[abzéя9áź][abzéя9áź\u0301]*(?:'[abzéя9áź][abzéя9áź\u0301]*)*|[.!房👍]")


@given(st.lists(st.text(ALPHABET, max_size=30), max_size=5))
def test_the_kernel_agrees_with_a_regular_expression(texts):
    expected = adopt([REFERENCE.findall(clean(text)) for text in texts])
    found = tokeniser().tokens(texts)
    assert found.hashes.tolist() == expected.hashes.tolist()
    assert found.offsets.tolist() == expected.offsets.tolist()


@given(st.lists(st.text(st.characters(), max_size=20), min_size=1, max_size=5))
def test_a_review_is_tokenised_alike_in_any_batch(texts):
    assert tokeniser().tokens(texts).hashes.tolist() == [it for text in texts for it in hashes(text)]
