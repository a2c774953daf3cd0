"""The manual's pages, and the code and links in them."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    place: str
    text: str

    @property
    def file(self):
        """The name in a first line such as `# job.yaml`, under which the reader is to save it."""
        named = re.match(r"# ([\w.]+\.(py|yaml))\n", self.text)
        return named and named[1]


def tokens(page):
    for token in MarkdownIt("commonmark").enable("table").parse(page.read_text()):
        yield token
        yield from token.children or ()


def blocks(*languages):
    return [
        Block(f"{page.name}:{token.map[0] + 1}", token.content)
        for page in PAGES
        for token in tokens(page)
        if token.type == "fence" and token.info in languages
    ]


def code_spans():
    return [token.content for page in PAGES for token in tokens(page) if token.type == "code_inline"]


def save_examples(folder):
    for block in blocks("python", "yaml"):
        if block.file:
            with open(folder / block.file, "x") as file:
                file.write(block.text)


def links(page):
    found = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    return [link for link in found if link and "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    parsed = list(tokens(page))
    headings = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
