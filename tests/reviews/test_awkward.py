"""Small files, each after a fault that people have reported of other tools."""

import pytest

CASES = {
    "amazon_2023_odd_ratings.jsonl": (
        [("Sturdy kettle.", "positive"), ("The lid leaks.", "negative")],
        {"no_text": 1, "no_label": 1, "three_stars": 1, "rating_out_of_range": 2},
    ),
    "amazon_polarity_headerless.csv": (
        [
            ('Handy: It said "ready" at once.\nNo fuss.', "2"),
            ("Weak: Died in a week", "1"),
            ("Fine: Does the job", "2"),
        ],
        {},
    ),
    "blank_and_strange_text.jsonl": (
        [("👍👍", "pos"), ("half a pair ? here", "neg"), ("one\x85two __label__pos", "neg")],
        {"no_text": 3},
    ),
    "cut_off_last_line.jsonl": (
        [(f"Good lamp number {n}", "positive") for n in range(100)]
        + [(f"Dim lamp number {n}", "negative") for n in range(100)],
        {"malformed": 1},
    ),
    "label_spellings.csv": (
        [
            ("Great sound", "positive"),
            ("Clear and loud", "positive"),
            ("It hums", "negative"),
            ("It rattles", "negative"),
        ],
        {},
    ),
    "nested_keys_differ_in_case.json": ([("Fits well.", "positive"), ("Split at the seam.", "negative")], {}),
    "quotes_and_line_breaks.csv": (
        [
            ('The box said "new", it was not', "neg"),
            ("First line\r\n\r\nthird line", "pos"),
            ("Saved to C:\\", "pos"),
        ],
        {},
    ),
    "spreadsheet_export.csv": (
        [("Très bon café", "positive"), ("Cold, and late", "negative"), ("Lovely", "positive")],
        {},
    ),
    "unclosed_quote.tsv": (
        [
            ('"Best ever, the advert claimed', "negative"),
            ('A 10" screen that is sharp', "positive"),
            ("Good value", "positive"),
        ],
        {},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_record_is_kept_with_its_text_or_counted(dump_of, awkward, name):
    expected, left_out = CASES[name]
    dump = dump_of(awkward / name)
    accounting = dump.accounting()
    assert [(row.text, row.label) for row in dump.reviews().collect()] == expected
    assert {reason: count for reason, count in accounting.left_out.items() if count} == left_out
    assert (accounting.read, accounting.kept) == (len(expected) + sum(left_out.values()), len(expected))


def test_blank_text_keeps_its_row_in_scoring(texts, awkward):
    assert texts(awkward / "blank_and_strange_text.jsonl")[:4] == [None, "", "   ", "👍👍"]


def test_nested_keys_that_differ_in_case_both_survive(dump_of, awkward):
    records = dump_of(awkward / "nested_keys_differ_in_case.json", labelled=False).records.collect()
    assert [(row.overall, row.style) for row in records] == [(5, {"Color:": "red"}), (1, {"color:": "tan"})]
