"""Reading clips from shards."""

import json
import multiprocessing
import shutil

import numpy as np
import pytest

from l2s_dub import DubError
from l2s_dub.media.grayscale_video import decode_grayscale_video, encode_grayscale_video
from l2s_dub.training.data.corpus import (
    LABEL_DTYPE,
    ClipMetadata,
    EncodedClip,
    list_shards,
    read_clips,
    read_manifest,
    write_shard,
)

LATENT_COUNT = 5000


def write_constant_clips(directory, tokens):
    """Write a shard with one clip for each of `tokens`, whose labels all have that token. Return the clips."""
    labels_per_clip = [bytes([token]) * LATENT_COUNT * LABEL_DTYPE.itemsize for token in tokens]
    write_shard(directory, [EncodedClip(ClipMetadata(source="a"), {"labels": labels}) for labels in labels_per_clip])
    return read_clips(directory)


def read_last_token(clip):
    return int(clip.load_labels()["token"][-1])


def test_seeking_is_frame_accurate_when_every_frame_is_a_scene_cut():
    frames = np.random.default_rng(0).integers(0, 256, (60, 64, 64), np.uint8)
    encoded_video = encode_grayscale_video(frames)
    for start_frame in range(len(frames) - 1):
        requested_indices = [start_frame, start_frame + 1]
        decoded_frames = decode_grayscale_video(encoded_video, requested_indices).astype(int)
        nearest_indices = [np.abs(frames - frame).sum((1, 2)).argmin() for frame in decoded_frames]
        assert nearest_indices == requested_indices


def test_forked_workers_read_shard_that_parent_has_open(tmp_path):
    clips = write_constant_clips(tmp_path, range(50))
    assert read_last_token(clips[7]) == 7
    with multiprocessing.get_context("fork").Pool(3) as workers:
        assert workers.map(read_last_token, clips * 40) == [*range(50)] * 40


def test_rewritten_shard_is_not_read_from_cache(tmp_path):
    (old_clip,) = write_constant_clips(tmp_path, [1])
    assert read_last_token(old_clip) == 1
    old_clip.shard_path.unlink()
    (new_clip,) = write_constant_clips(tmp_path, [2])
    assert new_clip.shard_path == old_clip.shard_path
    assert read_last_token(new_clip) == 2


def test_corrupt_shard_is_named(corpus, tmp_path):
    corpus_copy = shutil.copytree(corpus, tmp_path / "copy")
    list_shards(corpus_copy)[0].write_bytes(b"PK")
    with pytest.raises(DubError, match=r"shard-000001.*corrupt"):
        read_clips(corpus_copy)


def test_newer_corpus_format_is_rejected(tmp_path):
    (tmp_path / "corpus.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(DubError, match="corpus format 2"):
        read_manifest(tmp_path)
