"""Pronunciation of disfluencies, heteronyms and numeric notation."""

import pytest

from l2s_dub import DubError
from l2s_dub.phones import STRESSED_PHONES
from l2s_dub.text.heteronyms import BASE_FORMS, INFLECTED_FORMS, get_heteronym_pronunciations
from l2s_dub.text.script import normalize_text, parse_script


def get_candidates(text):
    """Return the pronunciations of the word of `text` that is in asterisks, or of its first word."""
    words = parse_script(text, "--text")
    word = next((word for word in words if "*" in word.text), words[0])
    assert not word.is_out_of_vocabulary
    return [
        " ".join(STRESSED_PHONES[token % len(STRESSED_PHONES)] for token in tokens) for tokens in word.pronunciations
    ]


@pytest.mark.parametrize("text", ["Uh, um, er, no.", "Um, er, erm.", "Mmm, hmmm, uhh... eh?", "D-d-don't, uhm, g-go."])
def test_fillers_are_accepted_as_english(text):
    assert [word.text for word in parse_script(text, "--text")] == text.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("w-what", "W AH0 W AH1 T"),
        ("W-w-what?", "W AH0 W AH0 W AH1 T"),
        ("wh-who", "HH AH0 HH UW1"),
        ("th-the", "DH AH0 DH AH0"),
        ("s-stop", "S S T AA1 P"),
        ("c-city", "S S IH1 T IY0"),
        ("ca-can", "K AE1 K AE1 N"),
        ("I-it", "IH1 IH1 T"),
        ("w- what", "W AH0"),
        ("b\u2014but", "B AH0"),
        ("n...no", "N"),
        ("wh- I mean", "W AH0"),
        ("T-shirt", "T IY1 SH ER1 T"),
        ("D-Day", "D IY1 D EY1"),
        ("shhh", "SH"),
        ("SHHH!", "SH"),
        ("Mmm.", "M"),
        ("Mm. Yes", "M"),
        ("mm-hmmmm", "M HH M"),
        ("uhm", "AH1 M"),
        ("ummm", "AH1 M"),
        ("Awww", "AO1"),
        ("pfft", "P F T"),
        ("brrr", "B ER1"),
        ("sooo", "S OW1"),
        ("goood", "G UH1 D"),
        ("th' end", "DH AH0"),
        ("th\u2019other", "DH AH1 DH ER0"),
        ("d'you", "D AH0 Y UW1"),
        ("goin'", "G OW1 IH0 N"),
        ("\u2019em.", "AH0 M"),
        ("'n'", "AH0 N"),
        ("'begin'", "B IH0 G IH1 N"),
    ],
)
def test_disfluencies_get_their_spoken_phones(text, expected):
    assert get_candidates(text)[0] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I will *read* it", ["R IY1 D"]),
        ("don't *read*", ["R IY1 D"]),
        ("DID YOU *READ* IT?", ["R IY1 D"]),
        ("I have never *read* it.", ["R EH1 D"]),
        ("Have you *read* it?", ["R EH1 D"]),
        ("You *lead* the way.", ["L IY1 D"]),
        ("We *use* it.", ["Y UW1 Z"]),
        ("It's no *use*.", ["Y UW1 S"]),
        ("It is cold. *Close* the door.", ["K L OW1 Z"]),
        ("That was *close*.", ["K L OW1 S"]),
        ("When does the shop *close*?", ["K L OW1 Z"]),
        ("We go *live* at noon.", ["L AY1 V"]),
        ("I *live* here.", ["L IH1 V"]),
        ("It changed our *lives*.", ["L AY1 V Z"]),
        ("That's a world *record*.", ["R EH1 K ER0 D"]),
        ("We *used* to swim.", ["Y UW1 S T"]),
        ("I will *read~red* it", ["R EH1 D"]),
    ],
)
def test_grammar_selects_one_pronunciation(text, expected):
    assert get_candidates(text) == expected


@pytest.mark.parametrize("text", ["I *read* it.", "the *bass*", "a *tear*", "a *lead* pipe"])
def test_ambiguous_heteronym_keeps_both_candidates(text):
    assert len(get_candidates(text)) == 2


def test_each_heteronym_has_distinct_verb_and_noun_pronunciations():
    for word in BASE_FORMS | INFLECTED_FORMS:
        verb_forms = get_heteronym_pronunciations(word, is_verb=True)
        noun_forms = get_heteronym_pronunciations(word, is_verb=False)
        assert verb_forms, word
        assert noun_forms, word
        assert verb_forms != noun_forms, word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10\u2076", "ten to the power of six"),
        ("10\u207b\u00b3 or 2^10", "ten to the power of minus three or two to the power of ten"),
        ("3\u00d710\u2078", "three times ten to the power of eight"),
        ("1.5e-9", "one point five times ten to the power of minus nine"),
        ("x\u00b2, 5 m\u00b2, 2cm\u00b3", "x squared five square meters two cubic centimeters"),
        ("C#, F\u266fm, B\u266d, C++, .NET", "c sharp f sharp minor b flat c plus plus dot net"),
        ("call 911", "call nine one one"),
        ("Dial 999.", "dial nine nine nine"),
        ("a 911 call", "a nine one one call"),
        ("911 people", "nine hundred and eleven people"),
        ("called 999 others.", "called nine hundred and ninety nine others"),
        ("Yes, \u2116 13 or \u21165", "yes number thirteen or number five"),
        ("v1.100.200", "v one point one hundred point two hundred"),
        ("call 200 people", "call two hundred people"),
        ("PIN 1984, room 101", "pin one nine eight four room one oh one"),
        ("020 7946 0000", "zero two zero seven nine four six zero zero zero zero"),
        ("020-7946-0000.", "zero two zero seven nine four six zero zero zero zero"),
        ("+44 20 7946 0000", "plus four four two zero seven nine four six zero zero zero zero"),
        ("0800 100 000", "zero eight zero zero one zero zero zero zero zero"),
        ("(555) 123 4567", "five five five one two three four five six seven"),
        ("10.000.000", "ten million"),
        ("\u20ac2.000.000, 10'000, 1,00,000", "two million euros ten thousand one hundred thousand"),
        ("10.0.0.1", "one zero dot zero dot zero dot one"),
        ("0.500 or 3.142", "zero point five zero zero or three point one four two"),
        ("2010 2011 2012", "twenty ten twenty eleven twenty twelve"),
    ],
)
def test_notation_is_expanded(text, expected):
    assert " ".join(normalize_text(text, "--text")) == expected


@pytest.mark.parametrize("text", ["10.000", "\u20ac1.234", "1.234.567,89", "12 500", "said\u00b9", "in 2014\u00b2"])
def test_ambiguous_notation_is_rejected_with_its_line_number(text):
    with pytest.raises(DubError, match="--text: line 2: ") as error:
        parse_script(f"Hello.\n{text}", "--text")
    assert "Write" in error.value.remedy
