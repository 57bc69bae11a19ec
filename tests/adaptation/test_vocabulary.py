"""The statistics that decide whether an adapted bundle may read lips."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from l2s_dub.adaptation.vocabulary import LipReadingResult, compute_error_rate_bound
from l2s_dub.cli.commands.adapt import print_lip_reading_result


@given(st.integers(0, 100), st.integers(1, 500))
def test_error_rate_bound_is_the_one_sided_wilson_interval(error_count, correct_count):
    word_count = error_count + correct_count
    expected_bound = binomtest(error_count, word_count, alternative="less").proportion_ci(0.95, "wilson").high
    assert compute_error_rate_bound(error_count, word_count) == pytest.approx(expected_bound, abs=1e-4)


def test_error_rate_is_unbounded_without_words():
    assert compute_error_rate_bound(0, 0) > 1


def test_inserted_words_are_not_reported_as_a_fraction_of_the_spoken_words(capsys):
    print_lip_reading_result(LipReadingResult(reference_word_count=6, voiced_word_count=10, wrong_word_count=9))
    message = " ".join(capsys.readouterr().err.split())
    assert "reads 1 of 6 spoken words correctly, and voices 9 wrong or extra words" in message
