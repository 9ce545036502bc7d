"""What loops learned, searched for the same user's later ones."""

import hashlib

from core.loop.state import Loop
from core.text import one_line, printable
from storage.sqlite.database import Database
from storage.sqlite.keywords import keywords

KEPT_OF_A_KIND = {"note": 40, "failure": 20, "progress": 3}
NOTE_LENGTH, RECALLED_LENGTH = 1000, 2000
SUBJECT_WORDS, NOTE_WORDS = 24, 100
# Only the newest matches are ranked, so that a long history does not hold up a loop's start.
CANDIDATES = 500

_SEARCH = """
    SELECT loop, text FROM notes JOIN (
        SELECT rowid AS id, bm25(note_words, 0, 1, 2) AS score FROM note_words
        WHERE note_words MATCH ? ORDER BY rowid DESC LIMIT ?
    ) USING (id)
    WHERE loop != ? ORDER BY kind = 'progress', score, id DESC
"""


class Notes:
    def __init__(self, database: Database) -> None:
        self._db = database

    async def add(self, loop: Loop, kind: str, text: str) -> None:
        text = one_line(printable(text), NOTE_LENGTH)
        async with self._db.transaction():
            if not text or await self._db.row("SELECT 1 FROM notes WHERE loop = ? AND text = ?", loop.id, text):
                return
            sql = "INSERT INTO notes (loop, kind, text) VALUES (?, ?, ?) RETURNING id"
            [(note,)] = await self._db.write(sql, loop.id, kind, text)
            await self._db.write(
                "INSERT INTO note_words (rowid, scope, subject, words) VALUES (?, ?, ?, ?)",
                *(note, " ".join(_scopes(loop)), " ".join(_subject(loop)), " ".join(keywords(text, NOTE_WORDS))),
            )
            await self._db.write(
                "DELETE FROM notes WHERE id IN "
                "(SELECT id FROM notes WHERE loop = ? AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                *(loop.id, kind, KEPT_OF_A_KIND[kind]),
            )

    async def recall(self, loop: Loop) -> list[str]:
        if not (subject := _subject(loop)):
            return []
        query = f"scope : {_any_of(_scopes(loop))} AND {{subject words}} : {_any_of(subject)}"
        recalled: list[str] = []
        room = RECALLED_LENGTH
        async with self._db.transaction():
            for source, text in await self._db.rows(_SEARCH, query, CANDIDATES, loop.id):
                if len(text) <= room and text not in recalled:
                    recalled.append(text)
                    room -= len(text)
                    await self._db.write("INSERT INTO recalls VALUES (?, ?, ?)", loop.id, source, text)
        return recalled


def _subject(loop: Loop) -> list[str]:
    """A goal such as "fix the failing tests" has only words that are said of any task, so those have to do."""
    return keywords(f"{loop.title} {loop.goal}", SUBJECT_WORDS, commonplace=not keywords(loop.goal, 1))


def _scopes(loop: Loop) -> list[str]:
    """One token for the user in this chat, and one for the user on this project. Digits, which no stemmer alters."""
    places = [("chat", loop.chat), *([("project", loop.project.path)] if loop.project else [])]
    digests = (hashlib.blake2b(ascii((loop.user, *place)).encode(), digest_size=12) for place in places)
    return [str(int(digest.hexdigest(), 16)) for digest in digests]


def _any_of(words: list[str]) -> str:
    return "(" + " OR ".join(f'"{word}"' for word in words) + ")"
