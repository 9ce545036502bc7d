"""A speech model punctuates by ear, also inside a trigger phrase."""

import re

_GAP = r"[\s,.:;!…–—-]"
_NAME = rf"(?:ralph|ralf){_GAP}*loop\b"
_PHRASES = (
    (rf"\Astart{_GAP}+(?:a{_GAP}+)?{_NAME}(?:{_GAP}+on\b(?!-))?(?:{_GAP}*(?:\s|\Z))", "Start Ralph Loop on "),
    (rf"\A{_NAME}[,.:;!…]+\s", "Ralph Loop: "),
    (rf"\brun{_GAP}+it{_GAP}+in{_GAP}+(?:a{_GAP}+)?{_NAME}{_GAP}*\Z", "run it in Ralph loop"),
)


def as_typed(transcript: str) -> str:
    """Only the phrase changes: "Start Ralph Loop, on beans." is "Start Ralph Loop on beans."."""
    text = transcript.strip()
    for spoken, typed in _PHRASES:
        text = re.sub(spoken, typed, text, flags=re.IGNORECASE)
    return text.rstrip()
