"""The documentation's links, paths and reference tables agree with the repository."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
from typer.main import get_command

from l2s_dub import Line, Options, Plan, Word
from l2s_dub.cli import create_command_app

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[2]
DOCS_DIRECTORY = REPOSITORY_DIRECTORY / "docs"
README_PATH = REPOSITORY_DIRECTORY / "README.md"
MANUAL_PATHS = sorted(DOCS_DIRECTORY.rglob("*.md"))
PAGE_PATHS = [README_PATH, REPOSITORY_DIRECTORY / "samples" / "README.md", *MANUAL_PATHS]
REPOSITORY_PATH_PATTERN = re.compile(r"(?<![\w./-])(?:l2s_dub|tests|docs|bench|samples|scripts|\.ci)/[\w./-]*")

for_each_page = pytest.mark.parametrize(
    "page_path", PAGE_PATHS, ids=lambda path: path.relative_to(REPOSITORY_DIRECTORY).as_posix()
)


def read_prose(page_path):
    """Return the text of `page_path` without its fenced code blocks."""
    return re.sub(r"```.*?```", "", page_path.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page_path):
    """Return the anchors that GitHub generates for the headings of `page_path`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page_path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_relative_links(page_path):
    """Return the target path and the anchor, which may be empty, of each relative link in `page_path`."""
    links = []
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page_path)):
        relative_path, _, anchor = target.partition("#")
        target_path = (page_path.parent / relative_path).resolve() if relative_path else page_path
        links.append((target_path, anchor))
    return links


def read_section(page_name, heading):
    """Return the text under the second-level `heading` of the page `page_name` in docs/."""
    text = (DOCS_DIRECTORY / page_name).read_text("utf-8")
    return text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


@for_each_page
def test_relative_links_and_anchors_resolve(page_path):
    for target_path, anchor in list_relative_links(page_path):
        assert target_path.exists()
        if anchor:
            assert anchor in list_anchors(target_path), target_path


def test_readme_links_to_every_page():
    linked_paths = {target_path for target_path, _ in list_relative_links(README_PATH)}
    assert MANUAL_PATHS
    assert set(MANUAL_PATHS) - linked_paths == set()


@for_each_page
def test_named_repository_paths_exist(page_path):
    named_paths = [match.rstrip(".") for match in REPOSITORY_PATH_PATTERN.findall(page_path.read_text("utf-8"))]
    assert [path for path in named_paths if not (REPOSITORY_DIRECTORY / path).exists()] == []


@for_each_page
def test_named_tests_exist(page_path):
    test_source = "".join(path.read_text("utf-8") for path in (REPOSITORY_DIRECTORY / "tests").rglob("test_*.py"))
    test_names = re.findall(r"`(test_\w+)`", read_prose(page_path))
    assert [name for name in test_names if f"def {name}(" not in test_source] == []


@pytest.mark.parametrize("public_class", [Options, Plan, Line, Word])
def test_api_reference_lists_every_field_and_no_unknown_name(public_class):
    section = read_section("python-api.md", public_class.__name__)
    documented_names = set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE))
    field_names = {field.name for field in fields(public_class)}
    assert field_names - documented_names == set()
    assert [name for name in documented_names - field_names if not hasattr(public_class, name)] == []


def test_command_reference_documents_every_flag_of_the_main_command():
    parameters = get_command(create_command_app("dub")).params
    names = [name for parameter in parameters for name in (*parameter.opts, *parameter.secondary_opts)]
    flags = {name for name in names if name.startswith("-")}
    documented_flags = set(re.findall(r"`(--?[a-z-]+)", read_section("commands.md", "Dub")))
    assert "--output" in flags
    assert flags - documented_flags == set()
