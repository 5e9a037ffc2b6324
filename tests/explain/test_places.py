import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from stackspark.text.cleaning import Cleaner, clean

AWKWARD = [
    "&amp;",
    "&amp;quot;",
    "&lt;b&gt;",
    "&#223;",
    "<br />",
    "<",
    "ß",
    "İ",
    "ﬁ",
    "e\u0301",
    "´",
    "ㄱㅏ",
    "ｶﾞ",
    "½",
]
noise = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3)).map("".join)


@given(noise, noise, st.booleans())
@example("".join(AWKWARD), "", True)
def test_a_word_is_found_whatever_cleaning_does_around_it(before, after, lowercase):
    text = f"{before} ,Needle, {after}"
    start = clean(text, lowercase).index(clean(",Needle,", lowercase)) + 1
    (place,) = Cleaner(lowercase).original_places(text, np.array([start]), np.array([start + 6]))
    assert place.tolist() == [len(before) + 2, len(before) + 8]
