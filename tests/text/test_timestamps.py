"""Timestamps of plain transcripts, which become cues."""

import math
from itertools import accumulate, groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from l2s_dub.text.script_sources import load_script


def list_cues(text):
    """Return (start_s, end_s, text) for each cue of the script `text`."""
    runs = groupby(load_script(text, None).words, lambda word: word.subtitle_cue)
    return [(cue.start_s, cue.end_s, " ".join(word.text for word in words)) for cue, words in runs]


@pytest.mark.parametrize(
    "template",
    [
        "Ann Lee  0:01\n{}\n\nBob  1:05\n{}",
        "Ann (00:01):\n{}\n\nBob (01:05): {}",
        "Speaker 0    00:00:01    {}\nSpeaker 1    00:01:05    {}",
        "00:00:01 Ann\n{}\n00:01:05 Bob\n{}",
        "00:00:01 Ann: {}\n00:01:05 Bob: {}",
        "0:01\n{}\n1:05\n{}",
        "(0:01) {}\n(1:05) {}",
        "00:01 {}\n01:05 {}",
        "[00:00:01] {} [00:01:05] {}",
        "[00:00:01]: {}\n[00:01:05]: {}",
        "[00:00:01] Ann: {}\nBob [00:01:05]: {}",
        "Ann  0:01\n{} [01:05] {}",
        "1.000000\t1.000000\t{}\n65.000000\t65.000000\t{}",
    ],
)
def test_start_only_timestamp_lasts_until_the_next(template):
    assert list_cues(template.format("Hello.", "Come in.")) == [(1, 65, "Hello."), (65, math.inf, "Come in.")]


@pytest.mark.parametrize(
    "template",
    [
        "0:01.5 - 0:03\n{}\n1:05 - 1:07\n{}",
        "0:01,5,0:03\n{}\n1:05,1:07\n{}",
        "00;00;01;15 - 00;00;03;00\nAnn\n{}\n\n00;01;05;00 - 00;01;07;00\nBob\n{}",
        "[0:01.5\u20130:03] {}\n[1:05\u20131:07] {}",
        "[1.50s -> 3.00s] {}\n[65.00s -> 67.00s] {}",
        "1.500000\t3.000000\t{}\n65.000000\t67.000000\t{}",
        "start\tend\ttext\n1500\t3000\t{}\n65000\t67000\t{}",
    ],
)
def test_time_range_becomes_a_cue(template):
    assert list_cues(template.format("Hello.", "Come in.")) == [(1.5, 3, "Hello."), (65, 67, "Come in.")]


def test_timestamp_without_words_ends_the_previous_cue():
    text = "0:01\nHello.\n0:04\n[music]\n0:30\nCome in. [0:33]"
    assert list_cues(text) == [(1, 4, "Hello."), (30, 33, "Come in.")]


@pytest.mark.parametrize(("hour", "start_s"), [("00", 0), ("01", 3600)])
def test_words_before_the_first_timestamp_start_at_the_first_frame(hour, start_s):
    text = f"Hello. [{hour}:00:05] Come in. [{hour}:00:09]"
    assert list_cues(text) == [(start_s, start_s + 5, "Hello."), (start_s + 5, start_s + 9, "Come in.")]


@pytest.mark.parametrize("last_time", ["0:02", "0:09 - 0:08"])
def test_unordered_timestamps_are_ignored_with_a_note(last_time):
    script = load_script(f"0:05\nHello.\n{last_time}\nBye.", None)
    assert [(word.text, word.subtitle_cue) for word in script.words] == [("Hello.", None), ("Bye.", None)]
    assert script.notes == ("The times in --text are not used for alignment: line 3 is out of time order.",)


@pytest.mark.parametrize(
    "text", ["At 10:30 we left.\nAt 11:00 we came.", "10:30 is late.\n11:00 is worse.", "We left [10:30] at once."]
)
def test_time_of_day_is_not_a_timestamp(text):
    assert {word.subtitle_cue for word in load_script(text, None).words} == {None}


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    turns=st.lists(
        st.tuples(
            st.integers(1, 10),
            st.sampled_from(["Ann", "Bob Ray"]),
            st.sampled_from(["At 10:30 we left.", "[music] <i>Caf&eacute;</i> time !", "It is $ 43 000\nor so...no."]),
        ),
        min_size=1,
        max_size=5,
    ),
    header=st.sampled_from(["{name}  0:{time}\n", "[00:00:{time}] {name}: ", "**{name}** (0:{time}): "]),
)
def test_each_word_has_the_time_and_speaker_of_its_turn(turns, header):
    text = ""
    expected = []
    for start_s, (_, name, speech) in zip(accumulate(turn[0] for turn in turns), turns, strict=True):
        text += header.format(name=name, time=f"{start_s:02}") + f"{speech}\n\n"
        expected += [(word.text, name, start_s) for word in load_script(speech, None).words]
    words = load_script(text, None).words
    assert [(word.text, word.speaker, word.subtitle_cue.start_s) for word in words] == expected
