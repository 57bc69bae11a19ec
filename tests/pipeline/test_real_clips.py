"""Real footage, checked for words and timing. These tests are skipped if the footage is absent."""

import csv

import numpy as np
import pytest

from l2s_dub import Options, UnreadableError, dub
from l2s_dub.constants import SAMPLES_PER_LATENT
from support.media import create_media, decode_audio, get_text, get_words

GRID_WORD_COUNT = 6  # per clip
GRID_LATENT_COUNT = 145  # no GRID clip is shorter


def select_clips(data_directory, subdirectory, stride):
    """Return the path and transcript of every `stride`th clip in `subdirectory` of `data_directory`."""
    with (data_directory / "clips.tsv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["path"].startswith(subdirectory)]
    assert rows, f"clips.tsv has no clip in {subdirectory}"
    return [(data_directory / row["path"], row["text"].replace(" z ", " zed ")) for row in rows[::stride]]


def remove_audio(clip, output_directory):
    return create_media(output_directory / clip.name, "-i", clip, "-an -c copy")


def compute_log_envelope(path):
    frames = decode_audio(path)[: GRID_LATENT_COUNT * SAMPLES_PER_LATENT].reshape(-1, SAMPLES_PER_LATENT)
    return np.log(frames.std(1) + 3e-3)


def test_training_speaker_is_lip_read_and_synchronized(real_data_directory, dubber, tmp_path):
    clips = select_clips(real_data_directory, "grid/s1/dev", stride=9)
    correct_word_count = 0
    envelope_correlations = []
    for clip, transcript in clips:
        plan = dubber.dub(remove_audio(clip, tmp_path), tmp_path / f"{clip.stem}.wav")
        correct_word_count += len(set(get_text(plan).split()) & set(transcript.split()))
        envelope_correlations.append(np.corrcoef(compute_log_envelope(plan.output), compute_log_envelope(clip))[0, 1])
    assert correct_word_count >= 0.85 * GRID_WORD_COUNT * len(clips)
    assert np.mean(envelope_correlations) > 0.75


def test_concatenated_clips_have_the_words_and_times_of_the_separate_clips(real_data_directory, dubber, tmp_path):
    clips = select_clips(real_data_directory, "grid/s1/train", stride=190)
    expected_texts = []
    expected_starts_s = []
    offset_s = 0
    for clip, _ in clips:
        with dubber.analysed(remove_audio(clip, tmp_path)) as analysis:
            clip_plan = analysis.plan
        expected_texts += [word.text for word in get_words(clip_plan)]
        expected_starts_s += [offset_s + word.start_s for word in get_words(clip_plan)]
        offset_s += clip_plan.duration_s

    inputs = [argument for clip, _ in clips for argument in ("-i", clip)]
    video = create_media(tmp_path / "in.mp4", *inputs, f"-filter_complex concat={len(clips)} -an -crf 16")
    words = get_words(dubber.dub(video, tmp_path / "out.wav"))
    assert [word.text for word in words] == expected_texts
    assert [word.start_s for word in words] == pytest.approx(expected_starts_s, abs=0.061)

    true_texts = " ".join(transcript for _, transcript in clips).split()
    assert len(words) == GRID_WORD_COUNT * len(clips)
    assert sum(word.text != true_text for word, true_text in zip(words, true_texts, strict=True)) <= 2


@pytest.mark.parametrize(("subdirectory", "stride"), [("wild", 25), ("grid/others", 30)])
def test_unseen_speakers_are_voiced_only_with_a_script(real_data_directory, dubber, subdirectory, stride, tmp_path):
    for clip, transcript in select_clips(real_data_directory, subdirectory, stride):
        video = remove_audio(clip, tmp_path)
        with pytest.raises(UnreadableError):
            dubber.dub(video, tmp_path / "rejected.wav")
        plan = dub(video, tmp_path / f"{clip.stem}.wav", Options(text=transcript, steps=1))
        assert get_text(plan) == transcript
