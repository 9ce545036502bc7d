"""The words that say what a text is about."""

import re
import unicodedata
from collections import Counter

LONGEST_WORD = 40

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
_EMPTY = frozenset(_GRAMMAR.split()) | {
    stem + ending
    for word in _SAID_OF_ANY_TASK.split()
    for stem, endings in ((word, ("", "s", "es")), (word.removesuffix("e"), ("ed", "ing")), (word + word[-1], ("ing",)))
    for ending in endings
}
# Thai, kana and Han are written without spaces. Pairs of characters stand in for their words.
_UNSPACED = re.compile(r"([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+)")
_PARTICLES = re.compile(r"[\u3040-\u309f]+")


def keywords(text: str, most: int, *, commonplace: bool = False) -> list[str]:
    """The most frequent first, then in the text's order. Each holds only letters, marks and digits."""
    text = unicodedata.normalize("NFKC", text).lower()
    text = text.translate({ord(one): " " for one in set(text) if unicodedata.category(one)[0] not in "LMN"})
    words = _UNSPACED.sub(_pairs, _PARTICLES.sub(" ", text)).split()
    empty = _GRAMMAR.split() if commonplace else _EMPTY
    telling = (word for word in words if 1 < len(word) <= LONGEST_WORD and word not in empty and not word.isdecimal())
    return [word for word, _ in Counter(telling).most_common(most)]


def _pairs(run: re.Match[str]) -> str:
    return "".join(f" {run[0][start : start + 2]} " for start in range(len(run[0]) - 1)) or " "
