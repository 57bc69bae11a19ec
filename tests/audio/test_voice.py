"""Reference voices: extraction from media, saved voice files, and their effect on the dub."""

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from l2s_dub import DubError, Options, dub
from l2s_dub.audio.features import estimate_pitch
from l2s_dub.audio.voice import STOCK_VOICE_DIRECTORY, list_stock_voices, load_voice
from l2s_dub.cli import create_command_app
from l2s_dub.constants import SAMPLE_RATE
from support.media import FAST_ENCODE_OPTIONS, LIPS_VIDEO, SCRIPT_TEXT, SCRIPT_VIDEO, create_media, decode_audio

SOPRANO_PATH = STOCK_VOICE_DIRECTORY / "soprano.flac"
NON_SPEECH_SOURCES = {
    "silence": "anullsrc",
    "tone": "sine=220",
    "noise": "anoisesrc=c=pink:seed=1",
    "melody": r"aevalsrc=sin(2*PI*t*220*pow(2\,mod(floor(t*3)*5\,12)/12))*exp(-4*mod(t\,1/3))",
}


def estimate_voiced_pitch_hz(waveform):
    log_hz, is_voiced = estimate_pitch(waveform)
    return np.exp(log_hz[is_voiced])


def estimate_median_pitch_hz(waveform):
    return np.median(estimate_voiced_pitch_hz(waveform))


def run_voice_command(*arguments):
    return CliRunner().invoke(create_command_app("voice"), list(map(str, arguments)))


def create_dialogue(directory, turns):
    """Return an audio file of consecutive `turns`, each a stock voice's name (None for silence) and a duration in s."""
    waveforms = []
    for voice_name, duration_s in turns:
        source = load_voice(voice_name).waveform if voice_name else [0.0]
        waveforms.append(np.resize(source, round(SAMPLE_RATE * duration_s)))
    path = directory / "dialogue.wav"
    soundfile.write(path, np.concatenate(waveforms), SAMPLE_RATE)
    return path


@pytest.mark.parametrize("voice_name", ["bass", "soprano"])
def test_dub_has_the_pitch_of_its_voice(voice_name, tmp_path):
    plan = dub(LIPS_VIDEO, tmp_path / "out.wav", Options(voice=voice_name, steps=2))
    expected_hz = estimate_median_pitch_hz(load_voice(voice_name).waveform)
    assert estimate_median_pitch_hz(decode_audio(plan.output)) == pytest.approx(expected_hz, rel=0.08)


def test_default_voice_is_extracted_from_the_input(dubber, tmp_path):
    video = create_media(tmp_path / "in.mp4", "-i", LIPS_VIDEO, "-i", SOPRANO_PATH, "-c:v copy")
    plan = dubber.dub(video, tmp_path / "out.mp4")
    assert plan.voice == "the input's own speech"
    assert estimate_median_pitch_hz(decode_audio(plan.output)) > 165


@pytest.mark.parametrize("source", NON_SPEECH_SOURCES.values(), ids=NON_SPEECH_SOURCES)
def test_no_voice_is_extracted_from_non_speech_audio(dubber, source, tmp_path):
    video = create_media(tmp_path / "in.mp4", "-i", LIPS_VIDEO, f"-f lavfi -i {source} -t 3 -c:v copy")
    assert "stock voice" in dubber.dub(video, tmp_path / "out.wav").voice
    with pytest.raises(DubError, match=r"0\.00 s of speech found, and a voice needs 0\.5 s"):
        load_voice(video)


def test_no_voice_is_extracted_from_an_earlier_dub(dubber, baseline_plan, tmp_path):
    assert "stock voice" in dubber.dub(baseline_plan.output, tmp_path / "out.wav").voice


@pytest.mark.parametrize(
    ("file_name", "output_options"),
    [
        ("antiphase.wav", "-af pan=stereo|c0=c0|c1=-1*c0"),
        ("center.flac", "-af pan=5.1|FC=c0 -ar 96000"),
        ("quiet.mp3", "-af volume=-30dB"),
        ("delayed.m4a", "-af adelay=25000"),
        ("short.ogg", "-ss 0.2 -t 0.6"),
    ],
)
def test_voice_is_extracted_from_any_format_level_and_channel_layout(file_name, output_options, tmp_path):
    voice = load_voice(create_media(tmp_path / file_name, "-i", SOPRANO_PATH, output_options))
    expected_hz = estimate_median_pitch_hz(decode_audio(SOPRANO_PATH))
    assert estimate_median_pitch_hz(voice.waveform) == pytest.approx(expected_hz, rel=0.25)
    assert 0.03 < voice.waveform.std() < 0.12
    assert len(voice.waveform) < 8 * SAMPLE_RATE


def test_insufficient_speech_error_states_the_duration(tmp_path):
    path = create_media(tmp_path / "short.wav", "-i", SOPRANO_PATH, "-ss 0.2 -t 0.4")
    with pytest.raises(DubError, match=r"0\.[1-4]\d s of speech found"):
        load_voice(path)


@pytest.mark.parametrize(("reference", "cause"), [("tenor", "neither a file nor"), (LIPS_VIDEO, "no audio stream")])
def test_invalid_voice_error_lists_the_stock_voices(reference, cause):
    with pytest.raises(DubError, match=f"{cause}.*{', '.join(list_stock_voices())}"):
        load_voice(reference)


def test_question_mark_raises_the_final_pitch(tmp_path):
    def measure_final_pitch_hz(text, output_name):
        plan = dub(SCRIPT_VIDEO, tmp_path / output_name, Options(text=text))
        return np.median(estimate_voiced_pitch_hz(decode_audio(plan.output))[-5:])

    question_hz = measure_final_pitch_hz(SCRIPT_TEXT.removesuffix(".") + "?", "question.wav")
    statement_hz = measure_final_pitch_hz(SCRIPT_TEXT, "statement.wav")
    assert question_hz > 1.25 * statement_hz


def test_saved_voice_gives_the_same_samples_as_its_source_file(tmp_path):
    voice_path = tmp_path / "ann.flac"
    assert run_voice_command(SOPRANO_PATH, "-o", voice_path).exit_code == 0
    source_plan = dub(LIPS_VIDEO, tmp_path / "source.wav", Options(voice=SOPRANO_PATH, steps=1))
    saved_plan = dub(LIPS_VIDEO, tmp_path / "saved.wav", Options(voice=voice_path, steps=1))
    assert "saved voice" in saved_plan.voice
    assert np.array_equal(decode_audio(saved_plan.output), decode_audio(source_plan.output))


def test_voice_command_rejects_an_existing_or_non_flac_output(tmp_path):
    (tmp_path / "ann.flac").touch()
    assert "exists already" in run_voice_command(SOPRANO_PATH, "-o", tmp_path / "ann.flac").stderr
    assert run_voice_command(SOPRANO_PATH, "-o", tmp_path / "ann.mp3").exit_code == 2


@pytest.mark.parametrize(
    ("modify_contents", "cause"),
    [
        (lambda contents: contents.replace(b"voice 1", b"voice 7"), "format 7.*Upgrade"),
        (lambda contents: contents[:20_000], "truncated|decoded"),
    ],
    ids=["newer format", "truncated"],
)
def test_unreadable_saved_voice_is_rejected(modify_contents, cause, tmp_path):
    voice_path = tmp_path / "ann.flac"
    run_voice_command(SOPRANO_PATH, "-o", voice_path)
    voice_path.write_bytes(modify_contents(voice_path.read_bytes()))
    with pytest.raises(DubError, match=cause):
        load_voice(voice_path)


def test_only_the_main_speaker_of_a_dialogue_is_extracted(tmp_path):
    dialogue = create_dialogue(tmp_path, [("bass", 2), (None, 0.7), ("soprano", 5), (None, 0.7), ("bass", 1)])
    low_pitch_hz = np.percentile(estimate_voiced_pitch_hz(load_voice(dialogue).waveform), 10)
    assert low_pitch_hz > 1.3 * estimate_median_pitch_hz(load_voice("bass").waveform)


@pytest.mark.parametrize(("on_screen_voice", "expected_voice"), [("soprano", "own speech"), (None, "stock voice")])
def test_no_voice_is_extracted_from_an_off_screen_speaker(dubber, on_screen_voice, expected_voice, tmp_path):
    dialogue = create_dialogue(tmp_path, [("bass", 4.8), (None, 0.8), (on_screen_voice, 2.2)])
    freeze_filter = "-vf tpad=start_mode=clone:start=125"  # the face is motionless while the bass speaks
    video = create_media(tmp_path / "in.mp4", "-i", LIPS_VIDEO, "-i", dialogue, freeze_filter, FAST_ENCODE_OPTIONS)
    plan = dubber.dub(video, tmp_path / "out.wav")
    assert expected_voice in plan.voice
    assert estimate_median_pitch_hz(decode_audio(plan.output)) > 150


def test_each_face_has_a_separate_voice_that_can_be_saved(dubber, tmp_path):
    graph = "[0]tpad=stop_mode=clone:stop=83[a];[0]hflip,tpad=start_mode=clone:start=83[b];[a][b]hstack"
    dialogue = create_dialogue(tmp_path, [(None, 0.6), ("soprano", 2.2), (None, 1.1), ("bass", 2.2)])
    video = create_media(
        tmp_path / "in.mp4", "-i", LIPS_VIDEO, "-i", dialogue, "-filter_complex", graph, FAST_ENCODE_OPTIONS
    )
    plan = dubber.dub(video, tmp_path / "out.wav")
    first_hz, second_hz = map(estimate_median_pitch_hz, np.array_split(decode_audio(plan.output), 2))
    assert first_hz > 1.6 * second_hz

    voice_path = tmp_path / "second.flac"
    assert run_voice_command(video, "--face", 2, "-o", voice_path).exit_code == 0
    assert estimate_median_pitch_hz(load_voice(voice_path).waveform) == pytest.approx(second_hz, rel=0.1)

    muted_video = create_media(tmp_path / "muted.mp4", "-i", video, "-an -c copy")
    muted_plan = dubber.dub(muted_video, tmp_path / "stock.wav")
    assert "a guess from appearance" in muted_plan.voice
    assert {line.take.voice for line in muted_plan.lines} == {"alto", "soprano"}
