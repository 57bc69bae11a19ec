"""Converts speaker labels to turns, and keeps the words that only look like a label ("Remember: ...")."""

import re
import unicodedata
from collections import Counter
from enum import Enum, auto

from l2s_dub.text.annotations import AnnotatedText, SpeakerTurn, find_matches
from l2s_dub.text.g2p import is_in_lexicon
from l2s_dub.text.pos_tagger import score_word_tags

ROLES = frozenset(
    "agent all anchor announcer assistant attendee audience both boy caller chair child client crowd customer dad "
    "doctor everyone facilitator father female girl guest host instructor interpreter interviewee interviewer judge "
    "male man me moderator mom mother mum narrator nurse officer operator others participant patient presenter "
    "president reporter researcher respondent speaker student teacher them unknown user voice voiceover witness woman "
    "court".split()
)
# Nouns that introduce a statement, and are spoken with it.
HEADINGS = frozenset(
    "act advice alert answer attention bonus caution challenge chapter conclusion correction danger day disclaimer "
    "episode example exercise fact goal hint idea important item lesson level line message mistake moral myth news "
    "note notice number option part phase plan point problem question quote reason recap reminder result rule scene "
    "secret section solution spoiler stage step story summary takeaway task thing tip title topic translation truth "
    "update verdict warning week monday tuesday wednesday thursday friday saturday sunday today tomorrow tonight "
    "yesterday btw fyi nb pps ps".split()
)
HONORIFICS = frozenset("dr mr mrs ms miss prof professor rev sen senator sir gov capt sgt lt".split())
NAME_PARTICLES = frozenset("al bin da de del der di du el la le van von".split())
AMBIGUOUS_NAMES = frozenset("art bill chase drew faith grace hope joy may pat rob rose sue will".split())
PROPER_NOUN_LOG_PROBABILITY_TOLERANCE = 2.5  # how far the proper-noun tag may score below a name's best tag

SPEECH_CONTEXT_LENGTH = 80  # characters examined after a label candidate

DIARIZATION_ID = (
    r"(?i:(?:(?:unknown|unidentified) )?(?:speaker|spkr?|channel|ch|guest|participant|person|voice)"
    r"(?:[ _:#-]{0,2}[0-9]{1,3}|[ _-][a-z]{1,2}|[ _](?:one|two|three|four|five|six|unknown))"  # spk_0, Speaker A
    r"|(?:unknown|unidentified) speaker"
    r"|[sp][0-9]{1,2})"  # S1, P2
)
ACCOUNT_NAME = r"[a-z]{2,}[._][a-z]{2,}[0-9]*|\S+['\u2019]s iP(?:hone|ad)"  # bob.ray, Ann's iPhone
LETTER_LABEL = "[A-Z][0-9]{0,2}"  # Q, M2
ALPHABETIC_WORD = r"[^\W\d_]+(?:'[^\W\d_]+)?"  # O'Neil
NAME_WORD = r"[^\W_][\w.'\u2019#@&/-]{0,30}"
NAME = rf"{NAME_WORD}(?:,? (?:[-|&] )?#?{NAME_WORD}){{0,4}}"  # up to five words: "Ray, Bob", "MAN #2", "Ann & Bob"
ANNOTATION = r"(?:\([^()\n]{1,60}\)|\[[^][\n]{1,60}\])"  # (V.O.), [00:00:01]
LABEL_PATTERN = re.compile(
    r"(?P<prefix>"
    rf"^[^\w\n[(*]{{0,8}}(?:(?:\* |{ANNOTATION})[^\w\n[(*]{{0,4}}){{0,3}}"  # a row's start, bullets and annotations
    r"|>> ?"  # a caption's speaker-change marker
    r"|(?P<inline>[.?!] +(?:- ?)?))"  # the end of a sentence within the row
    r"(?P<label>(?P<bold>\*{1,2}|__)?"
    rf"(?:(?P<name>{DIARIZATION_ID}|{NAME})|[(\[](?P<bracketed>[^][()\n]{{1,60}})[])])"  # Ann Lee, [Ann Lee]
    rf"[*_]{{0,2}}(?: ?{ANNOTATION}){{0,2}}[*_]{{0,2}}"
    r" ?[:\N{FULLWIDTH COLON}][*_]{0,2})"
    r"(?=\s|$|(?<![0-9]:)[A-Z\"“])",  # not the colon of a time or a URL
    re.MULTILINE,
)
COLONLESS_ID_PATTERN = re.compile(
    rf"^[ \t>*-]{{0,8}}(?=(?i:sp|un))(?:{DIARIZATION_ID})(?:[ \t*]*$| [-\u2013\u2014] |\t)"  # alone, or before a dash
    rf"|[(\[]{DIARIZATION_ID}[])]:?"  # [Speaker 0]
    r"|\b(?i:speaker|spk)_[0-9]+\b:?",  # SPEAKER_00
    re.MULTILINE,
)
DEPOSITION_LABEL = r"^[ \t]*[QA]\.(?=\s)"  # "Q." and "A."
COLONLESS_LABEL_PUNCTUATION = " \t>*-\u2013\u2014[]():."
# Keys that can denote several people. whisper.cpp writes "?".
UNKNOWN_SPEAKER = r"\W*|(?:unknown|unidentified)(?:speaker)?|speaker_?unknown"


class LabelKind(Enum):
    """What the words before a colon denote."""

    ROLE = auto()  # "Speaker 1", "Interviewer", "Q"
    NAME = auto()  # "Ann Lee"
    NOUN = auto()  # "Waiter" or "Ingredients": a label only with other evidence
    PHRASE = auto()  # "Remember", "Here is the plan": never a label


def normalize_speaker_name(name: str) -> str:
    """Return the comparison key of a speaker's `name`, which ignores letter case, whitespace and Unicode variants."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("\u2019", "'").split())


def create_speaker_turn(label: str) -> SpeakerTurn:
    """Return the turn of the speaker that `label` names. It has no name if `label` is blank or says "Unknown"."""
    is_unknown = re.fullmatch(UNKNOWN_SPEAKER, normalize_speaker_name(label))
    return SpeakerTurn(None if is_unknown else " ".join(label.split()))


def classify_word(word: str) -> LabelKind:
    """Classify one lower-case `word` of a label candidate by its part of speech."""
    if word in AMBIGUOUS_NAMES or word in HONORIFICS:
        return LabelKind.NAME
    if word in ROLES and word not in ("all", "both", "me", "them", "everyone"):
        return LabelKind.NOUN
    if not is_in_lexicon(word):
        return LabelKind.NAME
    scores = score_word_tags(word)
    best_tag = next(iter(scores), "NP0")
    if scores.get("NP0", float("-inf")) >= scores.get(best_tag, 0) - PROPER_NOUN_LOG_PROBABILITY_TOLERANCE:
        return LabelKind.NAME
    return LabelKind.NOUN if best_tag.startswith(("NN", "AJ0")) else LabelKind.PHRASE


def classify_label(text: str) -> LabelKind:
    """Classify `text`, the words before a colon."""
    if re.fullmatch(f"{DIARIZATION_ID}|{LETTER_LABEL}|{ACCOUNT_NAME}", text):
        return LabelKind.ROLE
    words = re.findall(ALPHABETIC_WORD, text.replace("\u2019", "'").lower())
    if not words or not text[0].isalpha():
        return LabelKind.PHRASE
    if words[-1] in ROLES and words[:-1] in ([], ["the"]):
        return LabelKind.ROLE if text[0].isupper() else LabelKind.NOUN
    if words[0] in HEADINGS or words[0] in ("a", "i"):
        return LabelKind.PHRASE
    kinds = [classify_word(word) for word in words if len(word) > 1 and word not in NAME_PARTICLES]
    if not kinds:
        return LabelKind.NAME
    is_full_name = kinds[0] is LabelKind.NAME and len(kinds) == 2 and (text.istitle() or words[0] in HONORIFICS)
    if is_full_name and words[0] not in ("will", "may", "hope"):
        return LabelKind.NAME
    if LabelKind.PHRASE in kinds or (words[-1] in HEADINGS and kinds[0] is not LabelKind.NAME):
        return LabelKind.PHRASE
    if words[-1] in ROLES and (text.istitle() or text.isupper()):
        return LabelKind.ROLE
    if any(word.islower() and word not in NAME_PARTICLES for word in text.split()[1:]) and text[0].isupper():
        return LabelKind.PHRASE  # sentence case, as in "Good question"
    is_name = kinds[0] is LabelKind.NAME and (len(kinds) <= 2 or kinds[-1] is LabelKind.NAME)
    return LabelKind.NAME if is_name else LabelKind.NOUN


def is_speaker_name(text: str) -> bool:
    """Return whether `text`, which stands next to a timestamp, is a speaker's name or role."""
    is_capitalized = text[:1].isupper() and not text.endswith(".")
    if not re.fullmatch(rf"{DIARIZATION_ID}|{NAME}", text):
        return False
    kind = classify_label(text)
    return kind is LabelKind.ROLE or (kind is LabelKind.NAME and is_capitalized)


def is_label(match: re.Match[str], candidate_counts: Counter[str], has_other_speakers: bool) -> bool:
    """Return whether a `match` of LABEL_PATTERN is a speaker label.

    `candidate_counts` counts the candidates that start a row. `has_other_speakers` is whether any of them is a role or
    a name other than this one.
    """
    name = match["name"]
    if name is None:  # a bracketed label
        return True
    resembles_other_speakers = has_other_speakers and (name.isupper() or name.istitle())
    if match["inline"] and not candidate_counts[name] and not resembles_other_speakers:
        return bool(re.fullmatch(DIARIZATION_ID, name))
    if name.lower() in ("question", "answer"):
        return {"question", "answer"} <= {candidate.lower() for candidate in candidate_counts}
    speech = match.string[match.end() : match.end() + SPEECH_CONTEXT_LENGTH].lstrip()
    is_marked = ">>" in match["prefix"] or bool(match["bold"])
    is_upper_case_convention = name.isupper() and speech != speech.upper()
    is_supported = is_marked or is_upper_case_convention or candidate_counts[name] > 1
    match classify_label(name):
        case LabelKind.ROLE:
            return True
        case LabelKind.NAME:
            return is_supported or has_other_speakers or (name[0].isupper() and not speech[:1].islower())
        case LabelKind.NOUN:
            return is_supported or (resembles_other_speakers and not match["inline"])
        case LabelKind.PHRASE:
            return False


def remove_colonless_labels(
    content: AnnotatedText, pattern: str | re.Pattern[str], removed_labels: list[str]
) -> AnnotatedText:
    """Replace each match of `pattern` in `content` with a SpeakerTurn, and append it to `removed_labels`."""
    matches = find_matches(pattern, content.text)
    removed_labels.extend(match[0].strip(" \t>*-") for match in matches)
    content = content.annotate_matches(
        matches, lambda match: create_speaker_turn(match[0].strip(COLONLESS_LABEL_PUNCTUATION))
    )
    return content.replace_matches(matches)


def parse_label(match: re.Match[str]) -> SpeakerTurn | None:
    """Return the turn for a `match` of LABEL_PATTERN, or None if it is a bracketed time such as "[00:01]:"."""
    name = match["name"] or match["bracketed"]
    return None if re.match("[0-9]+[:;.][0-9]", name) else create_speaker_turn(name.strip("*_"))


def remove_speaker_labels(content: AnnotatedText, removed_labels: list[str]) -> AnnotatedText:
    """Replace the speaker labels of `content` with SpeakerTurns, and append them to `removed_labels`.

    The row count is unchanged.
    """
    if all(re.search(rf"^[ \t]*{letter}\.\s", content.text, re.MULTILINE) for letter in "QA"):
        content = remove_colonless_labels(content, DEPOSITION_LABEL, removed_labels)
    candidates = find_matches(LABEL_PATTERN, content.text)
    candidate_counts = Counter(match["name"] for match in candidates if match["name"] and not match["inline"])
    speakers = {name for name in candidate_counts if classify_label(name) in (LabelKind.ROLE, LabelKind.NAME)}
    labels = [
        match
        for match in candidates
        if is_label(match, candidate_counts, any(speaker != match["name"] for speaker in speakers))
    ]
    removed_labels.extend(match["label"].replace("*", "") for match in labels)
    content = content.annotate_matches(labels, parse_label)
    content = content.replace_matches(labels, lambda match: f"{match['prefix']} ")
    return remove_colonless_labels(content, COLONLESS_ID_PATTERN, removed_labels)
