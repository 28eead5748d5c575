"""A hook of MkDocs. It fills two pages from the files at the top of the repository."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri not in PAGES:
        return markdown
    text = (ROOT / PAGES[page.file.src_uri]).read_text("utf-8")
    text = text.replace("(docs/", "(").replace('"docs/', '"').replace("CHANGELOG.md", "changelog.md")
    return re.sub(r"\[([^]]+)\]\((LICENSE|CITATION.cff)\)", r"\1 (`\2`)", text)
