"""The release files that tests share, as text, and short ways to write more."""

import functools
import json
import re
import tempfile
from pathlib import Path

from fedanon.core.release.load import release_from_toml

# The study of generated patients.

DIAGNOSES = ["asthma", "diabetes", "flu", "gout"]
COLUMNS = f"""
name = "study"
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 99
[columns.sex]
role = "quasi"
type = "category"
values = ["F", "M"]
[columns.diagnosis]
role = "sensitive"
type = "category"
values = {DIAGNOSES}
"""
VIEW = "[view]\nk = 10\nl = 2\n"
PERSON = '[person]\nid = "id"\nscope = "federation"\nconfirm = []\n'
STATISTICS = """
[statistics]
epsilon = 1.0
sites_per_person = 1
[[statistics.query]]
name = "by_diagnosis"
kind = "count"
by = ["diagnosis"]
"""
STUDY = COLUMNS + VIEW
DICTIONARY = re.sub("(name|role) = .*\n", "", COLUMNS)


# One column of each type, for the tests of reading and of the release file.

SAMPLE_COLUMNS = """
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 90
top_coded = true
aliases = { "> 89" = "90" }

[columns.zip]
role = "quasi"
type = "category"
values = ["02139", "10001"]

[columns.cost]
role = "quasi"
type = "number"
min = 0
max = 20000
step = 0.25

[columns.first_seen]
role = "quasi"
type = "date"
min = 2015-01-01
max = 2016-12-31

[columns.doctor]
role = "sensitive"
type = "category"
values = ["Müller", "NA", "None", "Ward, East", "1"]
"""


def release_of(tables=SAMPLE_COLUMNS, view="k = 2", folder=None):
    return release_from_toml(f'name = "test"\n{tables}\n' + (f"[view]\n{view}\n" if view else ""), folder)


def column(keys, name="x", role="quasi"):
    return f'[columns.{name}]\nrole = "{role}"\n' + keys.replace("; ", "\n") + "\n"


@functools.cache  # a built-in hierarchy takes seconds to load
def one_column(keys):
    return release_of(PERSON + column(keys))


# Statistics, from queries given as dictionaries.

QUERY_COLUMNS = {
    "x": {"type": "number", "min": 0, "max": 40},
    "g": {"type": "category", "values": ["a", "b"]},
}
COUNT = {"kind": "count", "by": ["g"]}


def _keys(table):
    return "".join(
        f"{key} = {json.dumps(value).replace('NaN', 'nan').replace('Infinity', 'inf')}\n"
        for key, value in table.items()
    )


def statistics_text(*queries, columns=QUERY_COLUMNS, name="test", **settings):
    used = {column for query in queries for column in (query.get("column"), *query.get("by", ()))}
    text = f'name = "{name}"\n'
    for column, keys in columns.items():
        if column in used:
            text += f"[columns.{json.dumps(column)}]\n" + _keys({"role": "statistic", **keys})
    return text + statistics_of(*queries, **settings)


def statistics_release(*queries, **settings):
    return release_from_toml(statistics_text(*queries, **settings))


# Reports and evaluations. `write_study` saves the hierarchy beside the release file.

DIAGNOSIS_HIERARCHY = "angina;heart;*\ninfarct;heart;*\nasthma;lung;*\nflu;lung;*\n"
REPORT_COLUMNS = """
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 99
[columns.sex]
role = "quasi"
type = "category"
values = ["F", "M"]
[columns.diagnosis]
role = "sensitive"
type = "category"
hierarchy = "diagnosis.csv"
"""


def statistics_of(*queries, **settings):
    """The [statistics] table alone. A query without a name is called q0, q1 and so on."""
    text = "[statistics]\n" + _keys({"epsilon": 1.0, "sites_per_person": 1} | settings)
    return text + "".join("[[statistics.query]]\n" + _keys({"name": f"q{n}"} | q) for n, q in enumerate(queries))


# Views of any columns.

QUASI = {
    "age": 'type = "number"\nmin = 3\nmax = 90\ntop_coded = true',
    "height": 'type = "number"\nmin = 100\nmax = 220\nstep = 0.25\nweight = 2.5',
    "cost": 'type = "number"\nmin = 0\nmax = 100000\nscale = "log"',
    "change": 'type = "number"\nmin = -2.5\nmax = 1.3\nstep = 0.1',
    "day": 'type = "date"\nmin = "2019-12-25"\nmax = "2021-01-10"',
    "deep": 'type = "category"\nhierarchy = "deep.csv"',
    "one": 'type = "category"\nvalues = ["only"]',
    "sex": 'type = "category"\nvalues = ["F", "M"]',
    "ward": f'type = "category"\nvalues = {[f"w{n}" for n in range(9)]}',
    "wide": f'type = "category"\nvalues = {[f"v{n}" for n in range(300)]}',
    "place": 'type = "category"\nhierarchy = "place.csv"',
    "zip": 'type = "category"\nhierarchy = "zip.csv"',
}
SENSITIVE = {
    "blood": 'type = "category"\nvalues = ["A", "B", "AB", "O"]',
    "code": f'type = "category"\nvalues = {[f"c{n}" for n in range(40)]}',
    "stay": 'type = "number"\nmin = 1\nmax = 300',
}
RULES = (
    *("", "l = 2", "l = 3", 'l = 1.5\ndiversity = "frequency"', "alpha = 0.75", 'l = 1.5\ndiversity = "entropy"'),
    *('l = 2\ndiversity = "recursive"\nc = 4', "t = 0.3", "beta = 6", "l = 2\nalpha = 0.9", "l = 2\nt = 0.4"),
)
# Out of depth-first order, with a chain of only children and a name that recurs above itself.
PLACE = "a;x;north;*\nb;y;south;*\nc;x;north;*\nd;d;d;*\ne;z;north;*\nf;y;south;*\ng;w;south;*\nh;w;south;*\n"
ZIP = "".join(f"{n:03};{n // 10:02}*;{n // 100}**;*\n" for n in range(0, 700, 3))
# Twelve levels, whose branches reach the root at different heights.
DEEP = "".join(
    ";".join(f"{level}-{n >> level // 2}" if level <= 10 - n // 16 * 3 else "*" for level in range(12)) + "\n"
    for n in (*range(16), 32, 33, 34)
)


def view_release(quasi, sensitive=(), view="k = 2", **hierarchies):
    """Columns are names from the tables above, or (name, keys). Unless `view` says else, they are linked rows."""
    if len(sensitive) > 1 and "together" not in view:
        linked = [] if "permuted" in view else [[one if isinstance(one, str) else one[0] for one in sensitive]]
        view = f"together = {json.dumps(linked)}\n{view}"
    text = 'name = "test"\npurpose = "Testing"\n'
    for role, columns, known in (("quasi", quasi, QUASI), ("sensitive", sensitive, SENSITIVE)):
        for name, keys in ((c, known[c]) if isinstance(c, str) else c for c in columns):
            text += f'[columns.{name}]\nrole = "{role}"\n{keys}\n'
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in {"place": PLACE, "zip": ZIP, "deep": DEEP, **hierarchies}.items():
            Path(folder, f"{name}.csv").write_text(lines)
        return release_from_toml(f"{text}[view]\n{view}\n", Path(folder))


# The private view.

PRIVATE_COLUMNS = """
name = "study"
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 99
[columns.sex]
role = "quasi"
type = "category"
values = ["F", "M"]
[columns.diagnosis]
role = "sensitive"
type = "category"
hierarchy = [["asthma", "lung", "*"], ["flu", "lung", "*"], ["=gout", "other", "*"], ["a, b", "other", "*"]]
"""


def private_text(k=20, insiders=0, view="", column="", **private):
    private = {"epsilon": 1.0, "rate": 0.3, "sites_per_person": 1, "edges": "{ age = [30, 60] }"} | private
    keys = "".join(f"{key} = {value}\n" for key, value in private.items())
    return f"{PRIVATE_COLUMNS}{column}\n[view]\nk = {k}\ninsiders = {insiders}\n{view}\n[view.private]\n{keys}"


def private_release(*arguments, **keys):
    return release_from_toml(private_text(*arguments, **keys))
