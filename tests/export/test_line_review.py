"""Doubtful and off-screen lines in the report, the markers and the terminal."""

from dataclasses import replace
from pathlib import Path

from l2s_dub import Plan, save_markers
from l2s_dub.cli.outcome_display import print_lines
from l2s_dub.export.json_report import create_report_record
from support.lines import CONFIDENT_LINE, DOUBTFUL_LINE, OFF_SCREEN_LINE
from support.media import LIPS_VIDEO

PLAN = Plan(LIPS_VIDEO, None, 3.32, "", (CONFIDENT_LINE, DOUBTFUL_LINE, OFF_SCREEN_LINE))


def test_report_indexes_the_lines_to_review():
    report = create_report_record(Path("a.mp4"), PLAN, None)
    assert (report["status"], report["lines_to_review"]) == ("partial", [1])
    assert [(line["speaker"], line["off_screen"], line["confidence"], line["reason"]) for line in report["lines"]] == [
        (None, False, 0.99, None),
        (None, False, 0.31, "it may be misplaced"),
        ("ANN", True, 0.9, None),
    ]


def test_marker_names_have_the_state_and_attributes(tmp_path):
    save_markers(PLAN, tmp_path / "markers.xml")
    document = (tmp_path / "markers.xml").read_text("utf-8")
    assert "<name>doubtful: [confidence 31%] So it goes. (it may be misplaced)</name>" in document
    assert "<name>voiced: [ANN, off screen, confidence 90%] Over here.</name>" in document


def test_terminal_shows_attributes_reasons_and_low_confidence_words(capsys):
    print_lines(PLAN, is_review_only=False)
    assert [row.strip() for row in capsys.readouterr().err.splitlines()] == [
        "0.00 to 1.00 s, face 1, confidence 99%, from the script: Hello.",
        "1.00 to 2.00 s, face 1, confidence 31%, from the script, but doubtful: So it goes. (it may be misplaced)",
        'least confident: "goes." 12% at 1.60 s, "So" 55% at 1.00 s',
        "2.00 to 3.00 s, face 1, ANN, off screen, confidence 90%, from the script: Over here.",
        "1 of 3 lines to review",
    ]


def test_terminal_lists_the_least_confident_lines_of_a_long_plan(capsys):
    lines = tuple(replace(DOUBTFUL_LINE, text=f"line{index}", confidence=0.5 - index / 100) for index in range(20))
    print_lines(replace(PLAN, lines=lines), is_review_only=False)
    output = capsys.readouterr().err
    assert [word for word in output.split() if word[4:].isdigit()] == [f"line{index}" for index in range(8, 20)]
    assert "20 of 20 lines to review" in output
