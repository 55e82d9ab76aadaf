"""Patients with names and addresses under local record numbers, read as a site reads them."""

from fedanon.core.release.load import release_from_toml
from fedanon.party.tables.read import read_site
from tests.support.ledger_world import COLUMNS

FIELDS = ["given", "family", "birth_date", "sex", "postcode", "town", "street", "house", "id_end"]
_LETTERS = "bcdlmr"  # each has a Soundex digit of its own


def text_of(view="k = 5", fields=FIELDS, columns=COLUMNS):
    match = ", ".join(f'{field} = "{field}"' for field in fields)
    return f'name = "test"\n[person]\nid = "mrn"\nscope = "matched"\nmatch = {{ {match} }}\n{columns}\n[view]\n{view}\n'


def release(*arguments, **options):
    return release_from_toml(text_of(*arguments, **options))


def patient(number, **changed):
    """No two share a key. The age is the number's last two digits, so a view shows who is in it."""
    name = "".join(_LETTERS[number // 6**place % 6] + "a" for place in range(3))
    row = {"given": f"A{name}", "family": f"O{name}son", "birth_date": f"{1930 + number % 90}-03-{1 + number // 90:02}"}
    row |= {"sex": "FM"[number % 2], "postcode": f"0{2000 + number}", "town": "Springfield", "street": f"E{name} Road"}
    row |= {"house": str(number + 1), "id_end": f"555-12-{1000 + number}", "age": number % 100}
    return row | {"diagnosis": ["cold", "flu", "gout", "HIV"][number % 4]} | changed


def export(path, patients):
    """Each site counts its record numbers from 1."""
    rows = [{"mrn": place + 1} | one for place, one in enumerate(patients)]
    lines = [rows[0], *(row.values() for row in rows)]
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines), encoding="utf-8")
    return path


def tables(folder, spec, sites):
    return {name: read_site(spec, export(folder / f"{name}.csv", own)).view for name, own in sites.items()}
