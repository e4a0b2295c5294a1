"""The examples of the README and the manual run as written, a page at a time."""

import re
import shlex
from pathlib import Path

import pytest

from lagmark.cli import main

ROOT = Path(__file__).parent.parent
FENCE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def lagmark_commands(block):
    lines = (line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("lagmark ")]


def pages_with_examples():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return [page for page in pages if FENCE.search(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", pages_with_examples(), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for fence in FENCE.finditer(text):
        language, block = fence.groups()
        if language == "python":
            # Blank lines keep a traceback's line numbers those of the page.
            exec(compile("\n" * text.count("\n", 0, fence.start(2)) + block, str(page), "exec"), namespace)
        else:
            for arguments in lagmark_commands(block):
                assert main(arguments) == 0, f"lagmark {shlex.join(arguments)}"


def test_commands_are_found_across_continued_lines():
    block = "$ lagmark cox 'a + b' \\\n  --out x  # fits\nsome output\npip install .\nlagmark demo\n"
    assert lagmark_commands(block) == [["cox", "a + b", "--out", "x"], ["demo"]]


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
        assert [target for target in targets if not (page.parent / target).exists()] == [], page.name
