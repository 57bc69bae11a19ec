"""Prediction of a phone's duration from its neighbors and its position in the word and the phrase."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn

from l2s_dub.models.config import DurationPredictorConfig
from l2s_dub.models.stored_keys import register_stored_keys
from l2s_dub.phones import IS_PITCHED_TOKEN, PHONES, SILENCE, STRESSED_PHONES, TOKEN_TO_PHONE, WordContext

MAX_WORD_LENGTH = 8  # phones; longer words share one category
# The number of categories of each feature of `extract_duration_features`. The order is part of the bundle format.
FEATURE_CARDINALITIES = (len(STRESSED_PHONES), len(PHONES), len(PHONES), 2 * MAX_WORD_LENGTH, 2 * 4, 2 * 4, 8)
FEATURE_OFFSETS = np.cumsum([0, *FEATURE_CARDINALITIES[:-1]])
# Output biases: the typical mean of a log duration in latent frames, and the log of its standard deviation.
MEAN_BIAS = 1.3
LOG_STD_BIAS = -0.8


def extract_duration_features(word: WordContext) -> Iterator[tuple[int, ...]]:
    """Yield the categorical features of each phone of `word`.

    They are the stressed phone, the previous and the next phone, the word's length, whether the phone starts or ends
    the word, the number of vowels after it, and its position in the phrase. Vowels have separate categories.
    """
    phone_count = len(word.tokens)
    context_phones = TOKEN_TO_PHONE[[word.previous_token, *word.tokens, word.next_token]].tolist()
    vowel_mask = IS_PITCHED_TOKEN[list(word.tokens)].tolist()
    for index, token in enumerate(word.tokens):
        is_vowel = vowel_mask[index]
        later_phone_count = phone_count - 1 - index
        later_vowel_count = sum(vowel_mask[index + 1 :])

        word_length = (MAX_WORD_LENGTH if is_vowel else 0) + min(MAX_WORD_LENGTH, phone_count) - 1
        vowel_offset = 4 if is_vowel else 0
        word_boundary = vowel_offset + (2 if index == 0 else 0) + (1 if later_phone_count == 0 else 0)
        syllable_position = vowel_offset + min(3, later_vowel_count)
        if word.next_token != SILENCE:  # not the last word of the phrase
            phrase_position = 0
        elif later_vowel_count:  # in the last word, before its last vowel
            phrase_position = 7
        else:
            phrase_position = (4 if is_vowel else 1) + min(2, later_phone_count)
        yield (
            token % len(STRESSED_PHONES),
            context_phones[index],
            context_phones[index + 2],
            word_length,
            word_boundary,
            syllable_position,
            phrase_position,
        )


class DurationPredictor(nn.Module):
    """Predicts a log-normal distribution of each phone's duration."""

    def __init__(self, config: DurationPredictorConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        self.feature_embedding = nn.EmbeddingBag(sum(FEATURE_CARDINALITIES), config.width, mode="sum")
        self.head = nn.Sequential(nn.GELU(), nn.Dropout(0.1), nn.Linear(config.width, 2))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Map `features` (phone, feature) to the mean and standard deviation (phone,) of log duration."""
        embeddings = self.feature_embedding(features + features.new_tensor(FEATURE_OFFSETS))
        output = self.head(0.3 * embeddings).float()
        return output[:, 0] + MEAN_BIAS, (output[:, 1] + LOG_STD_BIAS).exp()
