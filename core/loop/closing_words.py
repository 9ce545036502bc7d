"""Keeps a commit's message from closing an issue that its loop was not asked to work on."""

import re

from core.loop.state import Loop
from core.text import lazy_pattern

_NAME = r"[\w.-]{1,100}/[\w.-]{1,100}"
_PAGE = rf"https?://\S{{1,200}}?/(?P<long>{_NAME})/(?:issues|pulls?)/"
_REFERENCE = rf"[(\[]?(?:(?P<short>{_NAME})?[#!]|gh-|{_PAGE})(?P<number>\d{{1,10}})"
_CLOSING = lazy_pattern(rf"(?i)\b(?P<verb>(?:fix|clos|resolv|reopen)e?[sd]?(?::\s*|\s+))(?P<reference>{_REFERENCE})")


def closing_only_its_own(loop: Loop, message: str) -> str:
    """The message with "Fixes #7" as "Fixes issue #7", which a forge links and does not act on."""

    def reworded(found: re.Match[str]) -> str:
        if _is_its_own(loop, (found["short"] or found["long"] or "").lower(), int(found["number"])):
            return found[0]
        return f"{found['verb'].removesuffix(' ')} issue {found['reference']}"

    return _CLOSING.sub(reworded, message)


def _is_its_own(loop: Loop, repository: str, number: int) -> bool:
    """Whether it is the loop's task. Of an issue that was not read from a forge, only the user's words can say so."""
    if read := [each for each in (*loop.issues, *loop.related_issues) if each.number == number]:
        tasks = [each for each in read if each in loop.issues and not each.is_pull]
        return any(repository in ("", each.repository.lower()) for each in tasks)
    words = "\n".join([loop.goal, *(each.text for each in loop.guidance)])
    return not loop.watched_pull and bool(re.search(rf"(?i)(?<![\w/]){re.escape(repository)}#{number}\b", words))
