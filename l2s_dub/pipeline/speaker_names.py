"""Checks the speaker names of `--voice NAME=REF` against the script."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from l2s_dub.errors import DubError, UsageError
from l2s_dub.media.probe import probe_media
from l2s_dub.options import Options
from l2s_dub.results import Line
from l2s_dub.text.script_sources import find_scripts
from l2s_dub.text.speaker_labels import normalize_speaker_name

MAX_LISTED_NAMES = 30


def check_speaker_names(options: Options, labels: Iterable[str | None], script_name: str) -> None:
    """Raise UsageError if `options.voices` has a name that is not among `labels`, the speakers of `script_name`."""
    if not options.speaker_voices:
        return
    spellings = {normalize_speaker_name(label): label for label in dict.fromkeys(labels) if label}
    for name, reference in options.speaker_voices.items():
        if normalize_speaker_name(name) in spellings:
            continue
        subject = f"--voice {name}={reference}"
        if not spellings:
            remedy = f'Start their rows with "{name}:", or give a face number, as in 2={reference}'
            raise UsageError(subject, f"not a file, and {script_name} names no speakers", remedy)
        names = list(spellings.values())
        listed_names = ", ".join(names[:MAX_LISTED_NAMES]) + (", ..." if len(names) > MAX_LISTED_NAMES else "")
        raise UsageError(subject, f"{script_name} has no speaker {name}", f"Use one of its names: {listed_names}")


def check_sidecar_speaker_names(options: Options, video_path: Path) -> None:
    """Check the names of `options.voices` against the scripts that come with `video_path`, a run's only input.

    A batch skips this check, because a speaker need not appear in every clip.
    """
    if not options.speaker_voices or options.has_shared_script or options.retake or not video_path.is_file():
        return
    try:
        scripts = [candidate.script for candidate in find_scripts(probe_media(video_path)) if candidate.script]
    except DubError:  # the dub reports an unreadable input
        return
    labels = (word.speaker for script in scripts for word in script.words)
    check_speaker_names(options, labels, scripts[0].name if scripts else video_path.name)


def create_unused_name_notes(options: Options, lines: Iterable[Line]) -> Iterator[str]:
    """Yield a report note for each name in `options.voices` that no voiced one of `lines` has."""
    used_names = {normalize_speaker_name(line.speaker) for line in lines if line.voiced and line.speaker}
    for name, reference in options.speaker_voices.items():
        if normalize_speaker_name(name) not in used_names:
            yield f"no voiced line has the speaker {name}, so --voice {name}={reference} has no effect"
