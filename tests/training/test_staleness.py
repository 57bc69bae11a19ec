"""A rerun of `prepare` replaces exactly the clips that changed."""

import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from l2s_dub.constants import LATENT_FRAME_RATE
from l2s_dub.training.data import prepare
from l2s_dub.training.data.corpus import list_shards, read_clips
from support.media import LIPS_TEXT, create_media


@pytest.fixture
def clip_path(transcribed_clip_directory, tmp_path, monkeypatch):
    """An audio clip with a transcript. Preprocessing runs in this process, which saves the startup of a worker."""
    monkeypatch.setattr(prepare, "create_process_pool", ThreadPoolExecutor)
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "a.txt").write_text(LIPS_TEXT)
    return create_media(tmp_path / "clips" / "a.wav", "-i", transcribed_clip_directory / "clip.mp4")


def update_corpus(clip_path):
    """Prepare the directory of `clip_path`, and return the corpus's only clip."""
    corpus_directory = clip_path.parents[1] / "corpus"
    prepare.prepare_corpus([clip_path.parent], corpus_directory, "builtin", "mesh", 1, lambda *_: None)
    (clip,) = read_clips(corpus_directory)
    return clip


def count_shards(clip):
    return len(list_shards(clip.shard_path.parent))


def remove_source_digests(shard_path):
    """Rewrite `shard_path` without its optional digests, as version 0.3.0 wrote it."""
    with zipfile.ZipFile(shard_path) as shard:
        members = {name: shard.read(name) for name in shard.namelist() if not name.endswith(".sha256")}
    with zipfile.ZipFile(shard_path, "w") as shard:
        for name, contents in members.items():
            shard.writestr(name, contents)


@pytest.mark.parametrize("has_digests", [True, False])
def test_rerun_replaces_only_what_changed(has_digests, clip_path):
    original_clip = update_corpus(clip_path)
    if not has_digests:
        remove_source_digests(original_clip.shard_path)
    assert count_shards(update_corpus(clip_path)) == 1

    corrected_text = LIPS_TEXT.replace("green", "greed")
    clip_path.with_suffix(".txt").write_text(corrected_text)
    corrected_clip = update_corpus(clip_path)
    assert corrected_clip.metadata.text == corrected_text
    assert count_shards(corrected_clip) == 2
    if not has_digests:
        remove_source_digests(corrected_clip.shard_path)
        os.utime(corrected_clip.shard_path, (0, 0))

    padded_path = create_media(clip_path.parents[1] / "padded.wav", "-i", clip_path, "-af apad=pad_dur=1")
    shutil.move(padded_path, clip_path)
    assert update_corpus(clip_path).metadata.latent_count == original_clip.metadata.latent_count + LATENT_FRAME_RATE

    os.utime(clip_path, (2**31, 2**31))
    assert count_shards(update_corpus(clip_path)) == 3


def test_clip_whose_new_transcript_is_rejected_becomes_skipped(clip_path):
    update_corpus(clip_path)
    clip_path.with_suffix(".txt").write_text("extraordinarily " * 40)
    assert "cannot be aligned" in update_corpus(clip_path).metadata.skip_reason
