"""A view's facts in the order in which they were opened, and the form in which they are published."""

import io
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.log.facts import Asked, Fact

# The step of the tree that is grown. A follow-up has further ones, for the columns that descend its earlier trees.
GROWN = "view"
# The whole log of a view that was served from the sites' copies, if those hold no facts.
REPEAT_WITHOUT_FACTS = b'{"step":"view","question":"repeat"}\n'

# Writes one record to disk, and is told whether it must be there before anything more is sent.
Keep = Callable[[bytes, bool], None]


class _Entry(NamedTuple):
    """A fact that waits to be published. Its answers are compressed, since a large view's are hundreds of megabytes."""

    step: str
    asked: Fact  # without its answers
    packed: bytes

    @classmethod
    def of(cls, step: str, fact: Fact, answers_text: bytes) -> "_Entry":
        return cls(step, replace(fact, answers={}), zlib.compress(answers_text, level=1))


class ViewLog:
    """A *record* is the facts of one opening. `earlier` are those of a stopped run. Without `keep` it is in memory."""

    def __init__(self, earlier: Iterable[bytes] = (), keep: Keep = lambda record, is_urgent: None) -> None:
        self._earlier = [Fact.read(line) for record in earlier for line in record.splitlines()]
        self._facts = [_Entry.of(step, fact, fact.answers_text) for step, fact in self._earlier]
        self._keep, self._published = keep, dict[str, Ints]()

    def take_earlier(self, step: str) -> list[Fact]:
        """The stopped run's facts about one tree. They are handed out once."""
        own = [fact for its_step, fact in self._earlier if its_step == step]
        self._earlier = [entry for entry in self._earlier if entry[0] != step]
        return own

    @property
    def has_counts(self) -> bool:
        """Whether more than verdicts was opened."""
        return any(entry.asked.question in (Asked.SIZE, Asked.CUT, Asked.NO_CUT) for entry in self._facts)

    def add(self, step: str, facts: Sequence[Fact]) -> None:
        """A cut is on this member's disk before it sends anything more.

        No count is opened without a message from every site and trustee. So whoever has seen a count of a cut's
        sides, all those have the cut, and a retry cannot cut the same class another way.
        """
        texts = [(fact, fact.answers_text) for fact in facts]
        record = b"".join(fact.line(step, answers_text=text) for fact, text in texts)
        self._keep(record, any(fact.question == Asked.CUT for fact in facts))
        self._facts += [_Entry.of(step, fact, text) for fact, text in texts]

    def publish_as(self, step: str, numbers: Ints) -> None:
        """Give, by node as it was numbered while the tree grew, its number in the published tree."""
        self._published[step] = numbers

    def lines(self) -> bytes:
        """For opened.jsonl. A tree that was refused at its root has only that node."""
        root, file = np.zeros(1, np.int64), io.BytesIO()
        for step, asked, packed in self._facts:
            file.write(asked.line(step, self._published.get(step, root)[asked.nodes], zlib.decompress(packed)))
        return file.getvalue()


def view_lines(log: bytes) -> list[bytes]:
    """The lines of opened.jsonl that are a view's. They come first."""
    lines = log.splitlines(keepends=True)
    own = (b'{"step":"%b"' % GROWN.encode(), b'{"step":"%b/' % GROWN.encode())
    return lines[: next((place for place, line in enumerate(lines) if not line.startswith(own)), len(lines))]


def names_questions(lines: Sequence[bytes]) -> bool:
    """Whether a view's lines can be replayed. Those of a manifest before format 3 are bare values, step by step."""
    return not lines or (lines[0] != REPEAT_WITHOUT_FACTS and b'"values":' not in lines[0])
