"""The commented node file that `fedanon init` writes."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedanon.party.node.policy import Policy

_EVERY_MEMBER = """\
# The node file of {name}. It stays on this machine.{advice}
format = 2

coordinator = "{address}"
# An HTTP CONNECT proxy. Without this key, https_proxy and no_proxy apply. "" means none.
# proxy = "http://proxy.example.org:3128"
# Seconds for which a run may be silent before it is stopped.
# timeout = 900
"""

_COORDINATOR = """
# Where the coordinator listens. This is the federation's only inbound port.
listen = "{listen}"
# Also serve gRPC's health check here, without TLS.
# health = "127.0.0.1:7444"
"""

_SITE = """\
# The node says that it has read its data only at multiples of so many seconds. Set it above the time that takes.
# ready_every = 5

# A mail to the officers when a request waits, through this site's own server.
# [mail]
# server = "smtp.example.org:587"
# sender = "fedanon@example.org"
# to = ["privacy@example.org"]

# The ledger of views and the budget are kept under this name, so never rename a data set.
[datasets.patients]
{dataset}

# Only if this site's headings or codes differ from a release's.
# [datasets.patients.mapping]
# columns = {{ age = "AGE_YEARS" }}

[datasets.patients.policy]
# A release outside the policy is refused. It needs at least launchers, columns, and who counts as one patient.
{policy}

[datasets.patients.policy.columns]
# The roles that each column may have: "quasi", "sensitive", "statistic", "order" for person.order_by,
# "confirm" for person.confirm, and "match" for person.match.
{columns}
"""

_EXAMPLES = ['# age = ["quasi", "statistic"]', '# diagnosis = ["sensitive", "statistic"]']
_DICTIONARY = "the agreed definitions. Without them, every release waits for an officer"


def node_file(
    name: str,
    role: str,
    address: str,
    source: str | None = None,
    dictionary: str | None = None,
    policy: "Policy | None" = None,
) -> str:
    """The last three are a site's."""
    host, _, port = address.rpartition(":")
    listen = address if host in ("localhost", "127.0.0.1", "[::1]") else f"0.0.0.0:{port}"
    text = _EVERY_MEMBER + {"site": _SITE, "coordinator": _COORDINATOR}.get(role, "")
    advice = {
        "site": " The node takes up a changed policy by itself.",
        "coordinator": " Restart it after a change.",
        "trustee": " Restart the node after a change.",
    }
    site = _site(source or "patients.csv", dictionary, policy) if role == "site" else {}
    return text.format(name=name, address=address, listen=listen, advice=advice.get(role, ""), **site)


def _site(source: str, dictionary: str | None, policy: "Policy | None") -> dict[str, str]:
    """Each key with its value, or as a comment with its example, in a paragraph for each subject."""
    from fedanon.party.node.policy import SUBJECTS, Policy

    values, paragraphs = (policy or Policy()).model_dump(), []
    columns = [_line(name, roles) for name, roles in values.pop("columns").items()]  # a table, which comes last
    for subject in SUBJECTS:
        lines = []
        for key, field in subject.model_fields.items():
            if field.examples and values[key] == field.default:
                lines.append(_noted(f"# {key} = {field.examples[0]}", field.description))
            elif key in values:
                lines.append(_noted(_line(key, values[key]), field.description))
        paragraphs.append("\n".join(lines))
    dataset = [
        _noted(_line("source", source), "relative to this file; or a database"),
        _noted(_line("dictionary", dictionary) if dictionary else '# dictionary = "columns.toml"', _DICTIONARY),
    ]
    return {
        "dataset": "\n".join(dataset),
        "policy": "\n\n".join(paragraphs),
        "columns": "\n".join(columns or _EXAMPLES),
    }


def _line(key: str, value: Any) -> str:
    import tomlkit

    return tomlkit.dumps({key: value}).strip()


def _noted(line: str, note: str | None) -> str:
    return f"{line:<31} # {note}" if note else line
