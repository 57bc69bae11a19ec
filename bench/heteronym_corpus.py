"""How often the verb or non-verb pronunciation of a heteronym is selected correctly in the Wikipedia Homograph Data.

Usage: python bench/heteronym_corpus.py DIRECTORY, a checkout of google-research-datasets/WikipediaHomographData.
"""

import csv
import sys
from pathlib import Path

from l2s_dub.text.heteronyms import BASE_FORMS, INFLECTED_FORMS, get_heteronym_pronunciations, select_pronunciations

VERB_LABELS = ("verb", "dive")


def read_table(path: Path) -> list[dict[str, str]]:
    """Return the rows of the TSV file at `path`."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def print_accuracy(directory: Path) -> None:
    """Score the `train` split in `directory`. The `eval` split was used to choose the tagger."""
    labels = {row["wordid"]: row["label"] for row in read_table(directory / "data/wordids.tsv")}
    results = []
    for path in sorted(directory.glob("data/train/*.tsv")):
        if path.stem not in BASE_FORMS | INFLECTED_FORMS:
            continue
        for row in read_table(path):
            sentence = row["sentence"].encode()  # the offsets count bytes
            left_words = sentence[: int(row["start"])].decode().split()
            right_words = sentence[int(row["end"]) :].decode().split()
            expected = get_heteronym_pronunciations(path.stem, is_verb=labels[row["wordid"]] in VERB_LABELS)
            results.append(select_pronunciations(path.stem, left_words, right_words) == expected)
    print(f"correct: {sum(results)} of {len(results)}")


if __name__ == "__main__":
    print_accuracy(Path(sys.argv[1]))
