"""The tutorial runs as it is written, and the manual refers only to what exists."""

import os
import re
import sys
from pathlib import Path

from conftest import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def without_what_varies(text):
    return re.sub(r"[0-9a-f]{64}|[\d.]+ m?s\b", "", text)


def test_the_tutorial_prints_what_it_shows(sandbox):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    folders = [sandbox.bin, Path(sys.executable).parent, os.environ["PATH"]]
    sandbox.env["PATH"] = os.pathsep.join(map(str, folders))
    del sandbox.env["HLOD_VERIFY"]  # The tutorial does not ask for that.
    printed = ""
    for kind, block in re.findall(r"```(sh|text)\n(.*?)```", page, re.DOTALL):
        if kind == "sh":
            printed = sandbox.run("/bin/bash", "-ec", f"exec 2>&1\n{block}").stdout
            continue
        for line in without_what_varies(block).splitlines():
            assert line in without_what_varies(printed)
    assert "stopped the daemon" in printed


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_every_source_path_exists():
    folders = "support|proto|runtime|compiler|worker|daemon|client|sdk|tests|scripts|deploy"
    missing = [
        f"{page.name}: {path}"
        for page in PAGES
        for path in re.findall(rf"`((?:{folders})/[\w/.-]*)`", prose(page))
        if not (ROOT / path).exists()
    ]
    assert not missing
