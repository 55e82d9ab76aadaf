"""Tables of codes, and a federation in memory whose members keep their state on disk."""

import json

import numpy as np

from fedanon.core.outputs.statistics.run import admit_statistics, publish_statistics
from fedanon.party.books.budget import Budget
from fedanon.party.outputs.statistics import SiteStatistics
from fedanon.party.tables.table import Table
from tests.support.world import World


def table_of(counts=None, **codes):
    codes = {name: np.array(column, np.int32) for name, column in codes.items()}
    rows = len(next(iter(codes.values())))
    return Table(codes, np.ones(rows, np.int64) if counts is None else np.array(counts, np.int64))


class Federation:
    def __init__(self, folder, sites=3, budget=10.0, **options):
        self.folder, self.world = folder, World(sites, record=True, **options)
        self.limits = dict.fromkeys(self.world.seating.sites, budget)
        self.tables = {site: table_of(x=[1, 2, 30], g=[0, 1, 1]) for site in self.world.seating.sites}
        self.site_class, self.key_bits = SiteStatistics, 512
        self.datasets = dict.fromkeys(self.tables, "data")

    def budget(self, site):
        return Budget(self.folder / site, self.datasets[site], self.limits[site], 1e-4)

    def spent(self):
        return [float(self.budget(site).spent()[0]) for site in self.limits]

    def sent(self, step):
        return [message for message in self.world.traffic if message.step.startswith(step)]

    def publish(self, release, concluding=""):
        """A run stays unfinished at the sites that are not `concluding`."""

        async def protocol(ctx):
            site = self.site_class(release, self.tables[ctx.me], self.budget(ctx.me)) if ctx.me in self.tables else None
            admitted = await admit_statistics(ctx.step("admit"), release, site, self.folder / ctx.me, self.key_bits)
            published = await publish_statistics(ctx.step("statistics"), release, site, admitted)
            if site and ctx.me in concluding:
                site.conclude()
            return published

        self.world.traffic.clear()
        first, *others = self.world.run(protocol).values()
        assert all(other == first for other in others)
        return first


def queries_in(files):
    return json.loads(files["statistics.json"])["queries"]
