"""Parsing of plain text: normalization, pronunciations, boundary tones and input validation."""

import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub import DubError
from l2s_dub.phones import SILENCE, STRESSED_PHONES, TOKEN_COUNT, BoundaryTone
from l2s_dub.text.script import MAX_WORD_PHONE_COUNT, normalize_text, parse_script
from l2s_dub.text.segmentation import MAX_WORD_COUNT

PROPERTY_TEST_SETTINGS = settings(derandomize=True, deadline=None, max_examples=150, database=None)
TONE_SYMBOLS = {BoundaryTone.NONE: "-", BoundaryTone.FALL: "F", BoundaryTone.LEVEL: "L", BoundaryTone.RISE: "R"}


def get_tokens(text):
    """Return the phone tokens of the first pronunciation of each word in `text`."""
    return [token for word in parse_script(text, "--text") for token in word.pronunciations[0]]


def get_phones(text):
    return " ".join(STRESSED_PHONES[token % len(STRESSED_PHONES)] for token in get_tokens(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DON\u2019T stop!", "don't stop"),
        ("\ufeff\u201cCaf\u00e9\u201d \u2014 na\u00efve\u2026", "cafe naive"),
        ("one\r\ntwo\u00a0three", "one two three"),
        ("well-known", "well known"),
        ("$43,000 in 2014", "forty three thousand dollars in twenty fourteen"),
        ("$1.50", "one dollar fifty cents"),
        ("3.14%", "three point one four percent"),
        ("the 21st at 9:05", "the twenty first at nine oh five"),
        ("$2.5 million in the 1990s", "two point five million dollars in the nineteen nineties"),
        ("Dr. Lee vs. Ann", "doctor lee versus ann"),
        ("007", "zero zero seven"),
    ],
)
def test_text_has_the_tokens_of_its_normalized_form(text, expected):
    assert get_tokens(text) == get_tokens(expected)


@pytest.mark.parametrize(
    ("text", "expected_cause"),
    [
        ("", "no words"),
        (" ... ", "no words"),
        ("привет", "English letters"),
        ("Ich habe heute keine Zeit, weil ich arbeiten muss.", "not appear to be English"),
        ("Nous avons mangé des pommes hier soir, parce que nous avions faim.", "not appear to be English"),
        ("Bonjour tout le monde", "not appear to be English"),
        ("JE NE SAIS PAS", "not appear to be English"),
        ("Hello.\n\nDue on 01/02/2024.", "line 3: '01/02/2024.' could be January 2 or February 1"),
        ("It costs 3,50 now", "line 1: '3,50' has a comma"),
        ("Ann~AE1-NN", "line 1: .* 'NN', which is not an ARPAbet phone"),
        ("Ann~SH-AE-N", "'AE', which is not an ARPAbet phone"),
        ("ab" * 200, "more than 200 characters"),
        ("ba" * 60, "more than 75 phones"),
        pytest.param("a " * (MAX_WORD_COUNT + 1), "more than 150,000 words", id="too many words"),
        ("No tengo tiempo porque estoy trabajando.", "not appear to be English"),
    ],
)
def test_invalid_text_is_rejected(text, expected_cause):
    with pytest.raises(DubError, match=expected_cause):
        parse_script(text, "--text")


def test_out_of_vocabulary_word_is_flagged():
    assert [word.is_out_of_vocabulary for word in parse_script("hello zorblatt", "--text")] == [False, True]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2021-03-03", "march third twenty twenty one"),
        ("March 3, 2021", "march third twenty twenty one"),
        ("the 3rd of May, or 4 Sept.", "the third of may or the fourth of september"),
        (
            "25/12/2024 or 12/25/24",
            "the twenty fifth of december twenty twenty four or december twenty fifth twenty four",
        ),
        ("9am-5pm, 10:00 a.m., 9.30 pm, 10:00", "nine a m to five p m ten a m nine thirty p m ten o'clock"),
        (
            "1990\u20131995, 5-10%, $5-$10",
            "nineteen ninety to nineteen ninety five five to ten percent five to ten dollars",
        ),
        ("2 1/2 or 1\u00bd or 3/4, 24/7", "two and a half or one and a half or three quarters twenty four seven"),
        ("it is -5\u00b0C", "it is minus five degrees celsius"),
        ("1 km, 12 ft, 70mph, 1 in 5", "one kilometer twelve feet seventy miles per hour one in five"),
        ("\u00a33m, $0.99, a $5 bill", "three million pounds ninety nine cents a five dollar bill"),
        ("USD 5, \u20ac 20, 20 \u20ac", "five dollars twenty euros twenty euros"),
        ("1\u202f250\u202f000 or 43 000", "one million two hundred and fifty thousand or forty three thousand"),
        ("call (555) 123-4567", "call five five five one two three four five six seven"),
        ("Henry VIII, World War II, Malcolm X", "henry the eighth world war two malcolm x"),
        ("Tell Paul I left", "tell paul i left"),
        ("Mr. Lee of St. Louis, on Main St.", "mister lee of saint louis on main street"),
        ("I sat. 5 stood in the sun. In 2014, Jan left.", "i sat five stood in the sun in twenty fourteen jan left"),
        ("No. 5, etc.", "number five et cetera"),
        ("NASA, GDPR and the U.S.", "nasa g d p r and the u s"),
        ("MR. LEE MET US IN THE US", "mister lee met us in the u s"),
        ("ann@example.com", "ann at example dot com"),
        ("https://www.example.org/news", "w w w dot example dot org slash news"),
        ("S\u00f8ren's soft\u00adware", "soren's software"),
    ],
)
def test_numbers_and_abbreviations_are_expanded(text, expected):
    assert " ".join(normalize_text(text, "--text")) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FBI", "EH1 F B IY1 AY1"),
        ("9am", "N AY1 N EY1 EH1 M"),
        ("A4", "EY1 F AO1 R"),
        ("Zorblatt's", "Z AO1 R B L AE0 T S"),
        ("Siobhan~shiv-AWN", "SH IH0 V AO1 N"),
        ("Siobhan~SH-IH0-V-AO1-N,", "SH IH0 V AO1 N"),
        ("\u5317\u4eac~bay", "B EY1"),
        ("read~red", "R EH1 D"),
        ("Ng's Ng~~ing ng", "IH1 NG Z IH1 NG IH1 NG"),
    ],
)
def test_initialisms_names_and_respellings_have_expected_phones(text, expected):
    assert get_phones(text) == expected


def test_respelled_word_keeps_its_text_and_is_in_vocabulary():
    (word,) = parse_script('"Zorblatt~ZOR-blat?"', "--text")
    assert word.text == '"Zorblatt?"'
    assert not word.is_out_of_vocabulary
    assert word.boundary_tone is BoundaryTone.RISE


@pytest.mark.parametrize(
    "text", ["Okonkwo smiled. Nwoye wept.", "Rio de la Plata", "Los Angeles. Las Vegas.", "Die, son, die!"]
)
def test_english_with_foreign_names_is_accepted(text):
    assert [word.text for word in parse_script(text, "--text")] == text.split()


@pytest.mark.parametrize(
    ("text", "expected_tones"),
    [
        ("It is.", "-F"),
        ("It is", "--"),
        ('Is it? "Really?"', "-RR"),
        ("Well, why not? What?", "L-FR"),
        ("When you go, will you call?", "--L--R"),
        ("Ask Mr. Lee or J. Fox.", "-----F"),
        ("The U.S. Army left the U.S. Then it won.", "-----F--F"),
        ("On March 3, 2021, yes", "---L-"),
        ("Wait\u2014no... well - yes !", "LLLF"),
    ],
)
def test_punctuation_determines_boundary_tones(text, expected_tones):
    assert "".join(TONE_SYMBOLS[word.boundary_tone] for word in parse_script(text, "--text")) == expected_tones


def test_rows_end_sentences_only_without_sentence_punctuation():
    assert [word.is_sentence_end for word in parse_script("go on\nstop", "--text")] == [False, True, True]
    assert [word.is_sentence_end for word in parse_script("Go\non. Stop", "--text")] == [False, True, True]


def test_plain_english_imports_no_lazy_dependency():
    lazy_modules = {"HanTa", "abbr2words", "babel", "num2words", "phonemizer", "py3langid"}
    code = "import sys; from l2s_dub.text.script import *; parse_script('Hi, I met Ann.', ''); print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert lazy_modules.isdisjoint(imported_modules)


FRAGMENTS = [*"aAIX0159 ,.:'$%-/~?#\u00e9\u00bd\u65e5\n", "May ", " km", "pm", "St.", "2024", " million", "USD ", "'s"]


@PROPERTY_TEST_SETTINGS
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join) | st.text(max_size=12))
def test_arbitrary_text_gives_valid_tokens_or_dub_error(text):
    try:
        words = parse_script(text, "--text")
    except DubError as error:
        message = str(error)
        words = ()
    if not words:
        assert re.match(
            r"--text: (line [0-9]+: |the script contains no words|the script does not appear to be English)", message
        )
        return
    assert words[-1].is_sentence_end
    for word in words:
        for tokens in word.pronunciations:
            assert 0 < len(tokens) <= MAX_WORD_PHONE_COUNT
            assert all(SILENCE < token < TOKEN_COUNT for token in tokens)


@PROPERTY_TEST_SETTINGS
@given(st.lists(st.sampled_from(["Hello", "world,", "don't", "42", "$5.", "caf\u00e9?", "Dr.", "1990s"]), min_size=1))
def test_valid_words_are_neither_rejected_nor_dropped(words):
    assert [word.text for word in parse_script(" ".join(["So", *words]), "--text")] == ["So", *words]


@PROPERTY_TEST_SETTINGS
@given(st.dates().filter(lambda date: date.year > 999 and date.day > 12))
def test_date_formats_have_the_same_pronunciation(date):
    iso_tokens = get_tokens(date.isoformat())
    month_and_day_tokens = get_tokens(f"{date:%B} {date.day}")
    assert get_tokens(f"{date:%m/%d/%Y}") == iso_tokens
    assert iso_tokens[: len(month_and_day_tokens)] == month_and_day_tokens


@PROPERTY_TEST_SETTINGS
@given(st.integers(2100, 10**15 - 1))
def test_thousands_separators_do_not_change_an_amount(amount):
    assert get_tokens(f"${amount:,}") == get_tokens(f"{amount} dollars")
