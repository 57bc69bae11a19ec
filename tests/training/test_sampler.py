"""The split into training and validation sets."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from l2s_dub.training.data.corpus import ClipMetadata, EncodedClip, read_clips, write_shard
from l2s_dub.training.data.sampler import create_samplers
from l2s_dub.training.settings import Settings
from support.format_fixtures import run_cli
from support.media import LIPS_TEXT


@given(st.lists(st.sets(st.integers(0, 9), min_size=1, max_size=4), min_size=1, max_size=2), st.floats(0, 0.5))
def test_validation_set_is_disjoint_from_training_set(tmp_path_factory, clip_ids_by_corpus, validation_fraction):
    directories = [tmp_path_factory.mktemp("corpus") for _ in clip_ids_by_corpus]
    for directory, clip_ids in zip(directories, clip_ids_by_corpus, strict=True):
        clips = [EncodedClip(ClipMetadata(source=f"{clip_id}.wav", latent_count=50), {}) for clip_id in clip_ids]
        write_shard(directory, clips)
    settings = Settings(validation_fraction=validation_fraction)

    training_set, validation_set = create_samplers(directories, settings, lambda _: True, "clips")

    training_sources = {clip.metadata.source for clip in training_set.clips}
    validation_sources = {clip.metadata.source for clip in validation_set.clips} if validation_set else set()
    assert not training_sources & validation_sources
    assert len(training_sources | validation_sources) == len(set().union(*clip_ids_by_corpus))


@pytest.mark.parametrize(("clip_count", "expected_label"), [(1, "on training clips"), (8, "held out")])
def test_losses_are_labeled_with_the_set_they_were_measured_on(clip_count, expected_label, corpus, tmp_path):
    (template_clip,) = read_clips(corpus)
    labels = template_clip.load_labels()
    clips = []
    for index in range(clip_count):
        metadata = ClipMetadata(source=f"{index}.wav", text=LIPS_TEXT, latent_count=len(labels))
        clips.append(EncodedClip(metadata, {"labels": labels.tobytes()}))
    corpus_directory = tmp_path / "corpus"
    write_shard(corpus_directory, clips)
    shutil.copy(corpus / "corpus.json", corpus_directory)

    result = run_cli("train", "lengths", corpus_directory, "-o", tmp_path / "run", "--steps=1", "--set=held_out=0.5")

    assert f"step 1, {expected_label}" in result.stderr
    assert "miss " in result.stderr  # the stored name of the RMS error
