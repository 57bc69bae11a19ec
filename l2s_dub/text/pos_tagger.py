"""English part-of-speech tags from HanTa, in the British National Corpus's C5 tag set."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any


@cache
def load_tagger() -> Any:
    """Load HanTa's English model by absolute path: given a bare name, HanTa unpickles it from the working directory."""
    from HanTa.HanoverTagger import HanoverTagger

    return HanoverTagger(str(files("HanTa") / "morphmodel_en.pgz"))


def tag_tokens(tokens: Sequence[str]) -> list[str]:
    """Return one tag for each of `tokens`, which must be non-empty strings."""
    return load_tagger().tag_sent(tokens, taglevel=0)


@lru_cache(maxsize=4096)
def score_word_tags(word: str) -> dict[str, float]:
    """Return the log probability of each tag of `word` out of context, in descending order. Case is ignored."""
    return dict(load_tagger().tag_word(word, casesensitive=False))
