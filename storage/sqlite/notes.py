"""What loops learned, searched by keywords for the same user's later ones."""

import hashlib
import re
import unicodedata
from collections import Counter

from core.loop.state import Loop
from core.text import one_line, printable
from storage.sqlite.database import Table

MAX_WORD_LENGTH = 40

_GRAMMAR = """
    about above after again all also always an and another any anything are as at be because been before below between
    both but by can cannot could did do does doesn doing don done down each else etc every everything few for from had
    has have he her here him his how if in into is isn it its just like ll may me more most much must my never no none
    not nothing now of off on once one only onto or other our out over own per please re same she should so some
    something such than that the their them then there these they this those three through to too two under until up us
    ve very via was we were what when where which while who why will with without would yes yet you your
    al con como del el en es esta este la las los para por que se su un una arregla arreglar añade crea crear haz
    au aux avec ce dans de des du est et le les ne pas pour qui sur une ajoute ajouter corrige corriger crée créer
    auf aus bitte das dem den der die ein eine einen für im ist mit nicht und von zu erstelle füge hinzu repariere
    che com da di dos em gli il na non não os um uma
    без для до за из или как на не но от по что это добавь исправь напиши почини сделай создай
    修复 添加 增加 创建 一个 修正 追加 作成
"""
_SAID_OF_ANY_TASK = """
    add better broken bug build built change check clean code complete create delete ensure error fail failure file
    finish fix get give go good help implement improve issue iteration keep let look loop made make need new problem
    project put ralph refactor remove repair run set start step task test thing tried try update use want work write
"""
_STOP_WORDS = frozenset(_GRAMMAR.split()) | {
    stem + ending
    for word in _SAID_OF_ANY_TASK.split()
    for stem, endings in ((word, ("", "s", "es")), (word.removesuffix("e"), ("ed", "ing")), (word + word[-1], ("ing",)))
    for ending in endings
}
# Thai, kana and Han are written without spaces. Pairs of characters stand in for their words.
_UNSPACED = re.compile(r"([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+)")
_PARTICLES = re.compile(r"[\u3040-\u309f]+")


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


def keywords(text: str, most: int, *, commonplace: bool = False) -> list[str]:
    """A text's keywords, the most frequent first. Each holds only letters, marks and digits."""
    text = unicodedata.normalize("NFKC", text).lower()
    text = text.translate({ord(one): " " for one in set(text) if unicodedata.category(one)[0] not in "LMN"})
    words = _UNSPACED.sub(_pairs, _PARTICLES.sub(" ", text)).split()
    stop_words = _GRAMMAR.split() if commonplace else _STOP_WORDS
    candidates = (word for word in words if 1 < len(word) <= MAX_WORD_LENGTH)
    kept = (word for word in candidates if word not in stop_words and not word.isdecimal())
    return [word for word, _ in Counter(kept).most_common(most)]


def _pairs(run: re.Match[str]) -> str:
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0]) - 1)) or " "


class Notes(Table):
    """Stores loops' notes, and finds those that bear on a new loop by full-text search."""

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
        budget = RECALLED_LENGTH
        async with self._db.transaction():
            for source, text in await self._db.rows(_SEARCH, query, CANDIDATES, loop.id):
                if len(text) <= budget and text not in recalled:
                    recalled.append(text)
                    budget -= len(text)
                    await self._db.write("INSERT INTO recalls VALUES (?, ?, ?)", loop.id, source, text)
        return recalled


def _subject(loop: Loop) -> list[str]:
    """The keywords of a loop's goal. For one such as "fix the failing tests", commonplace words have to do."""
    return keywords(f"{loop.title} {loop.goal}", SUBJECT_WORDS, commonplace=not keywords(loop.goal, 1))


def _scopes(loop: Loop) -> list[str]:
    """Search tokens for the user in this chat and on this project. They are digits, which no stemmer alters."""
    places = [("chat", loop.chat)]
    if loop.project:
        places.append(("project", loop.project.path))
    digests = (hashlib.blake2b(ascii((loop.user, *place)).encode(), digest_size=12) for place in places)
    return [str(int(digest.hexdigest(), 16)) for digest in digests]


def _any_of(words: list[str]) -> str:
    return "(" + " OR ".join(f'"{word}"' for word in words) + ")"
