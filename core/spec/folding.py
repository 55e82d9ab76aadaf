"""Text without the differences that nobody means."""

import re
import unicodedata

_QUOTES = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\ufeff")

# True and false, as databases, statistics programs and spreadsheets in several languages write them.
_TRUE = "true t 1 yes y on wahr ja vrai oui verdadero verdadeiro vero waar sí sì si sim"
_FALSE = "false f 0 no n off falsch nein faux non falso onwaar nee não"
TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)  # by `text_key`


def fold(text: str) -> str:
    """Ignores case, spacing, curly quotes, and how an accent is stored."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_QUOTES)
    return " ".join(text.casefold().split())


def heading_key(name: str) -> str:
    """What is left of a heading without case, spaces and the marks that stand in for them."""
    return re.sub(r"[\s_.\-]+", "", fold(name)) or name
