"""Speaker labels, sound notes, cue layouts and encodings: which words of a script file are spoken."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub import DubError
from l2s_dub.text.annotations import SubtitleCue
from l2s_dub.text.script_files import decode_text
from l2s_dub.text.script_sources import load_script

PROPERTY_TEST_SETTINGS = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def get_spoken_text(text):
    return " ".join(word.text for word in load_script(text, None).words)


def build_srt(*cue_texts, separator="\n\n", fraction=",000"):
    return separator.join(
        f"{number}\n00:00:{number:02}{fraction} --> 00:00:{number + 1:02}{fraction}\n{text}"
        for number, text in enumerate(cue_texts, 1)
    )


@PROPERTY_TEST_SETTINGS
@given(
    cue_texts=st.lists(st.sampled_from(["Come in.", "It was\n1984", "2", "3", "At 10:30 or 11:00."]), min_size=1),
    separator=st.sampled_from(["\n", "\n\n", "\n\n\n", "\n \n"]),
    fraction=st.sampled_from(["", ",0", ",000", ".000", ":000", ",000000"]),
)
def test_srt_layout_changes_neither_words_nor_cues(cue_texts, separator, fraction):
    words = load_script(build_srt(*cue_texts, separator=separator, fraction=fraction), None).words
    expected = [
        (word, SubtitleCue(number, number, number + 1))
        for number, text in enumerate(cue_texts, 1)
        for word in text.split()
    ]
    assert [(word.text, word.subtitle_cue) for word in words] == expected


@pytest.mark.parametrize(
    "text",
    [
        "1\n\n00:00:01,000 --> 00:00:02,000\n\nHello.\n\n\n\n2\n\n00:00:02,000 --> 00:00:03,500\n\nCome in.",
        "00:00:01 --> 00:00:02\nHello.\n00:00:02 --> 00:00:03,5\nCome in.",
        "1\n0:01-->0:02\nHello.\n2\n0:02-->0:03.50\nCome in.",
        "1\n00:00:01,000 -> 00:00:02,000\nHello.\n\n2\n00:00:02,000 \u2014> 00:00:03,500\nCome in.",
        "1 00:00:01,000 --> 00:00:02,000 Hello.\n2 00:00:02,000 --> 00:00:03,500 Come in.",
        "WEBVTT\n1\n00:01 --> 00:02\nHello.\n2\n00:02 --> 00:03.500\nCome in.",
        "0:00:01.000,0:00:02.000\nHello.\n\n0:00:02.000,0:00:03.500\nCome in.",
        "0:0:1.0 --> 0:0:2.0\nAnn Lee\nHello.\n0:0:2.0 --> 0:0:3.500\nBob Ray\nCome in.",
    ],
)
def test_nonstandard_cues_keep_their_times(text):
    words = load_script(text, None).words
    assert [word.text for word in words] == ["Hello.", "Come", "in."]
    assert [words[0].subtitle_cue, words[-1].subtitle_cue] == [SubtitleCue(1, 1, 2), SubtitleCue(2, 2, 3.5)]


def build_highlights(sentence, template, other_template="{}"):
    words = sentence.split()
    return [
        " ".join(
            (template if index == active_index else other_template).format(word) for index, word in enumerate(words)
        )
        for active_index in range(len(words))
    ]


@pytest.mark.parametrize(
    "templates",
    [
        ["<u>{}</u>"],
        ["<b>{}</b>"],
        ['<font color="#00ff00">{}</font>'],
        ['<font color="red">{}</font>', '<font color="white">{}</font>'],
        ["<c.active>{}</c>"],
        ["{{\\c&H00FF00&}}{}{{\\r}}"],
    ],
)
def test_highlight_cues_give_each_sentence_once(templates):
    first_cue_text, *other_cue_texts = build_highlights("We leave now.", *templates)
    cue_texts = [first_cue_text, "We leave now.", *other_cue_texts, *build_highlights("Come in.", *templates) * 2]
    words = load_script(build_srt(*cue_texts), None).words
    assert " ".join(word.text for word in words) == "We leave now. Come in. Come in."
    assert list(dict.fromkeys(word.subtitle_cue for word in words)) == [
        SubtitleCue(1, 1, 5),
        SubtitleCue(5, 5, 7),
        SubtitleCue(7, 7, 9),
    ]


@pytest.mark.parametrize(
    ("cue_texts", "expected"),
    [
        (["We", "We leave", "We leave now.", "Come", "Come in."], "We leave now. Come in."),
        (["We leave", "We leave\nat dawn.", "at dawn.\nCome in."], "We leave at dawn. Come in."),
        (["We <00:00:01.300>leave <00:00:01.600>now."], "We leave now."),
        (["No.", "No.", "<i>No.</i>", "No."], "No. No. No. No."),
        (["I said <i>no</i>.", "I said <i>no</i>."], "I said no. I said no."),
        (["No.", "No. Stop."], "No. No. Stop."),
    ],
)
def test_only_display_repeats_are_merged(cue_texts, expected):
    assert get_spoken_text(build_srt(*cue_texts)) == expected


SPOKEN_TEXTS = [
    "HERE IS THE PLAN: WE LEAVE AT DAWN.",
    "HERE IS THE PLAN: We leave at dawn.",
    "LISTEN TO ME: WE LEAVE.",
    "WARNING: The floor is wet.",
    "STEP 1: OPEN THE BOX.\nSTEP 2: CLOSE IT.",
    "Remember: go left.\nRemember: Go right.",
    "Note: It is hot.\nNote: It is wet.",
    "First: Mix it.\nSecond: Bake it.",
    "Listen: We leave.\nLook: They came.",
    "Monday: Gym.\nTuesday: Rest.",
    "Good question: Why not?",
    "He said: Go home.\nHe said: Now.",
    "Paris: the city of light.",
    "ONE MORE THING: CALL ME.",
    "MY ADVICE: RUN.",
    "the agency (NASA) said",
    "the agency\n(NASA) said",
    "THE AGENCY (NASA) SAID",
    "Ask the agency (UNESCO).",
    "He left (as I said) at noon.",
    "Ann (the music teacher) left.",
    "Ask the alliance (NATO) or the bureau (FBI).",
    "The capital (Paris) fell in a year (1940).",
    "We watch\nChannel 4\nAt 10:30\nand\nAt 11:30",
    "PS: I love you.",
    "It is *really* hot.",
]


@pytest.mark.parametrize("text", SPOKEN_TEXTS)
@pytest.mark.parametrize("build_script", [str, build_srt])
def test_words_that_resemble_labels_or_notes_are_spoken(text, build_script):
    script = load_script(build_script(text), None)
    assert [word.text for word in script.words] == text.split()
    assert script.notes == ()


LABEL_PAIRS = [
    ("[SPEAKER_00]:", "[SPEAKER_01]:"),
    ("SPEAKER_00:", "SPEAKER_01:"),
    ("SPEAKER_00", "SPEAKER_01"),
    ("[Speaker 0]", "(speaker 1)"),
    ("spk_0:", "spk_1:"),
    ("Speaker A:", "speaker b:"),
    ("Speaker1:", "Speaker #2:"),
    ("Speaker 1 -", "Unknown Speaker:"),
    ("Speaker 1\n", "Speaker 2\n"),
    (">> ANN:", ">> Bob:"),
    ("&gt;&gt; ANN:", "- BOB:"),
    ("<v Ann>", "<v.loud Bob Ray>"),
    ("Q:", "A:"),
    ("Q.", "A."),
    ("Question:", "Answer:"),
    ("**Ann:**", "**Bob**:"),
    ("Interviewer:", "Participant 2:"),
    ("Ann Lee:", "Mark Baker:"),
    ("Jos\u00e9 Garc\u00eda:", "Dr. O'Neil-Smith:"),
    ("Ann Lee (she/her):", "Ray, Bob:"),
    ("ANN (V.O.):", "POLICE OFFICER:"),
    ("THE COURT:", "MAN #2:"),
    ("WAITER:", "OLD WOMAN:"),
    ("Will:", "Rose:"),
    ("Ann's iPhone:", "bob.ray:"),
    ("[00:00:01] Ann:", "Bob: [00:00:05]"),
    ("00:00:01 Ann Lee:", "00:00:05 Bob:"),
]


@pytest.mark.parametrize(("first_label", "second_label"), LABEL_PAIRS)
@pytest.mark.parametrize("join_turns", [lambda *turns: "\n".join(turns), build_srt], ids=["plain", "srt"])
def test_speaker_labels_are_removed_and_reported(first_label, second_label, join_turns):
    script = load_script(join_turns(f"{first_label} Good morning.", f"{second_label} Come in."), None)
    assert [word.text for word in script.words] == ["Good", "morning.", "Come", "in."]
    assert "as speaker labels" in script.notes[0]


@pytest.mark.parametrize(
    "template",
    [
        "Ann Lee  0:01\n{}\n\nUnknown Speaker  0:05\n{}",
        "Ann Lee 0:01\n{}\nJos\u00e9 Garc\u00eda 0:05\n{}",
        "Ann Lee (12:01):\n{}\n\nDr. Ray (12:05):\n{}",
        "Speaker 0    00:00:01    {}\nSpeaker 1    00:00:05    {}",
        "[Ann Lee] 10:02:03\n{}\n\n[Bob Ray] 10:02:09\n{}",
        "Ann Lee [00:00:01] {}\nBob [00:00:05] {}",
        "00;00;00;12 - 00;00;03;05\nAnn Lee\n{}\n\n00;00;03;12 - 00;00;05;05\nBob\n{}",
        "00:00:01 Speaker 1\n{}\n00:00:05 Ann\n{}",
        "[00:00:01.000] - Ann\n{}\n[00:00:05.000] - Bob\n{}",
        "**Speaker 1** (0:01): {}\n**Speaker 2** (0:05): {}",
        "Speaker 1: {} Speaker 2: {}",
        ">> ANN: {} >> BOB: {}",
        "Ann Lee: {} {}",
    ],
)
def test_transcript_headers_are_removed(template):
    assert get_spoken_text(template.format("Good morning.", "Come in.")) == "Good morning. Come in."


@pytest.mark.parametrize(
    "note",
    [
        "[music]",
        "(laughs)",
        "(APPLAUSE)",
        "(DOOR SLAMS)",
        "*sighs*",
        "<inaudible>",
        "(SPLUTTERING)",
        "(THUD)",
        "(CAR HORN)",
    ],
)
@pytest.mark.parametrize("build_script", [str, build_srt])
def test_sound_notes_are_removed_and_reported(note, build_script):
    script = load_script(build_script(f"{note} We leave {note} at dawn."), None)
    assert [word.text for word in script.words] == ["We", "leave", "at", "dawn."]
    assert script.notes == (f'Removed from --text as sound notes, and not spoken: "{note}" (2 times).',)


@pytest.mark.parametrize("note", ["(phone buzzes)", "(hesitates)", "(in French)", "(the door closes)", "(Thunder)"])
def test_inline_subtitle_notes_are_removed(note):
    assert get_spoken_text(build_srt(f"We leave {note} at dawn.")) == "We leave at dawn."


def test_label_note_lists_each_label():
    assert load_script("ANN: Hi.\nBOB: Hi.\nANN: Bye.", None).notes == (
        'Removed from --text as speaker labels, and not spoken: "ANN:" (2 times), "BOB:".',
    )


def test_truncated_utf_16_is_rejected():
    with pytest.raises(DubError, match="script: it is not plain text"):
        decode_text("Good morning.".encode("utf-16")[:-1], "script")


def test_malformed_timing_row_is_rejected():
    with pytest.raises(DubError, match="line 2 has no valid start and end time"):
        load_script("1\n00:00:01,000 --> 00:00:02:00:00\nHello.", None)


@PROPERTY_TEST_SETTINGS
@given(
    words=st.lists(
        st.sampled_from(["Hi", "caf\u00e9", "\u00a35", "we\u2019ve", "\u201cNo\u201d", "5\u00b0C\u2026", "\u00bd"]),
        min_size=1,
        max_size=4,
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_short_text_round_trips_in_each_encoding(words, encoding):
    text = " ".join(words)
    assert decode_text(text.encode(encoding), "script").lstrip("\ufeff") == text
