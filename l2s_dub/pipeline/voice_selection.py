"""Stage 4: assigns a voice and a seed to each voiced line."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from l2s_dub.alignment.aligned_lines import AlignedLine, SpeechSpec
from l2s_dub.audio.stock_pitch import STOCK_VOICE_PITCHES_HZ
from l2s_dub.audio.voice import DEFAULT_STOCK_VOICE, OWN_VOICE, Voice, create_voice, load_stock_voice
from l2s_dub.audio.voice_activity import MIN_REFERENCE_DURATION_S
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.media.probe import VideoInfo
from l2s_dub.pipeline.face_extraction import Faces
from l2s_dub.pipeline.face_speech import extract_masked_speech, get_exclusive_speech_mask
from l2s_dub.pipeline.named_voices import NamedVoices
from l2s_dub.pipeline.person_index import FrameRanges, Person, PersonIndex, SpeakerFaces
from l2s_dub.pipeline.processing_range import CONTEXT_RADIUS_S, ProcessingRange
from l2s_dub.pipeline.shared_inputs import SharedInputs
from l2s_dub.pipeline.source import SourceVideo
from l2s_dub.pipeline.stock_assignment import assign_stock_voices
from l2s_dub.results import Line
from l2s_dub.retake.line_file import LineFile
from l2s_dub.retake.takes import attach_take
from l2s_dub.text.speaker_labels import normalize_speaker_name
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack

GUESS_REMARK = "stock voices are a guess from appearance; --voice sets another"

type PitchEstimator = Callable[[Sequence[int]], float | None]  # from one person's face ids to a median pitch in Hz


@dataclass(frozen=True)
class SynthesisItem:
    """One voiced line, ready for the generator."""

    speech: SpeechSpec
    face_id: int
    voice: Voice
    seed: int
    end_s: float


@dataclass(frozen=True)
class VoiceSelection:
    """Every line in time order, with a take if it is voiced, and a synthesis item for each voiced one."""

    lines: tuple[Line, ...]
    items: list[SynthesisItem]
    description: str  # of the voices, for the report
    notes: tuple[str, ...]
    speaker_faces: SpeakerFaces
    excluded_frame_ranges: FrameRanges


class VoiceCloner:
    """Clones a person's voice from the audio of `video`, in frames outside `excluded_frame_ranges`."""

    def __init__(
        self,
        video: VideoInfo,
        speakers: ActiveSpeakerTrack,
        processing_range: ProcessingRange,
        excluded_frame_ranges: FrameRanges,
    ) -> None:
        self.excluded_frame_ranges = excluded_frame_ranges
        self._video = video
        self._speakers = speakers
        self._processing_range = processing_range
        self._voice_by_person: dict[Person, Voice | None] = {}

    def get_voice(self, person: Person) -> Voice | None:
        """Return the voice of `person`, or None if their faces are not seen and heard to speak for long enough."""
        if person not in self._voice_by_person:
            self._voice_by_person[person] = self._clone_voice(person)
        return self._voice_by_person[person]

    def _clone_voice(self, person: Person) -> Voice | None:
        """Prefer speech near the new lines, which was recorded under the same conditions."""
        processing_range = self._processing_range
        is_speaking = get_exclusive_speech_mask(self._speakers, person.face_ids, self.excluded_frame_ranges)
        is_near = processing_range.create_frame_mask(processing_range.target_intervals, CONTEXT_RADIUS_S)
        for is_selected in [is_speaking] if is_near.all() else [is_speaking & is_near, is_speaking]:
            speech = extract_masked_speech(self._video, is_selected, processing_range.source_audio)
            if len(speech) >= MIN_REFERENCE_DURATION_S * SAMPLE_RATE:
                return create_voice("the input's own speech", speech)
        return None


class VoiceSelector:
    """Gives each person in `aligned_lines` a named voice, or else their own speech in `video`, or else a stock voice.

    In a retake, `line_file` supplies the people and the cloned frames, so that an edit changes no other line's voice.
    """

    def __init__(
        self,
        video: VideoInfo,
        speakers: ActiveSpeakerTrack,
        aligned_lines: Sequence[AlignedLine],
        named_voices: NamedVoices,
        processing_range: ProcessingRange,
        estimate_pitch: PitchEstimator,
        line_file: LineFile | None = None,
    ) -> None:
        lines = [aligned_line.line for aligned_line in aligned_lines]
        self._aligned_lines = aligned_lines
        self._speakers = speakers
        self._named_voices = named_voices
        self._estimate_pitch = estimate_pitch
        self._people = PersonIndex(lines, speakers, tuple(line_file.speaker_faces.items()) if line_file else ())
        excluded_ranges = (
            line_file.excluded_frame_ranges if line_file else self._people.find_misattributed_frames(lines)
        )
        self._cloner = VoiceCloner(video, speakers, processing_range, excluded_ranges)
        self._stored_references: dict[Person, str] = {}  # each person's most frequent voice in the line file
        stored_counts = Counter(
            (self._people.get_person(entry.speaker, entry.face), entry.voice)
            for entry in (line_file.entries if line_file else ())
            if entry.voice and entry.face
        )
        for (person, reference), _ in stored_counts.most_common():
            self._stored_references.setdefault(person, reference)

    def select_voices(self, default_seed: int) -> VoiceSelection:
        """Give each voiced line a voice, and `default_seed` unless it has a seed."""
        lines = [aligned_line.line for aligned_line in self._aligned_lines if aligned_line.speech is None]
        voiced_lines = [aligned_line for aligned_line in self._aligned_lines if aligned_line.speech is not None]
        people = [self._people.get_person(voiced.line.speaker, voiced.line.face) for voiced in voiced_lines]
        known_voices = list(map(self._find_voice, voiced_lines, people, strict=True))
        stock_people = (person for person, voice in zip(people, known_voices, strict=True) if voice is None)
        pitch_by_person = {person: self._estimate_pitch(person.face_ids) for person in dict.fromkeys(stock_people)}
        stock_names = self._assign_stock_voices(pitch_by_person)
        items = []
        used_voices: dict[tuple[Person, str], None] = {}  # an ordered set of each person with a voice's name
        for aligned_line, person, known_voice in zip(voiced_lines, people, known_voices, strict=True):
            line = aligned_line.line
            assert aligned_line.speech is not None
            assert line.face is not None
            voice = known_voice or load_stock_voice(stock_names[person])
            seed = default_seed if aligned_line.seed is None else aligned_line.seed
            items.append(SynthesisItem(aligned_line.speech, line.face, voice, seed, line.end_s))
            lines.append(attach_take(line, aligned_line.speech, voice.reference, seed))
            used_voices[person, voice.name] = None
        lines.sort(key=lambda line: (line.start_s, line.face or 0))
        description = describe_voices(list(used_voices)) or self._named_voices.get_default_voice().name
        is_guess = any(pitch_by_person.values())
        return VoiceSelection(
            lines=tuple(lines),
            items=items,
            description=f"{description} ({GUESS_REMARK})" if is_guess else description,
            notes=tuple(self._people.format_notes()),
            speaker_faces=self._people.speaker_faces,
            excluded_frame_ranges=self._cloner.excluded_frame_ranges,
        )

    def _find_voice(self, aligned_line: AlignedLine, person: Person) -> Voice | None:
        """Return the voice for `aligned_line` of `person`, or None if they need a new stock voice."""
        stored_reference = self._stored_references.get(person)
        return (
            self._find_requested_voice(aligned_line.line, person)
            or self._find_referenced_voice(aligned_line.voice_name, person)
            or (self._find_loaded_voice(stored_reference) if person.name else None)
            or self._named_voices.default
            or self._cloner.get_voice(person)
            or (load_stock_voice(stored_reference) if stored_reference in STOCK_VOICE_PITCHES_HZ else None)
        )

    def _find_loaded_voice(self, reference: str | None) -> Voice | None:
        return self._named_voices.by_reference.get(reference) if reference else None

    def _find_referenced_voice(self, reference: str | None, person: Person) -> Voice | None:
        return self._cloner.get_voice(person) if reference == OWN_VOICE else self._find_loaded_voice(reference)

    def _find_requested_voice(self, line: Line, person: Person) -> Voice | None:
        """Return the --voice for the name of `person`, or else for the face of `line` or another of their faces."""
        by_face = self._named_voices.by_face
        if person.name and (voice := self._named_voices.by_speaker.get(normalize_speaker_name(person.name))):
            return voice
        if line.face is not None and line.face in by_face:
            face_owner = self._people.get_person(None, line.face)
            if face_owner == person or (face_owner.name is None and not line.off_screen):
                return by_face[line.face]
        return next((by_face[face_id] for face_id in person.face_ids if face_id in by_face), None)

    def _assign_stock_voices(self, pitch_by_person: dict[Person, float | None]) -> dict[Person, str]:
        named_voices = self._named_voices
        fixed_references = dict(self._stored_references)
        for face_id, voice in named_voices.by_face.items():
            fixed_references[self._people.get_person(None, face_id)] = voice.reference
        for name, voice in named_voices.by_speaker.items():
            fixed_references[self._people.get_person(name, None)] = voice.reference
        get_cooccurring_face_ids = cache(self._speakers.get_cooccurring_face_ids)

        @cache
        def is_cooccurring(person: Person, other: Person) -> bool:
            face_ids = self._speakers.timelines.keys() & set(person.face_ids)
            return any(get_cooccurring_face_ids(face_id).intersection(other.face_ids) for face_id in face_ids)

        names = (DEFAULT_STOCK_VOICE, *sorted(STOCK_VOICE_PITCHES_HZ))  # the order for people without an estimate
        pitch_by_voice = {name: STOCK_VOICE_PITCHES_HZ[name] for name in names}
        return assign_stock_voices(pitch_by_person, pitch_by_voice, fixed_references, is_cooccurring)


def describe_voices(used_voices: Sequence[tuple[Person, str]]) -> str:
    """Name the voices of `used_voices`, each a person and a voice's name, with the people if there are several."""
    names = {name for _, name in used_voices}
    if len(names) <= 1:
        return "".join(names)
    ordered_voices = sorted(used_voices, key=lambda item: (not item[0].face_ids, item[0].face_ids, item[1]))
    return ", ".join(f"{name} for {person.label}" for person, name in ordered_voices)


def select_voices(
    source: SourceVideo, faces: Faces, aligned_lines: Sequence[AlignedLine], inputs: SharedInputs
) -> VoiceSelection:
    """Give each voiced line of `aligned_lines` a seed and a voice: from `inputs`, from `source`, or a stock voice.

    `faces` supplies the speakers, and the pitch estimates by which stock voices are chosen.
    """
    selector = VoiceSelector(
        source.video,
        faces.all_speakers,
        aligned_lines,
        inputs.named_voices,
        source.processing_range,
        faces.estimate_pitch_hz,
        inputs.retake.line_file if inputs.retake else None,
    )
    return selector.select_voices(inputs.options.seed)
