"""Converts a JSON transcript to script rows with cues, speaker turns and word times."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from l2s_dub.text.annotations import AnnotatedText, Annotation, Timestamp, WordTime, join_texts
from l2s_dub.text.cleanup import CUE_SEPARATOR, RemovedText, clean_cues, remove_markup, resolve_timestamps
from l2s_dub.text.segmentation import ScriptRow
from l2s_dub.text.speaker_labels import create_speaker_turn
from l2s_dub.text.whisper_json import Segment, Transcript, merge_subwords

TOKEN = r"\w+"
SENTENCE_END = r"[.?!][\"'\u201d)]*\s*$"
MIN_PHRASE_PAUSE_S = 0.7


def locate_words(text: str, words: Sequence[Segment]) -> list[tuple[int, Segment]]:
    """Return (offset in `text`, word) for each of `words` that `text` contains, by minimum edit distance.

    The two can differ, since the OpenAI API omits the words' punctuation and people correct only the text.
    """
    text_tokens = list(re.finditer(TOKEN, text))
    word_tokens = [(token, word) for word in words for token in re.finditer(TOKEN, word.text)]
    if not (text_tokens and word_tokens):
        return []
    import jiwer

    reference = " ".join(token[0].lower() for token in text_tokens)
    hypothesis = " ".join(token[0].lower() for token, _ in word_tokens)
    located_words: list[tuple[int, Segment]] = []
    for chunk in jiwer.process_words(reference, hypothesis).alignments[0]:
        if chunk.type != "equal":
            continue
        for index in range(chunk.ref_end_idx - chunk.ref_start_idx):
            token, word = word_tokens[chunk.hyp_start_idx + index]
            if not re.search(TOKEN, word.text[: token.start()]):
                located_words.append((text_tokens[chunk.ref_start_idx + index].start(), word))
    return located_words


def restore_punctuation(text: str, words: Sequence[Segment]) -> Sequence[Segment]:
    """Return `words`, each with the part of `text` up to the next one, or unchanged if `text` has none of them."""
    located_words = locate_words(text, words)
    if not located_words:
        return words
    word_starts = {match.end(): match.start() for match in re.finditer(r"(?<=\s)[^\w\s]*(?=\w)", text)}
    # A word such as "known" in "well-known" does not follow a space, and stays in the previous part.
    parts = [(0, located_words[0][1])]
    parts += [(word_starts[offset], word) for offset, word in located_words[1:] if offset in word_starts]
    ends = [*(start for start, _ in parts[1:]), len(text)]
    return [replace(word, text=text[start:end]) for (start, word), end in zip(parts, ends, strict=True)]


def group_words(words: Sequence[Segment]) -> list[Segment]:
    """Group `words` into phrases, which end at a sentence's end, a pause or a change of speaker."""
    phrases = [[words[0]]]
    for previous, word in pairwise(words):
        pause_s = (word.start_s or 0) - (previous.end_s or math.inf)
        is_turn_start = word.speaker not in (None, previous.speaker)
        if is_turn_start or pause_s >= MIN_PHRASE_PAUSE_S or re.search(SENTENCE_END, previous.text):
            phrases.append([])
        phrases[-1].append(word)
    return [
        replace(phrase[0], text=" ".join(word.text for word in phrase), end_s=phrase[-1].end_s) for phrase in phrases
    ]


def normalize_segments(transcript: Transcript) -> Transcript:
    """Return `transcript` with a segment for each phrase, even if it times only words. Each text is a single row."""
    segments = transcript.segments
    words = transcript.words
    if not segments:
        segments = group_words(restore_punctuation(transcript.text, words))
    elif all(len(segment.text.split()) <= 1 for segment in segments):
        words = merge_subwords(segments)
        segments = group_words(words)
    segments = [replace(segment, text=" ".join(segment.text.split())) for segment in segments]
    return replace(transcript, segments=segments, words=words)


def annotate_segments(segments: Sequence[Segment]) -> Iterator[AnnotatedText]:
    """Yield the text of each of `segments` with its Timestamp and turn. One without a start follows the previous."""
    previous_end_s = 0.0
    for segment in segments:
        start_s = previous_end_s if segment.start_s is None else segment.start_s
        previous_end_s = max(start_s, segment.end_s or 0)
        annotations: list[tuple[int, Annotation]] = [(0, Timestamp(start_s, previous_end_s))]
        if segment.speaker is not None:
            annotations.append((0, create_speaker_turn(segment.speaker)))
        yield AnnotatedText(segment.text, tuple(annotations))


def extract_segment_rows(transcript: Transcript, removed: RemovedText) -> Iterator[ScriptRow]:
    """Yield the spoken text of each segment of the normalized `transcript`. Other words are added to `removed`."""
    content = join_texts(annotate_segments(transcript.segments), CUE_SEPARATOR)
    content = resolve_timestamps(content, CUE_SEPARATOR, "segment", removed)
    content = content.add_annotations(
        (offset, WordTime(word.start_s))
        for offset, word in locate_words(content.text, transcript.words)
        if word.start_s is not None
    )
    contents = [remove_markup(segment_content, removed) for segment_content in content.split_at(CUE_SEPARATOR)]
    for number, segment_content in enumerate(clean_cues(contents, removed), 1):
        yield ScriptRow(segment_content, f"segment {number}")
