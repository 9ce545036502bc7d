"""Makes a PDF from Markdown."""

from dataclasses import asdict
from pathlib import Path

from core.text import printable


def pdf_of(markdown: str, *, title: str = "", folder: Path | None = None, base: str = "") -> bytes:
    """An A4 PDF. A character that no font has, or a picture that is not inside `folder`, is a UserError.

    The title is the file's own, and is not printed. `base` is the subfolder in which the Markdown lies.
    """
    from core.documents.blocks import parse_markdown
    from core.documents.typesetting import typeset

    content = parse_markdown(markdown, folder, base)
    data = {
        "title": printable(title) or content.first_heading,
        "landscape": content.landscape,
        "blocks": [asdict(block) for block in content.blocks],
    }
    return typeset("document", data, content.pictures)
