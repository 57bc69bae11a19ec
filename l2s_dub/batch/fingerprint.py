"""Everything that determines a dub: the options, and the content of each file that is read."""

import secrets
import threading
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from weakref import WeakKeyDictionary

import msgspec

from l2s_dub.audio.voice import list_stock_voices
from l2s_dub.batch.digests import FileDigest, FileSnapshot, take_snapshot
from l2s_dub.models.pretrained.store import AUTO_AVSR_NAME, find_auto_avsr_directory
from l2s_dub.options import AUTO_SCRIPT, ResolvedOptions
from l2s_dub.pipeline.dubber import Dubber
from l2s_dub.pipeline.input_files import list_bundle_files, list_retake_voices, list_sidecar_scripts

VIDEO_ROLE = "video"
IGNORED_OPTIONS = {"overwrite", "device"}
FILE_OPTIONS = {"voice", "voices", "script", "retake", "model"}


@dataclass(frozen=True)
class Fingerprint:
    """Files are keyed by their role, such as `voice` or `model/config.json`, so their location does not matter."""

    options: Mapping[str, str]
    files: Mapping[str, FileSnapshot]

    def matches_stored(self, options: Mapping[str, str], digests: Mapping[str, FileDigest]) -> bool:
        """Return True if `options` and `digests`, as stored in a manifest, describe the same dub."""
        if self.options != options or self.files.keys() != digests.keys():
            return False
        return all(snapshot.matches_digest(digests[role]) for role, snapshot in self.files.items())

    def compute_digests(self) -> dict[str, FileDigest]:
        """Return the digest of each file, by role."""
        return {role: snapshot.compute_digest() for role, snapshot in self.files.items()}


_cache_lock = threading.Lock()
_option_fingerprints = WeakKeyDictionary[Dubber, Fingerprint]()


def compute_option_fingerprint(options: ResolvedOptions) -> Fingerprint:
    """Return the part of the fingerprint that depends only on `options`, and that all inputs share."""
    names = {field.name for field in fields(options)} - IGNORED_OPTIONS - FILE_OPTIONS
    values = {name: repr(msgspec.to_builtins(getattr(options, name), order="sorted")) for name in sorted(names)}
    paths = {f"model/{path.name}": path for path in list_bundle_files(options.model)}
    voices = {"voice": options.voice} | {f"voice/{face_id}": voice for face_id, voice in options.face_voices.items()}
    voices |= {f"voice/speaker/{name}": voice for name, voice in options.speaker_voices.items()}
    for role, voice in voices.items():
        if voice in list_stock_voices():
            values[role] = str(voice)
        elif voice is not None:
            paths[role] = Path(voice)
    if options.script == AUTO_SCRIPT:
        values["script"] = AUTO_SCRIPT
    elif options.script is not None:
        paths["script"] = Path(options.script)
    if options.retake is not None:
        paths["retake"] = Path(options.retake)
        if paths["retake"].is_file():
            paths |= {f"retake/{index}": path for index, path in enumerate(list_retake_voices(paths["retake"]))}
    if options.reader in ("auto", AUTO_AVSR_NAME) and (reader_directory := find_auto_avsr_directory()):
        paths |= {f"reader/{path.name}": path for path in reader_directory.glob("[!.]*.*")}

    files = {}
    for role, path in paths.items():
        if snapshot := take_snapshot(path):
            files[role] = snapshot
        else:  # a pipe cannot be compared, so it never matches
            values[role] = secrets.token_hex()
    return Fingerprint(values, files)


def compute_fingerprint(dubber: Dubber, video_path: Path) -> Fingerprint:
    """Return the fingerprint of dubbing `video_path`. It has no VIDEO_ROLE if `video_path` is unreadable.

    The files that the options name are examined once per `dubber`, which also reads them only once.
    """
    options = dubber.options
    with _cache_lock:
        if dubber not in _option_fingerprints:
            _option_fingerprints[dubber] = compute_option_fingerprint(options)
        option_fingerprint = _option_fingerprints[dubber]
    paths = {VIDEO_ROLE: video_path}
    searches_for_script = options.find_script and not options.has_shared_script and options.retake is None
    if options.script == AUTO_SCRIPT or searches_for_script:
        paths |= {f"sidecar/{path.name}": path for path in list_sidecar_scripts(video_path)}
    files = {role: snapshot for role, path in paths.items() if (snapshot := take_snapshot(path))}
    return Fingerprint(option_fingerprint.options, {**option_fingerprint.files, **files})
