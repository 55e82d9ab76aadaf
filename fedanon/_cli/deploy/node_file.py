"""The commented node file that `fedanon init` writes."""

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

# A release outside the policy is refused. As it stands, that is every release: fill in launchers and columns.
[datasets.patients.policy]
launchers = []                  # the members who may ask for a release
approve = "manual"              # or "automatic", which needs a dictionary
approvers = 1                   # or 2 officers, who must both approve
fewest_sites = 3
require_four_seats = false      # true refuses a roster of three, where one altered trustee could read the rows
# person = "patient_id"         # every release must name this id in [person]. Without it, none may
scopes = ["federation"]         # add "site" or "matched" if ids are local record numbers
takes = []                      # of "min", "max", "count", "first" and "last": values over all of a patient's rows
derived = []                    # of "flag", "days" and "age_on": columns that are worked out from others
cohort = []                     # the columns that may decide who is in a study
# finest = {{ age = {{ step = 5 }}, admitted = {{ unit = "month" }}, zip = {{ level = 2 }} }}
allow_no_insiders = false       # whether insiders = 0 is acceptable

least_k = 10
forms = ["generalized"]
labels = ["hierarchy"]          # "sets" lists the exact categories of each class
bounds = ["tight", "cuts"]      # with "tight", a range ends at someone's value
persons = ["all", "new"]
# least_randomness = 1.0        # without this key: 1 under a rule on sensitive values, else 0.125
allow_layer = true              # classes of its own for a site with over 70% of the persons
allow_linked_layer = false      # the same with linking, where it shows other sites whom they share with that one
allow_means = true              # each class's rounded means
strata = []                     # the columns on which a release may have strata
allow_follow_ups = false        # a later view that keeps an earlier one's classes, and adds columns or persons
fresh_readings = []             # the published columns that a follow-up may read again
allow_private_view = false      # a differentially private view: it has no l, and draws on the budget
allow_synthetic = false         # noisy counts from which synthetic rows are made; they draw on the budget

# For each sensitive column of a view.
least_l = 2                     # 1 asks for nothing
diversities = ["distinct", "frequency", "entropy", "recursive"]
# largest_c = 3                 # under recursive diversity
# largest_alpha = 0.8           # each of these three makes its rule compulsory
# largest_t = 0.3
# largest_beta = 2
together = []                   # groups that may be published as linked rows, as in [["days", "died"]]

largest_epsilon = 1.0           # of one release
least_sites_per_person = 1
neighbours = ["add-remove", "replace"]
budget_epsilon = 0.0            # of all releases together; 0 allows no statistics
budget_delta = 0.0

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
    return text.format(name=name, address=address, listen=listen, advice=advice.get(role, ""))
