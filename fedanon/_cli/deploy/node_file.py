"""The commented node file that `fedanon init` writes."""

import json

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

# The ledger of views and the budget are kept under this name, so never rename a data set.
[datasets.patients]
source = "patients.csv"         # relative to this file; or a database
# dictionary = "columns.toml"   # the agreed definitions. Without them, every release waits for an officer

# A release outside the policy is refused. It needs at least launchers and columns.
[datasets.patients.policy]
{policy}

# The roles that each column may have: "quasi", "sensitive", "statistic", "order" for person.order_by,
# "confirm" for person.confirm, and "match" for person.match.
[datasets.patients.policy.columns]
# age = ["quasi", "statistic"]
# diagnosis = ["sensitive", "statistic"]

# A mail to the officers when a request waits, through this site's own server.
# [mail]
# server = "smtp.example.org:587"
# sender = "fedanon@example.org"
# to = ["privacy@example.org"]

# Only if this site's headings or codes differ from a release's.
# [datasets.patients.mapping]
# columns = {{ age = "AGE_YEARS" }}
"""


def node_file(name: str, role: str, address: str) -> str:
    host, _, port = address.rpartition(":")
    listen = address if host in ("localhost", "127.0.0.1", "[::1]") else f"0.0.0.0:{port}"
    text = _EVERY_MEMBER + {"site": _SITE, "coordinator": _COORDINATOR}.get(role, "")
    advice = {
        "site": " The node takes up a changed policy by itself.",
        "coordinator": " Restart it after a change.",
        "trustee": " Restart the node after a change.",
    }
    policy = _policy() if role == "site" else ""
    return text.format(name=name, address=address, listen=listen, advice=advice.get(role, ""), policy=policy)


def _policy() -> str:
    """Each key with its default, or as a comment with its example, in a paragraph for each subject."""
    from fedanon.party.node.policy import SUBJECTS

    paragraphs = []
    for subject in SUBJECTS:
        lines = []
        for key, field in subject.model_fields.items():
            line = f"# {key} = {field.examples[0]}" if field.examples else f"{key} = {json.dumps(field.default)}"
            if key != "columns":  # a table, which comes last
                lines.append(f"{line:<31} # {field.description}" if field.description else line)
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)
