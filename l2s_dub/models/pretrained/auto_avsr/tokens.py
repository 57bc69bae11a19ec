"""Auto-AVSR's vocabulary of SentencePiece subwords."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from l2s_dub.errors import DubError
from l2s_dub.models.pretrained.store import REINSTALL_REMEDY

BLANK_TOKEN = 0
WORD_START_MARKER = "\u2581"
UNKNOWN_PIECE = "<unk>"


class SubwordVocabulary:
    """Maps between tokens and lowercase `pieces`. The CTC blank is first, and the sentence boundary is last."""

    def __init__(self, pieces: Sequence[str]) -> None:
        self.pieces = ["<blank>", *(piece.lower() for piece in pieces), "<end>"]
        self.piece_to_token = {piece: token for token, piece in enumerate(self.pieces[1:-1], 1)}

    @classmethod
    def load(cls, path: Path) -> SubwordVocabulary:
        """Read the text file at `path`, in which each line starts with a piece."""
        try:
            return cls([line.split()[0] for line in path.read_text("utf-8").splitlines()])
        except (OSError, UnicodeDecodeError, IndexError) as error:
            raise DubError(path, "cannot be read as a list of tokens", REINSTALL_REMEDY) from error

    def find_pieces(self, word: str) -> Iterator[tuple[int, int, int]]:
        """Yield the start index, end index and token of every piece in `word`, which starts with WORD_START_MARKER."""
        for start in range(len(word)):
            for end in range(start + 1, len(word) + 1):
                if word[start:end] in self.piece_to_token:
                    yield start, end, self.piece_to_token[word[start:end]]
