"""The versions that this fedanon can run. tests/test_vectors.py holds each of them to its test vectors."""

from dataclasses import dataclass

# A protocol is every message of a run, and how a site turns ids and cells into what it sends.
# 1 was that of fedanon 0.1.0, which runs only with its own code.
PROTOCOLS: tuple[int, ...] = (2,)
# A report is the bytes of report.html, which all members must write alike.
REPORTS: tuple[int, ...] = (2,)


@dataclass(frozen=True)
class Versions:
    """What one run uses. The view's algorithm is not among them, since it is the release's own."""

    protocol: int = max(PROTOCOLS)
    report: int = max(REPORTS)
