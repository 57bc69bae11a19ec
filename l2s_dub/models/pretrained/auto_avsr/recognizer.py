"""Open-vocabulary lip reading and word alignment with Auto-AVSR."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from l2s_dub.models.pretrained.auto_avsr.beam_search import run_beam_search
from l2s_dub.models.pretrained.auto_avsr.config import AutoAvsrConfig
from l2s_dub.models.pretrained.auto_avsr.ctc_alignment import AlignedToken, Arc, align_lattice
from l2s_dub.models.pretrained.auto_avsr.decoder import IncrementalDecoder
from l2s_dub.models.pretrained.auto_avsr.network import AutoAvsr
from l2s_dub.models.pretrained.auto_avsr.tokens import UNKNOWN_PIECE, WORD_START_MARKER, SubwordVocabulary
from l2s_dub.models.pretrained.store import AUTO_AVSR_FORMAT_VERSION, CONFIG_FILENAME, TOKENS_FILENAME, WEIGHTS_FILENAME
from l2s_dub.models.weights import SkipWeightInit
from l2s_dub.utils.devices import select_device
from l2s_dub.utils.versioned_config import read_versioned_config

VIDEO_FRAMES_PER_LETTER = 2  # at a moderate speaking rate


@dataclass(frozen=True)
class RecognizedWord:
    """A word with its range of video frames."""

    text: str  # lowercase; a transcribed word may contain digits
    start_frame: int
    end_frame: int  # exclusive, and no later than the next word's start
    confidence: float  # the probability of its least probable piece; not calibrated


class AutoAvsrRecognizer:
    """Processes the grayscale mouth crops (frame, 96, 96) of one utterance of up to about 20 s, at 25 fps."""

    def __init__(self, network: AutoAvsr, vocabulary: SubwordVocabulary) -> None:
        self.network = network
        self.vocabulary = vocabulary

    @classmethod
    def load(cls, directory: Path, device: str = "cpu") -> AutoAvsrRecognizer:
        """Load the config, vocabulary and weights in `directory` onto `device`."""
        torch_device = select_device(device)
        vocabulary = SubwordVocabulary.load(directory / TOKENS_FILENAME)
        config = read_versioned_config(
            directory / CONFIG_FILENAME, AutoAvsrConfig, AUTO_AVSR_FORMAT_VERSION, "Auto-AVSR config"
        )
        with SkipWeightInit():
            network = AutoAvsr(config, len(vocabulary.pieces))
        network.load_pretrained(directory / WEIGHTS_FILENAME)
        return cls(network.to(torch_device), vocabulary)

    @torch.inference_mode()
    def transcribe(self, crops: NDArray[np.uint8]) -> list[RecognizedWord]:
        """Return the words that are spoken in `crops`.

        A piece's probability is the geometric mean of the decoder's and the CTC head's, because the decoder alone can
        be confident of a fluent sentence that the video does not support.
        """
        if len(crops) == 0:
            return []
        config = self.network.config
        features, ctc_log_probs = self.network(torch.from_numpy(crops.copy()))
        decode_step = IncrementalDecoder(self.network.decoder, features)
        hypothesis = run_beam_search(decode_step, ctc_log_probs, config.beam_size, config.ctc_weight)
        arcs = [Arc(index, index + 1, token) for index, token in enumerate(hypothesis.tokens)]
        aligned_tokens = align_lattice(ctc_log_probs.numpy(), arcs, len(arcs)) or []
        rescored_tokens = [
            replace(aligned_token, log_prob=(aligned_token.log_prob + decoder_log_prob) / 2)
            for aligned_token, decoder_log_prob in zip(aligned_tokens, hypothesis.decoder_log_probs, strict=True)
        ]
        words = []
        for word in self._group_into_words(rescored_tokens, len(crops)):
            if UNKNOWN_PIECE in word.text:
                word = replace(word, text=word.text.replace(UNKNOWN_PIECE, ""), confidence=0)
            if word.text.strip("'"):
                words.append(word)
        return words

    @torch.inference_mode()
    def align_words(self, crops: NDArray[np.uint8], words: Sequence[str]) -> list[RecognizedWord] | None:
        """Force-align `words` to `crops` with the CTC head.

        Returns None if there are too few frames, or if the vocabulary cannot spell a word.
        """
        if not words:
            return []
        if len(words) > len(crops):
            return None
        arcs = []
        word_start_node = 0  # the lattice has one node per character boundary
        for word in words:
            marked_word = WORD_START_MARKER + word
            for start, end, token in self.vocabulary.find_pieces(marked_word):
                arcs.append(Arc(word_start_node + start, word_start_node + end, token))
            word_start_node += len(marked_word)
        _, ctc_log_probs = self.network(torch.from_numpy(crops.copy()))
        aligned_tokens = align_lattice(ctc_log_probs.numpy(), arcs, final_node=word_start_node)
        return None if aligned_tokens is None else self._group_into_words(aligned_tokens, len(crops))

    def _group_into_words(self, aligned_tokens: Sequence[AlignedToken], frame_count: int) -> list[RecognizedWord]:
        """Join the subword pieces `aligned_tokens` of a clip of `frame_count` frames into timed words.

        CTC emits a piece for a frame or two whatever its duration, so each word's last piece is extended.
        """
        pieces = [self.vocabulary.pieces[aligned_token.token] for aligned_token in aligned_tokens]
        word_starts = [index for index, piece in enumerate(pieces) if index == 0 or piece.startswith(WORD_START_MARKER)]
        words = []
        for start, end in pairwise([*word_starts, len(pieces)]):
            word_tokens = aligned_tokens[start:end]
            next_start_frame = aligned_tokens[end].start_frame if end < len(pieces) else frame_count
            last_piece_frames = VIDEO_FRAMES_PER_LETTER * len(pieces[end - 1].lstrip(WORD_START_MARKER))
            end_frame = max(word_tokens[-1].end_frame, word_tokens[-1].start_frame + last_piece_frames)
            words.append(
                RecognizedWord(
                    text="".join(pieces[start:end]).lstrip(WORD_START_MARKER),
                    start_frame=word_tokens[0].start_frame,
                    end_frame=min(end_frame, next_start_frame),
                    confidence=math.exp(min(aligned_token.log_prob for aligned_token in word_tokens)),
                )
            )
        return words
