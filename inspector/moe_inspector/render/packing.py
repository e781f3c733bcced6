"""Bytes and words drawn field by field, with the highest bits on the left as in hexadecimal."""

from collections.abc import Sequence

from moe_inspector.analysis.packing_study import MarlinWord, packed_words
from moe_inspector.render.html import fragment


def words_view(codes: Sequence[int], picked: int = 0) -> str:
    """Each field is a button, whose action `pick` carries its value's index."""
    return fragment("words", codes=codes, words=packed_words(codes), picked=picked)


def marlin_view(word: MarlinWord) -> str:
    return fragment("marlin", word=word)
