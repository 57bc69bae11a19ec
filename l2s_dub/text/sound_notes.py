"""Removes sound notes such as "[music]" or "(laughs)", and keeps spoken parentheses such as "(NASA)"."""

import re

from l2s_dub.text.annotations import AnnotatedText, blank_match
from l2s_dub.text.speaker_labels import LabelKind, classify_word

# Verbs with their inflections, then nouns and stage directions.
SOUND_WORD = (
    r"(?i)\b(?:(?:applau|chuckl|giggl|exhal|inhal|sneez|whistl|rustl|paus|breath|mumbl)(?:e|es|ed|ing|se|ds?|ding|s)?"
    r"|(?:laugh|sigh|cough|gasp|groan|grunt|scoff|sniff|whisper|scream|shout|yell|cheer|knock|mutter|stammer|stutter"
    r"|bark|ring|slam|beep|clap|sob|yawn|moan|chatter|clear)(?:s|ter|[bmp]?ing)"
    r"|laugh|sigh|cough|gasp|beat|beep|cries|crying|music|silence|noise|static|inaudible|indistinct|unintelligible"
    r"|crosstalk|phonetic|sic|gunshots?|footsteps|v\.o|o\.s|cont'd)\b"
)
PERSONAL_PRONOUN = r"(?i)\b(?:i|we|you|he|she|it|they|me|us|my|our|your)\b"
FUNCTION_WORD = r"(?i)\b(?:a|an|the|and|or|of|not|no|is|was|which|who|that|as)\b"
NOTE_CANDIDATE = (
    r"\[[^][]{0,500}\]"  # [music]
    r"|\([^()]{0,500}\)"  # (laughs)
    r"|\{[^{}\n]{1,60}\}"  # {cough}
    r"|(?<![\w*])\*[^*\n]{1,40}\*(?![\w*])"  # *sighs*
)
LYRICS = r"[♪♫][^♪♫]*[♪♫]?"
EMPHASIZED_NOUN = "(?i)music|noise|silence|beat|laugh|static"  # within asterisks, these are spoken
MAX_INLINE_NOTE_WORD_COUNT = 4
CONTEXT_LENGTH = 80  # characters examined on each side of a candidate


def is_proper_name(text: str) -> bool:
    """Return whether the first word of `text` is a proper noun, or is missing from the dictionary and uninflected."""
    word = text.split()[0].lower()
    is_inflected = re.search(r"[a-z]{3}(?:ing|[^isu]s)$", word)
    return not is_inflected and classify_word(word) is LabelKind.NAME


def is_acronym(text: str) -> bool:
    """Return whether `text` is one upper-case acronym, such as "NASA", rather than a word such as "THUD"."""
    if not text.isupper() or " " in text:
        return False
    return len(text) <= 3 or not text.isalpha() or text in ("AIDS", "SARS") or is_proper_name(text)


def is_parenthesized_note(content: str, left_context: str, right_context: str, is_subtitle: bool) -> bool:
    """Return whether `content`, in parentheses between `left_context` and `right_context`, is a sound note.

    Parentheses are notes by convention if `is_subtitle`, and are usually spoken otherwise.
    """
    is_clause = re.search(PERSONAL_PRONOUN, content)
    if not re.search("[A-Za-z]", content) or (is_clause and content.endswith((".", "?", "!"))):
        return False
    starts_row = not left_context.rpartition("\n")[2].strip(" \t->")
    is_whole_row = starts_row and not right_context.partition("\n")[0].strip()
    follows_word = re.search(r"[\w,]\s*$", left_context)
    continues_sentence = follows_word and (not starts_row or re.match(r"\s*[a-z.,;?!]", right_context))
    is_sentence_subject = re.match(r" +[a-z]|[.,;?!]", right_context) and is_acronym(content)
    if not (continues_sentence or is_sentence_subject):
        return is_subtitle or is_whole_row or content.isupper()
    if is_acronym(content) or not content[0].isalpha() or (is_clause and not re.search(SOUND_WORD, content)):
        return False
    if content.isupper() and re.search("[a-z]", left_context + right_context):
        return True
    ends_with_verb = re.search("(?i)(?:[^s]s|ing)$", content)  # "the door closes"
    is_apposition = re.match(FUNCTION_WORD, content) and not ends_with_verb
    return is_subtitle and not is_apposition and not (content.istitle() and is_proper_name(content))


def is_sound_note(match: re.Match[str], is_subtitle: bool) -> bool:
    """Return whether a `match` of NOTE_CANDIDATE or LYRICS describes a sound. `is_subtitle` selects the convention."""
    delimiter = match[0][0]
    if delimiter in "[♪♫":
        return True
    content = match[0][1:-1].strip()
    is_short = len(content.split()) <= MAX_INLINE_NOTE_WORD_COUNT
    is_terse = is_short and not re.search(PERSONAL_PRONOUN, content) and not re.search(FUNCTION_WORD, content)
    if is_terse and re.search(SOUND_WORD, content):
        return delimiter != "*" or not re.fullmatch(EMPHASIZED_NOUN, content)
    if delimiter != "(":
        return False
    left_context = match.string[max(0, match.start() - CONTEXT_LENGTH) : match.start()]
    right_context = match.string[match.end() : match.end() + CONTEXT_LENGTH]
    return is_parenthesized_note(content, left_context, right_context, is_subtitle)


def remove_sound_notes(content: AnnotatedText, removed_notes: list[str], is_subtitle: bool) -> AnnotatedText:
    """Return `content` without its sound notes, and append them to `removed_notes`. The row count is unchanged."""

    def remove_if_note(match: re.Match[str]) -> str:
        if not is_sound_note(match, is_subtitle):
            return match[0]
        if re.search(r"[^\W\d]", match[0]):  # a bracketed timestamp is not reported
            removed_notes.append(" ".join(match[0].split()))
        return blank_match(match)

    return content.replace_pattern(f"{NOTE_CANDIDATE}|{LYRICS}" if is_subtitle else NOTE_CANDIDATE, remove_if_note)
