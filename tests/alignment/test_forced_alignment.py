"""Forced alignment through the API: matching scripts, mismatched scripts, and subtitles with times."""

import json
import shutil

import pytest

from l2s_dub import Dubber, Options, UnreadableError, dub, save_lines
from support.commands import run_dub_command
from support.media import (
    FAST_ENCODE_OPTIONS,
    LIPS_TEXT,
    LIPS_VIDEO,
    SCRIPT_TEXT,
    SCRIPT_VIDEO,
    create_media,
    get_text,
    get_words,
)

WRONG_TEXT = "She said that his last six hats each had a stain."
SENTENCE_DURATION_S = 4


def format_srt_timestamp(time_s):
    minutes, seconds = divmod(time_s, 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{hours:02}:{minutes:02}:{seconds:06.3f}".replace(".", ",")


def write_srt(path, subtitle_cues):
    """Write the (start_s, end_s, text) tuples `subtitle_cues` to `path`."""
    blocks = [
        f"{number}\n{format_srt_timestamp(start_s)} --> {format_srt_timestamp(end_s)}\n{text}\n"
        for number, (start_s, end_s, text) in enumerate(subtitle_cues, 1)
    ]
    path.write_text("\n".join(blocks))
    return path


def get_plan(dubber, video, **options):
    """Return the plan for `video` under `options`, without synthesis. The models are shared with `dubber`."""
    with Dubber(Options(**options), dubber.model_cache).analysed(video) as analysis:
        return analysis.plan


@pytest.fixture(scope="module")
def multi_sentence_video(tmp_path_factory):
    """SCRIPT_TEXT, 6 s without a face, SCRIPT_TEXT again, and LIPS_TEXT."""
    graph = f"[0]split[a][b];[a]trim=0:{SENTENCE_DURATION_S},tpad=stop=150[c];[c][b][1]concat=3"
    path = tmp_path_factory.mktemp("multi_sentence") / "in.mp4"
    return create_media(path, "-i", SCRIPT_VIDEO, "-i", LIPS_VIDEO, "-filter_complex", graph, FAST_ENCODE_OPTIONS)


def test_mismatched_explicit_script_is_voiced_and_flagged(tmp_path):
    flags = ["--text", WRONG_TEXT, "--report", "-"]
    exit_code, stdout, stderr = run_dub_command(SCRIPT_VIDEO, "-o", tmp_path / "out.wav", *flags)
    report = json.loads(stdout)
    assert exit_code == 3
    assert report["script"]["fits"] is False
    assert {(line["voiced"], line["doubtful"]) for line in report["lines"]} == {(True, True)}
    assert "Single words cannot be verified" in report["script"]["caveat"]
    assert "does not seem to fit" in stderr


def test_matching_sidecar_script_is_used_and_reported(dubber, tmp_path):
    video = shutil.copy(SCRIPT_VIDEO, tmp_path / "take 1.mp4")
    (tmp_path / "take 1.txt").write_text(SCRIPT_TEXT)
    plan = dubber.dub(video, tmp_path / "out.wav")
    assert get_text(plan) == SCRIPT_TEXT
    assert not plan.script.is_named
    assert not plan.lines[0].doubtful
    assert any("take 1.txt" in note for note in plan.notes)
    with pytest.raises(UnreadableError):
        dub(video, tmp_path / "without_sidecar.wav", Options(find_script=False))


@pytest.mark.parametrize(
    ("text", "expected_fragment"),
    [(WRONG_TEXT, "--script auto"), (f"{WRONG_TEXT} " * 40, "--script auto"), ("привет", "English")],
    ids=["wrong", "long", "non-English"],
)
def test_unusable_sidecar_script_falls_back_to_lip_reading(dubber, text, expected_fragment, tmp_path):
    video = shutil.copy(LIPS_VIDEO, tmp_path / "in.mp4")
    (tmp_path / "in.txt").write_text(text, encoding="utf-8")
    plan = dubber.dub(video, tmp_path / "out.wav")
    assert get_text(plan) == LIPS_TEXT
    assert plan.script is None
    assert any("in.txt was not used" in note and expected_fragment in note for note in plan.notes)


def test_embedded_subtitle_stream_is_used(dubber, tmp_path):
    subtitles = write_srt(tmp_path / "subtitles.srt", [(0.5, 3, f"<i>{SCRIPT_TEXT}</i>")])
    video = create_media(tmp_path / "in.mkv", "-i", SCRIPT_VIDEO, "-i", subtitles, "-c copy")
    assert get_text(dubber.dub(video, tmp_path / "out.wav")) == SCRIPT_TEXT


@pytest.mark.parametrize(
    ("shift_s", "scale", "are_times_usable"),
    [(0, 1, True), (3600, 1, True), (0, 1.0427, True), (-0.4, 1, True), (47, 1, False)],
)
def test_word_times_follow_the_lips_despite_subtitle_offsets(
    multi_sentence_video, shift_s, scale, are_times_usable, tmp_path
):
    subtitle_cues = [
        (0.5, 3.6, SCRIPT_TEXT),
        (5, 8, "Nobody is seen to say these extraordinary words."),
        (10.5, 13.6, SCRIPT_TEXT),
    ]
    shifted_subtitles = [(start * scale + shift_s, end * scale + shift_s, text) for start, end, text in subtitle_cues]
    script = write_srt(tmp_path / "subtitles.srt", shifted_subtitles)
    plan = dub(multi_sentence_video, tmp_path / "out.wav", Options(script=script, steps=1))
    sentence_starts_s = [word.start_s for word in get_words(plan) if word.text == "Good"]
    assert sentence_starts_s == pytest.approx([0.6, SENTENCE_DURATION_S + 6.6], abs=0.15)
    (unscripted_line,) = plan.unvoiced
    assert " ".join(line.text for line in plan.lines if line.off_screen) == subtitle_cues[1][2]
    assert unscripted_line.source == "none"
    assert unscripted_line.start_s > 14
    assert any("only the order" in note for note in plan.notes) != are_times_usable


def test_respelled_word_is_reported_with_its_written_form(tmp_path):
    text = SCRIPT_TEXT.replace("room", "Rhoom~room")
    plan = dub(SCRIPT_VIDEO, tmp_path / "out.wav", Options(text=text, steps=1))
    assert get_text(plan).endswith("cutting Rhoom.")
    assert not plan.notes


@pytest.mark.parametrize(("start", "end"), [(1, 3), (3.9, None)], ids=["range with speech", "range without speech"])
def test_mismatched_explicit_script_needs_review_in_a_range(dubber, start, end):
    plan = get_plan(dubber, SCRIPT_VIDEO, text=WRONG_TEXT, start=start, end=end)
    assert not plan.script.matches_lips
    assert plan.needs_review


@pytest.mark.parametrize("start", [None, 1])
def test_explicit_script_without_lip_activity_is_unvoiced_and_needs_review(dubber, tmp_path, start):
    freeze_filter = "-vf trim=end_frame=1,tpad=stop=49:stop_mode=clone"
    video = create_media(tmp_path / "in.mp4", "-i", SCRIPT_VIDEO, freeze_filter, FAST_ENCODE_OPTIONS)
    plan = get_plan(dubber, video, text="Good morning.", start=start)
    assert [line.text for line in plan.unvoiced] == ["Good morning."]
    assert plan.needs_review


def test_retake_keeps_the_low_confidence_flag_of_an_unedited_line(dubber, tmp_path):
    plan = Dubber(Options(text=WRONG_TEXT, steps=1), dubber.model_cache).dub(SCRIPT_VIDEO, tmp_path / "out.wav")
    save_lines(plan, tmp_path / "lines.toml")
    retake_plan = get_plan(dubber, SCRIPT_VIDEO, retake=tmp_path / "lines.toml")
    assert [line.doubtful for line in retake_plan.lines] == [True]
    assert retake_plan.needs_review


def test_text_removed_from_a_script_is_listed_in_the_notes(dubber):
    plan = get_plan(dubber, SCRIPT_VIDEO, text=f"[door slams] {SCRIPT_TEXT}")
    assert any("door slams" in note for note in plan.notes)
