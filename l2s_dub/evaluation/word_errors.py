"""Comparison of a recognized word sequence with its reference."""

from collections.abc import Sequence


def count_word_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Return the minimum number of substitutions, deletions and insertions that turn `reference` into `hypothesis`."""
    import jiwer

    alignment = jiwer.process_words(" ".join(reference), " ".join(hypothesis))
    return alignment.substitutions + alignment.deletions + alignment.insertions


def count_correct_words(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Return the length of the longest common subsequence of `reference` and `hypothesis`.

    The `hits` of jiwer can be lower, because they depend on which of several minimum-cost alignments it selects.
    """
    from rapidfuzz.distance import LCSseq

    return LCSseq.similarity(reference, hypothesis)
