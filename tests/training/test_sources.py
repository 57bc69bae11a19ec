"""Discovery of speakers and transcripts in each dataset layout."""

import pytest

from l2s_dub.training.data.sources import ClipSource, find_sources

# (file contents by path, suffix of the expected speaker id, expected transcript)
LAYOUTS = {
    "plain": ({"ann/a.wav": "", "ann/a.txt": "\ufeffHello there.\r\n"}, "ann", "Hello there."),
    "untranscribed": ({"ann/bbaf2n.mp4": "", "ann/.hidden.mp4": ""}, "ann", None),
    "lrs": ({"main/55/00001.mp4": "", "main/55/00001.txt": "Text:  IT'S {LG} FINE\nConf:  4\n"}, "55", "IT'S  FINE"),
    "grid": ({"s2/x.mpg": "", "alignments/s2/x.align": "0 9 sil\n9 20 set\n20 21 sp\n21 30 z\n"}, "s2", "set zed"),
    "librispeech": ({"19/198/19-198-0001.flac": "", "19/198/19-198.trans.txt": "19-198-0001 A B\n"}, "-19", "A B"),
}


@pytest.mark.parametrize(("files", "speaker_suffix", "expected_text"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_yields_speaker_and_transcript(files, speaker_suffix, expected_text, tmp_path):
    for relative_path, contents in files.items():
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents, "utf-8")
    (source,) = find_sources(tmp_path)
    assert source.speaker.endswith(speaker_suffix)
    assert source.text == expected_text


def test_tsv_with_byte_order_mark_crlf_and_empty_row(tmp_path):
    (tmp_path / "list.tsv").write_bytes(b"\xef\xbb\xbftext\tpath\tspeaker\r\nHi\ta.wav\tann\r\n\t\t\r\n")
    assert find_sources(tmp_path / "list.tsv") == [ClipSource(tmp_path / "a.wav", "ann", "Hi")]
