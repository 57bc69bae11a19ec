"""Groups the faces of a video into people, from the speaker labels of its lines."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from l2s_dub.constants import VIDEO_FRAME_RATE
from l2s_dub.results import Line
from l2s_dub.text.speaker_labels import normalize_speaker_name
from l2s_dub.utils.signal_processing import find_runs
from l2s_dub.vision.active_speaker import ActiveSpeakerTrack

type SpeakerFaces = tuple[tuple[str, tuple[int, ...]], ...]  # each speaker's name and face ids
type FrameRanges = tuple[tuple[int, int], ...]  # the start and the exclusive end of each range of video frames


@dataclass(frozen=True)
class Person:
    """A named speaker, who has no `face_ids` if never seen speaking, or one face that no name owns."""

    name: str | None
    face_ids: tuple[int, ...]

    @property
    def label(self) -> str:
        """The name or the face number, for reports."""
        return self.name or f"face {self.face_ids[0]}"


def find_face_owners(lines: Sequence[Line]) -> list[tuple[int, str]]:
    """Return (face id, normalized name) for each face whose on-screen `lines` are mostly one named speaker's.

    Lines are weighted by duration. The result is ordered by that duration, longest first.
    """
    durations_s: dict[tuple[int, str | None], float] = defaultdict(float)
    for line in lines:
        if line.voiced and line.face is not None and not line.off_screen:
            name = normalize_speaker_name(line.speaker) if line.speaker else None
            durations_s[line.face, name] += line.end_s - line.start_s
    owner_by_face: dict[int, str | None] = {}
    for (face_id, name), _ in Counter(durations_s).most_common():
        owner_by_face.setdefault(face_id, name)
    return [(face_id, name) for face_id, name in owner_by_face.items() if name is not None]


class PersonIndex:
    """Maps the speaker names of `lines` and the faces of `speakers` to people. A face belongs to one person.

    The speakers of `stored_faces`, from a line file, keep those faces whatever `lines` say.
    """

    def __init__(self, lines: Sequence[Line], speakers: ActiveSpeakerTrack, stored_faces: SpeakerFaces = ()) -> None:
        self._speakers = speakers
        spellings: dict[str, str] = {}
        for name in (*dict(stored_faces), *(line.speaker for line in lines if line.speaker)):
            spellings.setdefault(normalize_speaker_name(name), name)
        stored_owners = {
            face_id: normalize_speaker_name(name) for name, face_ids in stored_faces for face_id in face_ids
        }
        face_ids_by_name: dict[str, set[int]] = {name: set() for name in spellings}
        for face_id, name in stored_owners.items():
            face_ids_by_name[name].add(face_id)
        stored_names = {normalize_speaker_name(name) for name, _ in stored_faces}
        for face_id, name in find_face_owners(lines):
            is_available = face_id in speakers.timelines and face_id not in stored_owners and name not in stored_names
            if is_available and not face_ids_by_name[name] & speakers.get_cooccurring_face_ids(face_id):
                face_ids_by_name[name].add(face_id)
        self._person_by_name = {
            name: Person(spellings[name], tuple(sorted(face_ids))) for name, face_ids in face_ids_by_name.items()
        }
        self._person_by_face = {
            face_id: person for person in self._person_by_name.values() for face_id in person.face_ids
        }

    @property
    def speaker_faces(self) -> SpeakerFaces:
        """Each named speaker with their face ids, as a line file stores them."""
        return tuple((person.label, person.face_ids) for person in self._person_by_name.values())

    def get_person(self, speaker: str | None, face_id: int | None) -> Person:
        """Return the person whose name is `speaker`, or without a name the one to whom `face_id` belongs."""
        if speaker and speaker.strip():
            return self._person_by_name.get(normalize_speaker_name(speaker)) or Person(speaker, ())
        assert face_id is not None, "a person has a name or a face"
        return self._person_by_face.get(face_id) or Person(None, (face_id,))

    def find_misattributed_frames(self, lines: Sequence[Line]) -> FrameRanges:
        """Return the video frames in which the active face is not one of the speaker whom a voiced line names."""
        face_ids = self._speakers.face_ids
        is_misattributed = np.zeros(len(face_ids), bool)
        for line in lines:
            if line.voiced and line.speaker:
                frames = slice(round(line.start_s * VIDEO_FRAME_RATE), round(line.end_s * VIDEO_FRAME_RATE))
                is_misattributed[frames] |= ~np.isin(face_ids[frames], self.get_person(line.speaker, None).face_ids)
        return tuple(find_runs(is_misattributed))

    def format_notes(self) -> list[str]:
        """Return a report note for each named speaker who has several face numbers."""
        return [
            f"faces {', '.join(map(str, person.face_ids))} are one person, {person.name}, by the speaker labels"
            for person in self._person_by_name.values()
            if len(person.face_ids) > 1
        ]
