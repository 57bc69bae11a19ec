"""Stage 5: synthesizes the voiced lines, several at a time, and mixes them into one speech track."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from l2s_dub.alignment.emission_cache import EmissionCache
from l2s_dub.alignment.lip_features import read_lip_features
from l2s_dub.array_types import Waveform
from l2s_dub.audio.speech_track import SpeechTrack, mute_pauses
from l2s_dub.constants import SAMPLES_PER_LATENT
from l2s_dub.phones import SILENCE
from l2s_dub.pipeline.model_cache import ModelCache
from l2s_dub.pipeline.voice_selection import SynthesisItem
from l2s_dub.utils.concurrency import map_in_threads

SILENCE_PADDING_LATENTS = 8  # sampled on each side of a line
MIN_BUFFERED_LINES = 16


def derive_line_seed(item: SynthesisItem) -> int:
    """Return a seed that depends only on `item`, so that editing one line does not change the noise of another."""
    entropy = [item.seed, abs(item.speech.start_index), item.face_id]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


def attach_lip_features(item: SynthesisItem, get_reader_emissions: Callable[[int], EmissionCache]) -> SynthesisItem:
    """Return `item` with its lip features, if it uses any. `get_reader_emissions` takes a face id."""
    speech = item.speech
    if speech.lip_start_index is None:
        return item
    features = read_lip_features(get_reader_emissions(item.face_id), speech.phones, speech.lip_start_index)
    return replace(item, speech=replace(speech, phones=replace(speech.phones, lip_features=features)))


def synthesize_line(item: SynthesisItem, model_cache: ModelCache, step_count: int) -> tuple[int, Waveform]:
    """Return the index of the first sample of `item` on the speech track, and its waveform."""
    speech = item.speech
    audible_tokens = speech.phones.tokens.copy()
    if speech.audible_range:
        audible_tokens[:] = SILENCE
        audible_slice = slice(*speech.audible_range)
        audible_tokens[audible_slice] = speech.phones.tokens[audible_slice]
    speech_indices = np.flatnonzero(audible_tokens != SILENCE)
    start_index = max(0, int(speech_indices[0]) - SILENCE_PADDING_LATENTS)
    latent_slice = slice(start_index, speech_indices[-1] + 1 + SILENCE_PADDING_LATENTS)
    request = model_cache.bundle.create_request(
        speech.phones, model_cache.encode_voice(item.voice), latent_slice, step_count, derive_line_seed(item)
    )
    waveform = mute_pauses(model_cache.synthesize(request), audible_tokens[latent_slice])
    return int(speech.start_index + start_index) * SAMPLES_PER_LATENT, waveform


@contextmanager
def synthesize_lines(
    items: Sequence[SynthesisItem],
    get_reader_emissions: Callable[[int], EmissionCache],
    model_cache: ModelCache,
    step_count: int,
    gain_db: float | None,
    on_line_done: Callable[[float], None],
) -> Iterator[SpeechTrack]:
    """Synthesize `items` with `step_count` sampler steps. The track's temporary file is deleted on exit.

    `get_reader_emissions` supplies a face id's lip features. `gain_db` is the output gain, if it is already known.
    `on_line_done` receives each line's end in seconds.
    """
    thread_count = model_cache.concurrent_line_count
    # Lip features are read as the bounded buffer admits each line, so memory does not grow with the video's duration.
    complete_items = (attach_lip_features(item, get_reader_emissions) for item in items)
    results = map_in_threads(
        lambda item: synthesize_line(item, model_cache, step_count),
        complete_items,
        thread_count,
        buffer_size=max(MIN_BUFFERED_LINES, 2 * thread_count),
    )
    with closing(SpeechTrack(gain_db)) as track:
        with closing(results):
            for item, (start_sample, waveform) in zip(items, results, strict=True):
                track.mix_waveform(waveform, start_sample)
                on_line_done(item.end_s)
        yield track
