"""True and false, as databases, statistics programs and spreadsheets in several languages write them."""

_TRUE = "true t 1 yes y on wahr ja vrai oui verdadero verdadeiro vero waar sí sì si sim"
_FALSE = "false f 0 no n off falsch nein faux non falso onwaar nee não"
TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)  # by `text_key`
