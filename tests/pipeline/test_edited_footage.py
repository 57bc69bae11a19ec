"""Scripts on edited footage: cutaways, listeners, covered mouths and off-screen sentences."""

import numpy as np
import pytest

from l2s_dub import Dubber, Options, dub
from support.media import (
    FAST_ENCODE_OPTIONS,
    LIPS_TEXT,
    LIPS_VIDEO,
    SCRIPT_TEXT,
    SCRIPT_VIDEO,
    create_media,
    decode_audio,
)

HIDDEN = "enable='between(t,1.5,2.5)'"
CUTAWAY_FILTERS = {
    "b_roll": f"color=c=blue:s=16x16[color];[color][0]scale2ref[cover][main];[main][cover]overlay=shortest=1:{HIDDEN}",
    "listener": f"[1]trim=end_frame=1,tpad=stop_mode=clone:stop=200[cover];[0][cover]overlay=shortest=1:{HIDDEN}",
    "covered_mouth": f"[0]drawbox=x=iw*0.38:y=ih*0.56:w=iw*0.24:h=ih*0.22:c=0xb08060:t=fill:{HIDDEN}",
}


def analyze(video, **options):
    with Dubber(Options(**options)).analysed(video) as analysis:
        return analysis.plan


def list_starts_s(plan):
    return [word.start_s for line in plan.lines for word in line.words]


def create_cutaway_video(directory, kind):
    arguments = ("-i", SCRIPT_VIDEO, "-i", LIPS_VIDEO, "-filter_complex", CUTAWAY_FILTERS[kind], FAST_ENCODE_OPTIONS)
    return create_media(directory / f"{kind}.mp4", *arguments)


def create_b_roll_video(directory, b_roll_s):
    """Return the sample, `b_roll_s` of black, and the sample again."""
    filters = f"[0]split[first][last];[first]tpad=stop={round(25 * b_roll_s)}[padded];[padded][last]concat"
    return create_media(directory / "b_roll.mp4", "-i", LIPS_VIDEO, "-filter_complex", filters, FAST_ENCODE_OPTIONS)


@pytest.fixture(scope="module")
def unedited_plan():
    return analyze(SCRIPT_VIDEO, text=SCRIPT_TEXT)


def test_a_visible_line_is_confident_and_on_screen(unedited_plan):
    (line,) = unedited_plan.lines
    assert line.confidence > 0.9
    assert (line.off_screen, line.doubtful) == (False, False)


@pytest.mark.parametrize("kind", CUTAWAY_FILTERS)
def test_speech_continues_while_the_mouth_is_hidden(kind, unedited_plan, tmp_path):
    plan = dub(create_cutaway_video(tmp_path, kind), tmp_path / "out.wav", Options(text=SCRIPT_TEXT))
    assert {line.face for line in plan.lines} == {1}
    assert list_starts_s(plan) == pytest.approx(list_starts_s(unedited_plan), abs=0.3)
    assert decode_audio(plan.output)[round(1.9 * 16000) : round(2.4 * 16000)].std() > 0.01


def test_a_listener_whose_mouth_moves_takes_no_words_from_a_sentence(tmp_path):
    filters = f"[1]tpad=stop_mode=clone:stop=50[cover];[0][cover]overlay=shortest=1:{HIDDEN}"
    inputs = ("-i", SCRIPT_VIDEO, "-i", LIPS_VIDEO)
    video = create_media(tmp_path / "in.mp4", *inputs, "-filter_complex", filters, FAST_ENCODE_OPTIONS)
    with Dubber(Options(text=SCRIPT_TEXT)).analysed(video) as analysis:
        assert analysis.timelines[2].lip_activity.max() > 2
        assert {line.face for line in analysis.plan.lines if line.voiced} == {1}


def test_an_off_screen_sentence_is_voiced_between_its_neighbors(tmp_path):
    sentence = "Nobody sees me say these words."
    plan = analyze(create_b_roll_video(tmp_path, 2.4), text=f"{LIPS_TEXT}. {sentence} {LIPS_TEXT}.")
    assert [(line.voiced, line.off_screen) for line in plan.lines] == [(True, False), (True, True), (True, False)]
    line = plan.lines[1]
    assert (line.text, line.face) == (sentence, plan.lines[0].face)
    assert 3.2 < line.start_s < line.end_s < 5.9


def test_an_off_screen_sentence_follows_its_cue(tmp_path):
    cues = [
        ("00,500", "03,000", LIPS_TEXT),
        ("09,000", "11,000", "Nobody sees me say this"),
        ("15,800", "18,200", LIPS_TEXT),
    ]
    script = "\n".join(
        f"{number}\n00:00:{start} --> 00:00:{end}\n{text}.\n" for number, (start, end, text) in enumerate(cues, 1)
    )
    line = analyze(create_b_roll_video(tmp_path, 12), text=script).lines[1]
    assert line.off_screen
    assert line.start_s == pytest.approx(9, abs=0.4)


def test_an_off_screen_sentence_in_long_b_roll_is_doubtful(tmp_path):
    plan = analyze(create_b_roll_video(tmp_path, 12), text=f"{LIPS_TEXT}. Nobody sees me say this. {LIPS_TEXT}.")
    assert [line.doubtful for line in plan.lines] == [False, True, False]
    assert plan.needs_review


def test_b_roll_without_words_stays_silent(tmp_path):
    plan = dub(create_b_roll_video(tmp_path, 12), tmp_path / "out.wav", Options(text=f"{LIPS_TEXT}. {LIPS_TEXT}."))
    assert not plan.needs_review
    assert not decode_audio(plan.output)[round(3.4 * 16000) : round(15.3 * 16000)].any()


def test_fill_repairs_a_dropout_under_a_cutaway(tmp_path):
    speech = dub(SCRIPT_VIDEO, tmp_path / "speech.wav", Options(text=SCRIPT_TEXT, voice="alto")).output
    mix = "[1][2]amix=duration=first:normalize=0,volume=0:enable='between(t,1.9,2.4)'"
    inputs = ("-i", create_cutaway_video(tmp_path, "b_roll"), "-i", speech, "-f lavfi -i anoisesrc=a=0.002:seed=1")
    video = create_media(tmp_path / "in.mov", *inputs, "-filter_complex", mix, "-c:v copy -c:a pcm_s24le")
    plan = dub(video, tmp_path / "out.wav", Options(text=SCRIPT_TEXT, audio="fill"))
    assert not plan.unrepaired_dropouts
    assert np.std(decode_audio(plan.output)[(2 * 16000) : round(2.3 * 16000)]) > 0.01
