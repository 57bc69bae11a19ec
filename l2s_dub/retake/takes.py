"""Run-length encoding of a line's phones, from which a retake reproduces the line exactly.

Each run is `TOKEN:LATENT_COUNT`, with an optional boundary tone mark, for example `SIL:30 ^HH:4 AY1:12.`
"""

import re
from dataclasses import replace
from itertools import groupby

import numpy as np

from l2s_dub.alignment.aligned_lines import MAX_LINE_LATENTS, SpeechSpec
from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.phones import SILENCE, STRESSED_PHONES, BoundaryTone, PhoneSequence
from l2s_dub.results import Line, Take

TOKEN_NAMES = [*STRESSED_PHONES, *(f"^{name}" for name in STRESSED_PHONES), "?"]  # ^ starts a word; ? is unknown
MARK_BY_TONE = {BoundaryTone.NONE: "", BoundaryTone.FALL: ".", BoundaryTone.LEVEL: ",", BoundaryTone.RISE: "/"}
TONE_BY_MARK = {mark: tone for tone, mark in MARK_BY_TONE.items()}
RUN_PATTERN = re.compile(r"(?P<token>.+):(?P<latent_count>\d{1,4})(?P<mark>[.,/]?)")
MAX_TAKE_LATENTS = 4 * MAX_LINE_LATENTS


def format_phone_sequence(phones: PhoneSequence) -> str:
    """Return the run-length encoding of `phones`."""
    token_runs = groupby(zip(phones.tokens.tolist(), phones.boundary_tones.tolist(), strict=True))
    return " ".join(f"{TOKEN_NAMES[token]}:{len(list(run))}{MARK_BY_TONE[tone]}" for (token, tone), run in token_runs)


def parse_phone_sequence(text: str) -> PhoneSequence:
    """Decode `text`. Raises ValueError for anything that `format_phone_sequence` cannot have written for a line."""
    rows = []
    for run_text in text.split():
        match = RUN_PATTERN.fullmatch(run_text)
        if not match:
            raise ValueError(f"invalid phone run {run_text!r}")
        rows.append((TOKEN_NAMES.index(match["token"]), TONE_BY_MARK[match["mark"]], int(match["latent_count"])))
    latent_count = sum(run_length for _, _, run_length in rows)
    if latent_count % LATENTS_PER_VIDEO_FRAME or latent_count > MAX_TAKE_LATENTS:
        raise ValueError(f"invalid latent frame count {latent_count}")
    if not any(token != SILENCE and run_length for token, _, run_length in rows):
        raise ValueError("every phone is silence")
    tokens, tones, run_lengths = np.array(rows).T
    return PhoneSequence(tokens.repeat(run_lengths), tones.repeat(run_lengths))


def attach_take(line: Line, speech: SpeechSpec, voice_reference: str, seed: int) -> Line:
    """Return `line` with a take that records `speech`, `voice_reference` and `seed`."""
    take = Take(
        voice=voice_reference,
        seed=seed,
        start_index=speech.start_index,
        phones=format_phone_sequence(speech.phones),
        has_lip_features=speech.lip_start_index is not None,
        audible_range=speech.audible_range,
    )
    return replace(line, take=take)
