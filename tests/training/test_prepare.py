"""Preprocessing of clips, and `l2s-dub prepare`."""

import shutil
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import numpy as np
import pytest

from l2s_dub.constants import LATENT_FRAME_RATE, SAMPLES_PER_LATENT
from l2s_dub.phones import SILENCE, UNKNOWN_TOKEN, encode_pronunciation
from l2s_dub.training.data.corpus import LABEL_DTYPE, CorpusManifest, list_shards, read_clips
from l2s_dub.training.data.phone_statistics import iterate_aligned_words
from l2s_dub.training.data.preprocessing import preprocess_clip
from l2s_dub.training.data.sources import ClipSource
from support.format_fixtures import run_cli
from support.media import LIPS_TEXT, LIPS_VIDEO, create_media, get_words

MANIFEST = CorpusManifest(version=1, crop="builtin", tracker="mesh")


def test_audio_labels_and_crops_are_aligned(corpus, baseline_plan):
    (clip,) = read_clips(corpus)
    tokens = clip.load_labels()["token"]
    assert len(tokens) == len(clip.load_waveform()) / SAMPLES_PER_LATENT
    assert len(tokens) == round(baseline_plan.duration_s * LATENT_FRAME_RATE)
    assert " ".join(word for word, _, _ in iterate_aligned_words(clip)) == LIPS_TEXT
    speech_end_s = np.flatnonzero(tokens)[-1] / LATENT_FRAME_RATE
    assert speech_end_s == pytest.approx(get_words(baseline_plan)[-1].end_s, abs=0.1)
    all_crops = clip.load_mouth_crops(range(clip.metadata.frame_count))
    assert all_crops.shape[1:] == (64, 64)
    assert np.array_equal(clip.load_mouth_crops([60, 31, 31]), all_crops[[60, 31, 31]])


def test_video_without_audio_takes_labels_from_phones_file(tmp_path):
    source = ClipSource(shutil.copy(LIPS_VIDEO, tmp_path / "a.mp4"), "render", "b")
    phones_path = tmp_path / "a.phones"
    phones_path.write_text("SIL " * 100 + "^B " * 6 + "IY1 " * 60)
    clip = preprocess_clip(source, MANIFEST)
    assert clip.metadata.has_video
    assert not clip.metadata.has_audio
    assert clip.metadata.latent_count == 166
    expected_tokens = np.repeat([SILENCE, *encode_pronunciation(["B", "IY1"])], [100, 6, 60])
    assert np.array_equal(np.frombuffer(clip.members["labels"], LABEL_DTYPE)["token"], expected_tokens)

    phones_path.write_text("SIL")
    assert "166 stressed" in preprocess_clip(source, MANIFEST).metadata.skip_reason


def test_skipped_clips_are_reported_and_retried(transcribed_clip_directory, tmp_path):
    speech_video = transcribed_clip_directory / "clip.mp4"
    input_directory = tmp_path / "clips"
    input_directory.mkdir()
    create_media(input_directory / "good.wav", "-i", speech_video)
    create_media(input_directory / "silent.wav", "-f lavfi -i anullsrc=d=1")
    create_media(input_directory / "no_face.mp4", "-f lavfi -i smptebars=d=3 -i", speech_video, "-map 0:v -map 1:a")
    create_media(input_directory / "mismatched.wav", "-i", speech_video)
    (input_directory / "mismatched.txt").write_text("extraordinarily " * 40)
    (input_directory / "invalid.mp4").write_text("invalid")
    corpus_directory = tmp_path / "corpus"
    arguments = ["prepare", input_directory, "-o", corpus_directory, "--jobs", 2]

    first_result = run_cli(*arguments)
    assert first_result.exit_code == 0
    for reason in ("its audio is silent", "no face", "its transcript cannot be aligned", "not a video"):
        assert f"skipped, since {reason}" in first_result.stderr
    original_shards = [path.read_bytes() for path in list_shards(corpus_directory)]

    (input_directory / "mismatched.txt").write_text(LIPS_TEXT)
    assert "2 clips" in run_cli(*arguments).stderr
    assert [path.read_bytes() for path in list_shards(corpus_directory)][:-1] == original_shards
    usable_clips = [clip for clip in read_clips(corpus_directory) if not clip.metadata.skip_reason]
    assert [UNKNOWN_TOKEN in clip.load_labels()["token"] for clip in usable_clips] == [True, False]


def test_killed_worker_is_reported(tmp_path, monkeypatch):
    def raise_broken_pool(*_):
        raise BrokenProcessPool

    monkeypatch.setattr(ProcessPoolExecutor, "map", raise_broken_pool)
    result = run_cli("prepare", LIPS_VIDEO, "-o", tmp_path / "corpus")
    assert result.exit_code == 1
    assert "fewer --jobs" in result.stderr
