"""Word error counts on sequences with known answers."""

import pytest

from l2s_dub.evaluation.word_errors import count_correct_words, count_word_errors


@pytest.mark.parametrize(
    ("hypothesis", "expected_count"), [("a b c", 0), ("a x c", 1), ("b c", 1), ("a b b c", 1), ("", 3), ("b c a", 2)]
)
def test_word_errors_are_the_edit_distance(hypothesis, expected_count):
    assert count_word_errors(["a", "b", "c"], hypothesis.split()) == expected_count


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected_count"),
    [
        ("a b c", "a b c", 3),
        ("a b c", "", 0),
        ("a b", "x a a x b b", 2),
        ("a b c d", "d a x b x c", 3),
        ("a b a", "b c a", 2),
        ("bin blue now", "blue bit now", 2),
    ],
)
def test_correct_words_are_the_longest_common_subsequence(reference, hypothesis, expected_count):
    assert count_correct_words(reference.split(), hypothesis.split()) == expected_count
