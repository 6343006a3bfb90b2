"""The manual says what the product does: its commands parse, its links lead somewhere, and its examples run."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import hemostream, write_weights

from hemostream import api
from hemostream.cli.main import command_parser

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    text = "".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in re.findall(r"^(?:\$ )?hemostream (.*)", text, re.MULTILINE)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    printed = subprocess.check_output([sys.executable, "-P", ROOT / "docs/scripts/commands.py"], text=True)
    assert printed == (ROOT / "docs/commands.md").read_text(), "Run `make docs`."


def test_every_command_in_the_manual_is_one_that_the_product_takes():
    found = [(page.name, words) for page in PAGES for words in commands(page) if "--help" not in words]
    assert len(found) > 50
    parser = command_parser()
    for page, words in found:
        try:
            parser.parse_args(words)
        except SystemExit:
            pytest.fail(f"{page}: hemostream {shlex.join(words)}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_python_page_shows_every_function():
    text = (ROOT / "docs/python.md").read_text()
    assert [name for name in api.__all__ if name.islower() and f"api.{name}(" not in text] == []


@pytest.mark.system
def test_the_tutorial_runs(tmp_path):
    """An untrained network stands in for the default encoder, which would be downloaded."""
    encoder = ["--encoder", "test_resnet", "--weights", write_weights(tmp_path / "encoder.safetensors")]
    for words in commands(ROOT / "docs/tutorial.md"):
        starts_cohort = words[0] == "ingest" and "--append" not in words
        done = hemostream(*words, *(encoder if starts_cohort else []), cwd=tmp_path)
        assert done.returncode == 0, (words, done.stderr)
    assert len((tmp_path / "diagnoses.csv").read_text().splitlines()) == 1 + 4
    assert {entry.sample_id for entry in api.versions(tmp_path / "model").load().learned} >= {"P001", "P094"}


@pytest.mark.system
def test_the_python_examples_run(tmp_path):
    encoder = f'api.IngestSettings(encoder="test_resnet", weights="{write_weights(tmp_path / "encoder.safetensors")}")'
    code = "\n".join(blocks(ROOT / "docs/python.md", "python")).replace(
        '.csv", "cohort"', f'.csv", "cohort", {encoder}'
    )
    done = subprocess.run([sys.executable, "-P", "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "mine" / "report.html").exists()
