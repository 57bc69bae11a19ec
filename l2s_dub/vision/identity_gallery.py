"""The appearance descriptors of the people in a video, by face id."""

from collections.abc import Collection, Mapping

from l2s_dub.vision.appearance import AppearanceDescriptor

MAX_DESCRIPTORS_PER_IDENTITY = 16


class IdentityGallery:
    """Nearest-neighbor matching against a bounded set of descriptors for each face id.

    Each id gets one voice, so merging two people is a worse error than splitting one.
    """

    def __init__(self) -> None:
        self._descriptors: dict[int, list[AppearanceDescriptor]] = {}

    @property
    def identity_count(self) -> int:
        """The number of face ids that have a descriptor."""
        return len(self._descriptors)

    def compute_distance(self, face_id: int, descriptor: AppearanceDescriptor) -> float:
        """Return the distance from `descriptor` to the nearest descriptor of `face_id`."""
        return min(map(descriptor.compute_distance, self._descriptors[face_id]))

    def find_match(
        self, descriptor: AppearanceDescriptor, excluded_ids: Collection[int], tolerances: Mapping[int, float]
    ) -> int | None:
        """Return the face id that is nearest to `descriptor` and not in `excluded_ids`, or None if none matches.

        An id matches if its distance is negative, after subtracting its entry in `tolerances`, if it has one.
        """
        distances = {
            face_id: self.compute_distance(face_id, descriptor) - tolerances.get(face_id, 0)
            for face_id in self._descriptors
            if face_id not in excluded_ids
        }
        matching_ids = [face_id for face_id, distance in distances.items() if distance < 0]
        return min(matching_ids, key=distances.__getitem__, default=None)

    def add_descriptor(self, face_id: int, descriptor: AppearanceDescriptor) -> None:
        """Store `descriptor` for `face_id`.

        At capacity it replaces the nearest stored descriptor, so that a long shot does not evict the other poses.
        """
        descriptors = self._descriptors.setdefault(face_id, [])
        if len(descriptors) < MAX_DESCRIPTORS_PER_IDENTITY:
            descriptors.append(descriptor)
        else:
            distances = list(map(descriptor.compute_distance, descriptors))
            descriptors[distances.index(min(distances))] = descriptor
