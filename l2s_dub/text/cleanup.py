"""Removes the unspoken text of a script: markup, timestamps, speaker labels and sound notes. Line numbers are kept."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from l2s_dub.text.annotations import AnnotatedText, SpeakerTurn, find_matches, join_texts
from l2s_dub.text.sound_notes import remove_sound_notes
from l2s_dub.text.speaker_labels import create_speaker_turn, remove_speaker_labels
from l2s_dub.text.timestamps import add_timestamp_cues, find_unordered_timestamp, remove_timestamps

BULLET = (
    r"^[ \t]*(?:>>+"  # a caption's speaker-change marker
    r"|[-\u2013\u2014*•#]+(?= )"  # a list bullet or a Markdown heading
    r"|[-\u2013\u2014](?![$£€]?\.?[0-9]))"  # a dialogue dash, but not a minus sign
    r"|(?<= )>>+"
)
TURN_MARKER = (
    r"(?<!\S)>>+"
    r"|^[ \t]*[-\u2013\u2014](?![-\u2013\u2014]|[ \t]*[a-z]|[$£€]?\.?[0-9])"  # before lower case, a sentence continues
    r"|(?<=[.?!]) [-\u2013\u2014](?= [A-Z])"  # "- Ready? - Yes."
)
MARKUP = (
    r"</?[a-zA-Z][^<>@]{0,200}>"  # an HTML tag, but not <ann@example.com>
    r"|<[0-9:.]+>"  # a WebVTT timestamp tag
    r"|\x1b\[[0-9;]*m"  # an ANSI color code
    r"|```\w*"  # a Markdown code fence
)
VOICE_TAG = r"<v(?:\.[\w.-]+)? +([^<>]{1,200})>"  # <v.loud Ann>
SOUND_TAG = r"<(?!(?:font|span|ruby|strong|small|code|mark|lang|body)\b)[A-Za-z]{4,}(?: [A-Za-z]+){0,3}>"  # <inaudible>
MARKDOWN_LINK = r"\[([^][\n]{1,200})\]\((?:https?:|www\.)[^()\s]*\)"  # [text](https://example.com)
HTML_ENTITY = r"&#?\w+;"
DIALOGUE_DASH = r"^ *-"
CUE_SEPARATOR = "\n\0\n"  # joins the cues while labels are classified; `validate_text` rejects NUL in a script


@dataclass(frozen=True)
class RemovedText:
    """Collects the words that are removed from a script, for the report."""

    speaker_labels: list[str] = field(default_factory=list)
    sound_notes: list[str] = field(default_factory=list)
    unordered_times: list[str] = field(default_factory=list)  # locations, such as "line 3"

    def format_notes(self, script_name: str) -> tuple[str, ...]:
        """Return one sentence for each kind of text removed from `script_name`. It lists each distinct text once."""
        notes = []
        for kind, texts in (("speaker labels", self.speaker_labels), ("sound notes", self.sound_notes)):
            counts = Counter(texts)
            items = [f'"{text}" ({count} times)' if count > 1 else f'"{text}"' for text, count in counts.items()]
            if items:
                notes.append(f"Removed from {script_name} as {kind}, and not spoken: {', '.join(items)}.")
        if self.unordered_times:
            location = self.unordered_times[0]
            notes.append(f"The times in {script_name} are not used for alignment: {location} is out of time order.")
        return tuple(notes)


def remove_markup(content: AnnotatedText, removed: RemovedText) -> AnnotatedText:
    """Return `content` without tags, link targets and entities. Words within tags are added to `removed`."""
    voice_tags = find_matches(VOICE_TAG, content.text)
    removed.speaker_labels.extend(match[1] for match in voice_tags)
    removed.sound_notes.extend(re.findall(SOUND_TAG, content.text))
    content = content.annotate_matches(voice_tags, lambda match: create_speaker_turn(html.unescape(match[1])))
    content = content.replace_pattern(rf"<br */?>|{VOICE_TAG}", lambda _: " ")
    content = content.replace_pattern(MARKDOWN_LINK, lambda match: match[1])
    content = content.replace_pattern(MARKUP, lambda _: "")
    return content.replace_pattern(HTML_ENTITY, lambda match: html.unescape(match[0]).replace("\n", " "))


def remove_bullets(content: AnnotatedText) -> AnnotatedText:
    """Return `content` without bullets. A dialogue dash or ">>" becomes a SpeakerTurn without a name."""
    content = content.annotate_matches(find_matches(TURN_MARKER, content.text), lambda _: SpeakerTurn(None))
    return content.replace_pattern(BULLET)


def clean_cues(contents: Sequence[AnnotatedText], removed: RemovedText) -> Iterator[AnnotatedText]:
    """Yield the spoken words and the turns of each cue in `contents`. Other words are added to `removed`."""
    joined_content = remove_speaker_labels(join_texts(contents, CUE_SEPARATOR), removed.speaker_labels)
    for content in joined_content.split_at(CUE_SEPARATOR):
        dashes = find_matches(DIALOGUE_DASH, content.text)
        if len(dashes) > 1:  # two speakers, so no dash is a minus
            content = content.annotate_matches(dashes, lambda _: SpeakerTurn(None)).replace_matches(dashes)
        yield remove_bullets(remove_sound_notes(content, removed.sound_notes, is_subtitle=True))


def resolve_timestamps(content: AnnotatedText, separator: str, unit: str, removed: RemovedText) -> AnnotatedText:
    """Add the cues of the Timestamps in `content`, or add to `removed` the location where they are out of order.

    A location is `unit`, such as "line", and the number of a part of `content` between two of `separator`.
    """
    offset = find_unordered_timestamp(content)
    if offset is None:
        return add_timestamp_cues(content)
    removed.unordered_times.append(f"{unit} {content.text.count(separator, 0, offset) + 1}")
    return content


def annotate_transcript(text: str, removed: RemovedText) -> AnnotatedText:
    """Return the spoken words of the plain `text` with its speaker turns and cues. Other words go to `removed`."""
    content = remove_markup(AnnotatedText(text), removed)
    content = remove_timestamps(content, removed.speaker_labels)
    content = remove_speaker_labels(content, removed.speaker_labels)
    content = remove_bullets(remove_sound_notes(content, removed.sound_notes, is_subtitle=False))
    return resolve_timestamps(content, "\n", "line", removed)


def clean_transcript(text: str, removed: RemovedText | None = None) -> str:
    """Return the spoken words of the plain `text`. Speaker labels and sound notes are added to `removed`."""
    return annotate_transcript(text, removed or RemovedText()).text
