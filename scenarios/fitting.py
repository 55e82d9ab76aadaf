"""A release's models on rows that are all at hand, with the real bounds and blur.

Encryption is left out, since it changes no sum. So are the books: nothing is counted.
"""

from collections.abc import Sequence
from secrets import token_bytes

from fedanon.core.outputs.models.course import Course
from fedanon.core.outputs.models.protection import Protection
from fedanon.core.outputs.models.study import Study
from fedanon.crypto.prg import KEY_BYTES
from fedanon.party.outputs.models.answers import Answers
from fedanon.party.outputs.models.rows import Arrays, Rows


def fresh_seeds(sites: int) -> list[bytes]:
    return [token_bytes(KEY_BYTES) for _ in range(sites)]


def sites_of(
    study: Study, rows: Sequence[Arrays], protection: Protection, seeds: Sequence[bytes] = ()
) -> list[Answers]:
    """Each with a secret for its noise, which is fresh unless it is given."""
    pairs = zip(rows, seeds or fresh_seeds(len(rows)), strict=True)
    return [Answers(Rows(study, own), seed, protection) for own, seed in pairs]


def joint_fit(study: Study, sites: Sequence[Answers], protection: Protection) -> Course:
    course = Course(study, protection)
    while course.questions:
        answers = [site.blurred(len(course.rounds), course.questions) for site in sites]
        course.take(list(map(sum, zip(*answers, strict=True))))
    return course


def unprotected(sites: int) -> Protection:
    """No noise, and bounds that nothing reaches: the pooled fit, with the sites as strata."""
    return Protection(sites, 0, 2, 0, reach=50, residual=50, expected=200, units=2**40)
