import itertools
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from stackspark.settings import load_settings
from stackspark.text.cleaning import MAX_REVIEW_CHARACTERS, clean
from stackspark.text.tokens import adopt, spell
from stackspark.text.vectoriser import Tokeniser, decode_reviews, fingerprints
from stackspark.text.words import choose_stop_words


def tokeniser(dropped=(), **text):
    return Tokeniser.latest(load_settings("default", {"text": text}).text, dropped)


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


def test_emoticons_and_bare_punctuation_tell_reviews_apart():
    different = ["ok :)", "ok :(", "ok", ":)", ":(", "!!!", "???", "..."]
    assert len(set(fingerprints(different))) == len(different)
    assert len(set(fingerprints(["OK :-)", "ok:)"]))) == len(set(fingerprints(["! !", "!!"]))) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fine:) :-)) ;) =] ^_^ ：）", "fine 🙂 🙂 🙂 🙂 🙂 🙂"),
        ("broke :( :'( :-[ :/", "broke 🙁 🙁 🙁 😕"),
        (":D :p &lt;3", "😃 😛 ❤"),
        ("http://a C:\\b note:do pros:(cheap) <30 <3 hours", "http a c b note do pros cheap 30 3 hours"),
        ("(fish &amp;) 10:30", "fish 10 30"),
    ],
)
def test_emoticons_are_tokens(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize("language", ["english", "turkish"])
def test_turkish_capitals_fold_to_their_own_small_letters(language):
    using = tokeniser(language=language)
    assert hashes("İyi İADE KIRIK Işık", using) == hashes("iyi iade kırık ışık", using)
    assert using.tokens([["İyi"]]).hashes.tolist() == hashes("iyi", using)


def test_a_model_of_the_first_release_keeps_its_tokens():
    assert words("İyi :) ışık", Tokeniser(load_settings().text)) == ["i\u0307yi", "ışık"]


NOISE = st.lists(st.sampled_from([*"İIıß:;)(^<3 ", ":-D", "&lt;3", "<br>", "："]) | st.text(max_size=2))


@given(NOISE.map("".join), st.sampled_from(["english", "turkish"]))
def test_a_token_is_traced_to_what_the_user_wrote(noise, language):
    using, text = tokeniser(language=language), f"{noise} , İyi :-("
    tokens = using.tokens([text])
    places = using.cleaner.original_places(text, tokens.starts[-2:], tokens.ends[-2:])
    assert [text[start:end] for start, end in places] == ["İyi", ":-("]


def test_reordered_letters_are_not_copies():
    texts = ["".join(letters) for letters in itertools.product("abcdefgh", repeat=6)]
    assert len(set(fingerprints(texts).tolist())) == len(texts)
    assert fingerprints([["Not", "good"]]) == fingerprints(["not good."])


def test_columns_from_spark_are_decoded():
    assert decode_reviews(pa.array([b"caf\xc3\xa9", None, b"\xff"])) == ["café", "", "\ufffd"]
    assert decode_reviews(pa.array([["a", "b"], None])) == [["a", "b"], []]


ALPHABET = "abZé9 \n'’.!,<>&;/房👍\u0301я"
REFERENCE = regex.compile(r"[abzéя9áź][abzéя9áź\u0301]*(?:'[abzéя9áź][abzéя9áź\u0301]*)*|[.!房👍🙂😕]")


@given(st.lists(st.text(ALPHABET, max_size=30), max_size=5))
def test_the_kernel_agrees_with_a_regular_expression(texts):
    expected = adopt([REFERENCE.findall(tokeniser().cleaner.clean(text)) for text in texts])
    found = tokeniser().tokens(texts)
    assert found.hashes.tolist() == expected.hashes.tolist()
    assert found.offsets.tolist() == expected.offsets.tolist()


@given(st.lists(st.text(st.characters(), max_size=20), min_size=1, max_size=5))
def test_a_review_is_tokenised_alike_in_any_batch(texts):
    assert tokeniser().tokens(texts).hashes.tolist() == [token for text in texts for token in hashes(text)]


@given(st.text("e好ｶﾞ\u0301\u0338\u00a0\u3000…！（），：；？～"))
def test_common_variants_are_respelt_as_nfkc_does(text):
    assert clean(text, lowercase=False) == unicodedata.normalize("NFKC", text)


@given(st.lists(st.tuples(st.text("ab é.好", max_size=12), st.booleans()), min_size=1, max_size=6))
def test_leaving_reviews_empty_is_the_same_before_and_after_tokenising(reviews):
    texts, kept = zip(*reviews, strict=True)
    after = tokeniser().tokens(texts).only(np.array(kept))
    before = tokeniser().tokens([text * is_kept for text, is_kept in reviews])
    assert [array.tolist() for array in after] == [array.tolist() for array in before]
