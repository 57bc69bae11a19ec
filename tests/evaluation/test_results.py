"""Aggregation of scores over clips."""

from l2s_dub.evaluation.results import MeanScore, Scores, aggregate_scores


def test_wer_is_corpus_level_and_other_scores_average_the_clips_that_have_them():
    clip_scores = [
        Scores(word_error_count=0, word_count=9, mos=4.0),
        Scores(word_error_count=1, word_count=1),
        Scores(mos=2.0),
    ]
    assert aggregate_scores(clip_scores) == {"wer": MeanScore(10.0, 2), "mos": MeanScore(3.0, 2)}
