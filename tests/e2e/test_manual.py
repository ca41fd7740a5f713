"""The README and the docs lead where they say, and quote the product as it is."""

import re

from harness.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TROUBLESHOOTING = (ROOT / "docs/troubleshooting.md").read_text()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {link}"
        for page in PAGES
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {target for _, target, _ in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def test_troubleshooting_explains_every_loss():
    losses = re.findall(r'X\(\w+, "(\w+)"', (ROOT / "common/losses.h").read_text())
    assert losses
    assert [loss for loss in losses if f"`{loss}`" not in TROUBLESHOOTING] == []


def test_troubleshooting_quotes_real_messages():
    sides = [ROOT / side for side in ("agent", "collector", "common")]
    source = "".join(file.read_text() for side in sides for file in side.rglob("*.c"))
    source = re.sub(r'"\s*\n\s*"', "", source)
    symptoms = "".join(re.findall(r"(?m)^\|[^|]*", TROUBLESHOOTING))
    quotes = re.findall(r'"([^"]+)"', symptoms)
    assert quotes
    assert [quote for quote in quotes if quote not in source] == []
