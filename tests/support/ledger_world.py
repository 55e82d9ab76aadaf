"""Views through the real protocols in one process, with ledgers on disk and tables made by hand."""

import numpy as np

from fedanon.core.outputs.view import run
from fedanon.core.release.load import release_from_toml
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.view.site import SiteView
from fedanon.party.tables.table import Table
from fedanon.protos.message_pb2 import Message
from tests.support.world import World

COLUMNS = """
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 99
[columns.diagnosis]
role = "sensitive"
type = "category"
values = ["cold", "flu", "gout", "HIV"]
"""


def release(view="k = 5", scope="federation", id="id"):
    person = f'[person]\nid = "{id}"\nscope = "{scope}"\nconfirm = []' if scope else ""
    return release_from_toml(f'name = "test"\n{person}\n{COLUMNS}\n[view]\n{view}')


ALL, FINER, NEW = release(), release("k = 4"), release('k = 5\npersons = "new"')


def table(persons, diagnoses=None):
    persons = np.array(persons, np.int32)
    codes = {"age": persons * 37 % 100, "diagnosis": np.array(diagnoses, np.int32) if diagnoses else persons % 4}
    return Table(codes, np.ones(len(persons), np.int64), np.array([f"p{n:04}" for n in persons], object))


JANUARY = {"a": table(range(30)), "b": table(range(20, 50)), "c": table(range(50, 80))}
# b's new patients 0 to 9 were in January's view through a.
FEBRUARY = {
    "a": table([*range(10, 30), *range(100, 110)]),
    "b": table([*range(10), *range(20, 50), *range(110, 120)]),
    "c": table([*range(50, 80), *range(120, 130)]),
}


def publish(state, spec, tables, dataset="data", source="", **options):
    world = options.pop("world", None) or World(list(tables), **options)

    async def protocol(ctx):
        site = SiteView(spec, tables[ctx.me], Ledger(state / ctx.me, dataset, source)) if ctx.me in tables else None
        admitted = await run.admit_view(ctx.step("admit"), spec, site, state / ctx.me)
        published = await run.publish_view(ctx.step("view"), spec, site, admitted)
        run.conclude_view(site)
        return published

    first, *others = world.run(protocol).values()
    assert all(other == first for other in others)
    return first


def persons_in(published):
    return published.files["view.csv"].count(b"\n") - 1


def states(state, site="a"):
    return [entry.state for entry in Ledger(state / site, "data").entries()]


class Stop(Exception):
    pass


def stop_at(step):
    """An `alter` that ends the run at the first message of a step."""

    def alter(sender, to, payload):
        if Message.FromString(payload).step.startswith(step):
            raise Stop
        return payload

    return alter
