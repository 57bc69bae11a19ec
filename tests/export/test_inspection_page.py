"""`l2s-dub inspect`, and its page as rendered by a browser."""

import json
import shutil
from base64 import b64decode
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from l2s_dub import Line, Plan, Word
from l2s_dub.cli import create_command_app
from l2s_dub.constants import VIDEO_FRAME_RATE
from l2s_dub.export.html.inspection_page import render_inspection_page
from l2s_dub.export.html.rendering import format_timestamp
from l2s_dub.pipeline.dubber import AnalysisResult
from l2s_dub.results import ScriptResult
from l2s_dub.vision.mouth_crops import create_mouth_dtype
from l2s_dub.vision.timeline import FaceTimeline
from support.browser import assert_scripts_are_blocked, get_texts, launch_chromium, open_static_page
from support.commands import list_file_names
from support.lines import CONFIDENT_LINE, DOUBTFUL_LINE, OFF_SCREEN_LINE
from support.media import FAST_ENCODE_OPTIONS, LIPS_TEXT, LIPS_VIDEO, SCRIPT_TEXT, SCRIPT_VIDEO, create_media

MARKUP_TEXT = "\"'></title></text></svg></style><script>alert(1)</script><img src=x onerror=alert(1)>&amp;<!--"
MARKUP_FILE_STEM = "\"'><img src=x onerror=alert(1)><script>{0}&amp;"


def run_inspect_command(*arguments):
    return CliRunner().invoke(create_command_app("inspect"), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def inspection(tmp_path_factory):
    """The page path and the report of a video with one line that the lip reader can read, then lines that it cannot."""
    directory = tmp_path_factory.mktemp("inspection")
    concat_options = f"-filter_complex concat {FAST_ENCODE_OPTIONS}"
    video = create_media(directory / f"{MARKUP_FILE_STEM}.mp4", "-i", LIPS_VIDEO, "-i", SCRIPT_VIDEO, concat_options)
    page_path = directory / "page.html"
    result = run_inspect_command(video, "-o", page_path, "--lines", directory / "lines.toml", "--report", "-")
    assert result.exit_code == 0
    assert list_file_names(directory) == [video.name, "lines.toml", "page.html"]
    return page_path, json.loads(result.stdout)


def test_report_lists_the_lines_that_would_be_voiced(inspection):
    _, report = inspection
    assert report["status"] == "partial"
    assert [line["text"] for line in report["lines"] if line["voiced"]] == [LIPS_TEXT]


def test_page_shows_faces_lines_mouths_and_reasons(inspection, browser):
    page_path, report = inspection
    lines = report["lines"]
    page = open_static_page(browser, page_path)
    assert get_texts(page, "[style]") == []
    assert get_texts(page, "h1") == [f"{MARKUP_FILE_STEM}.mp4"]
    assert get_texts(page, "figure:has(img) b") == sorted({f"Face {line['face']}" for line in lines})
    assert page.locator("article:has(.mouths)").count() == len(lines)
    assert page.locator(".track a").count() == len(lines)
    assert " ".join(get_texts(page, "#line-1 .words text")) == LIPS_TEXT
    assert f"confidence {lines[0]['confidence']:.0%}" in get_texts(page, "#line-1")[0]
    assert lines[-1]["reason"] in get_texts(page, "li")[-1]


def test_timeline_box_links_to_its_line(inspection, browser):
    page_path, _ = inspection
    page = open_static_page(browser, page_path)
    box = page.locator(".track a rect").first.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    expect(page.locator("article:target .line-text")).to_have_text(LIPS_TEXT)


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_page_follows_the_color_scheme_and_fits_a_narrow_viewport(color_scheme, inspection, browser):
    page_path, _ = inspection
    page = open_static_page(browser, page_path, width_px=360, color_scheme=color_scheme)
    background_red = page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/[0-9]+/))")
    assert (background_red > 128) == (color_scheme == "light")


def test_markup_is_escaped_in_every_field(browser, tmp_path):
    """The script parser strips markup, so the plan is constructed directly."""
    words = (Word(MARKUP_TEXT, 0, 1, confidence=0.1),)
    voiced_line = Line(
        0, 1, 1, "script", MARKUP_TEXT, voiced=True, words=words, reader=MARKUP_TEXT, speaker=MARKUP_TEXT
    )
    unvoiced_line = Line(1, 2, None, "script", "x" * 10**6, reason=MARKUP_TEXT)
    plan = Plan(
        input=Path("a\udcff\u202e4pm.exe"),
        output=None,
        duration_s=2,
        voice=MARKUP_TEXT,
        lines=(voiced_line, unvoiced_line),
        notes=(MARKUP_TEXT,),
        script=ScriptResult(MARKUP_TEXT, is_named=True, alignment_score=0, matches_lips=False),
    )
    page_path = tmp_path / "page.html"
    with closing(FaceTimeline(1, 50, create_mouth_dtype(8))) as timeline:
        timeline.is_visible[:] = True
        timeline.mouth_frames.write(0, np.ones(50, create_mouth_dtype(8)))
        page_path.write_text(render_inspection_page(AnalysisResult(plan, {1: timeline}, {})), "utf-8")
    page = open_static_page(browser, page_path)
    assert get_texts(page, "[style]") == []
    assert get_texts(page, "h1, #line-1 .line-text, .words text") == ["a\ufffd\ufffd4pm.exe", MARKUP_TEXT, MARKUP_TEXT]
    assert page_path.stat().st_size < 20_000
    assert_scripts_are_blocked(page)


@pytest.fixture
def review_page(browser, tmp_path):
    """The page of three lines. The face has white mouth crops, and is hidden in the second half of the first line."""
    plan = Plan(Path("a.mp4"), None, 3, "", (CONFIDENT_LINE, DOUBTFUL_LINE, OFF_SCREEN_LINE))
    mouth_frames = np.zeros(3 * VIDEO_FRAME_RATE, create_mouth_dtype(8))
    mouth_frames["crop"] = 255
    page_path = tmp_path / "page.html"
    with closing(FaceTimeline(1, len(mouth_frames), mouth_frames.dtype)) as timeline:
        timeline.is_visible[:] = True
        timeline.is_visible[VIDEO_FRAME_RATE // 2 : VIDEO_FRAME_RATE] = False
        timeline.mouth_frames.write(0, mouth_frames)
        page_path.write_text(render_inspection_page(AnalysisResult(plan, {1: timeline}, {})), "utf-8")
    return open_static_page(browser, page_path)


def test_first_section_links_to_the_doubtful_line(review_page):
    assert get_texts(review_page, "h2")[0] == "Lines to review"
    (item_text,) = get_texts(review_page, "#review li")
    assert "confidence 31%" in item_text
    assert DOUBTFUL_LINE.reason in item_text
    assert get_texts(review_page, "#review mark") == ["goes.", "So"]
    review_page.click("#review a")
    expect(review_page.locator("article:target .line-text")).to_have_text(DOUBTFUL_LINE.text)
    assert get_texts(review_page, "article:target .low-confidence text") == ["So", "goes."]


def test_off_screen_line_has_its_speaker_and_words_but_no_mouth_strip(review_page):
    assert "ANN, off screen" in get_texts(review_page, "#line-3")[0]
    assert get_texts(review_page, "#line-3 .words text") == ["Over", "here."]
    assert review_page.locator("#line-3 .mouths").count() == 0
    assert review_page.locator(".track .off-screen").count() == 1


def test_mouth_strip_is_black_where_the_face_is_hidden(review_page):
    jpeg = b64decode(review_page.get_attribute("#line-1 .mouths", "src").partition(",")[2])
    strip = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert strip[:, :40].min() > 240
    assert strip[:, -40:].max() < 15


def test_markup_in_a_script_file_is_escaped(browser, tmp_path):
    script_path = tmp_path / f"{MARKUP_FILE_STEM}.txt"
    script_path.write_text("Good morning, <script>alert</script> & welcome <img to")
    page_path = tmp_path / "page.html"
    assert run_inspect_command(SCRIPT_VIDEO, "-o", page_path, "--script", script_path).exit_code == 0
    page = open_static_page(browser, page_path)
    assert script_path.name in get_texts(page, "body")[0]
    assert "welcome" in " ".join(get_texts(page, ".line-text"))


def test_page_of_a_12_hour_video_is_bounded_and_keeps_the_unvoiced_lines():
    duration_s = 12 * 3600
    frame_count = duration_s * VIDEO_FRAME_RATE
    rng = np.random.default_rng(0)
    noise_frame = np.zeros(1, create_mouth_dtype(64))
    noise_frame["crop"] = rng.integers(0, 256, (64, 64))  # the worst case for JPEG
    lines = [
        Line(
            start_s, start_s + 3, 1, "script", "word " * 8, voiced=True, words=(Word("word", start_s, start_s + 1),) * 8
        )
        for start_s in range(0, duration_s - 10, 4)
    ]
    lines.append(Line(duration_s - 5, duration_s - 1, 1, "none", reason="the last"))
    plan = Plan(Path("a.mp4"), None, duration_s, "", tuple(lines))
    with closing(FaceTimeline(1, frame_count, noise_frame.dtype)) as timeline:
        timeline.is_visible[:] = True
        timeline.lip_activity[:] = rng.random(frame_count) * 1.001
        timeline.read_mouth_frames = lambda _: noise_frame
        document = render_inspection_page(AnalysisResult(plan, {1: timeline}, {}))
    assert len(document) < 25_000_000
    assert "Reason: the last" in document
    assert "Of 10799 lines, 3000 are listed" in document


@pytest.mark.parametrize(
    ("time_s", "decimal_places", "expected_text"),
    [(59.999, 2, "1:00.00"), (3723.5, 2, "1:02:03.50"), (-0.01, 2, "0:00.00"), (65, 0, "1:05")],
)
def test_format_timestamp(time_s, decimal_places, expected_text):
    assert format_timestamp(time_s, decimal_places) == expected_text


def test_discovered_script_is_reported(tmp_path):
    script_path = tmp_path / "in.txt"
    script_path.write_text(SCRIPT_TEXT)
    result = run_inspect_command(shutil.copy(SCRIPT_VIDEO, tmp_path / "in.mp4"), "-o", tmp_path / "page.html")
    assert result.exit_code == 0
    assert f"the words are from {script_path}" in result.stderr


def test_invalid_paths_are_rejected_without_modifying_files(tmp_path, forbid_model_loading):
    video = shutil.copy(LIPS_VIDEO, tmp_path / "in.html")
    existing_path = tmp_path / "old.html"
    existing_path.write_text("user data")
    assert run_inspect_command(video, "-o", video, "--overwrite").exit_code == 1
    assert run_inspect_command(video, "-o", existing_path).exit_code == 1
    assert run_inspect_command(video, "-o", tmp_path / "out.mp4").exit_code == 2
    assert run_inspect_command(tmp_path, "-o", tmp_path / "new.html").exit_code == 2
    assert run_inspect_command(tmp_path / "missing.mp4", "-o", tmp_path / "new.html").exit_code == 1
    assert list_file_names(tmp_path) == ["in.html", "old.html"]
    assert existing_path.read_text() == "user data"
