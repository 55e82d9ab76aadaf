"""Other people's text cannot act on a terminal, and ordinary text in any script is left alone."""

import pytest

from fedanon.core.text import excerpt, printable


@pytest.mark.parametrize(
    "character", ["\x1b", "\n", "\x9b", "\u200f", "\u2028", "\u202e", "\u2066", "\ud800"], ids=ascii
)
def test_a_character_that_acts_is_blanked_or_spelled_out(character):
    assert printable(f"a{character}b") == "a b"
    assert excerpt(f"a{character}b") == f"a{ascii(character)[1:-1]}b"


def test_text_stays_whichever_version_of_unicode_knows_it():
    text = "Zürich\u00a0北京 می\u200cشود \U0001fae8 \U000e1234"
    assert printable(text) == excerpt(text) == text


def test_an_excerpt_says_when_it_is_cut():
    assert [excerpt("abc", 3), excerpt("abcd", 3)] == ["abc", "abc..."]
