"""All of the toy. Its noise is a stand-in that protects nobody."""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedanon.core.errors import VerificationError
from fedanon.core.outputs.base import Demands, Findings, Output, Published
from fedanon.core.page.chapter import Chapter
from fedanon.core.page.charts import shares_chart
from fedanon.core.page.templates import fragment, template
from fedanon.core.protocol.context import Opening
from fedanon.core.protocol.model import model_of
from fedanon.core.protocol.opening import open_secrets
from fedanon.core.protocol.roll_call import Answer, roll_call

FILE = "census.json"
SECTION = template(Path(__file__).with_name("report.jinja"))


@dataclass(frozen=True)
class ByValue:
    column: str
    cells: int
    slabs: int = 1

    def place(self, nodes, codes):
        return codes[self.column].astype(np.int64)[None]


@dataclass(frozen=True)
class Stored:
    counts: bytes

    def histogram(self, grid):
        return np.frombuffer(self.counts, np.int64)


class Census(Output):
    table = "census"

    @property
    def settings(self):
        return self.release.tables[self.table]

    def check(self):
        assert self.settings.column in self.release.columns

    @property
    def demands(self):
        column = self.release.columns[self.settings.column]
        return Demands("census", ((column, "statistic"),), 1, epsilon=self.settings.epsilon, sites_per_person=1)

    def plan(self, sites):
        return {"The census promises": [f"A count of {self.settings.column} at {sites} sites."]}

    async def admit(self, ctx, site, roster, state):
        await roll_call(ctx, Answer, lambda: (site and site.check(self.release.digest)) or Answer(), "census")

    async def publish(self, ctx, site, admitted):
        grid, rows = ByValue(self.settings.column, self.columns[0].domain.size + 1), None
        if site is not None:
            rows = Stored(site.pay(self.release.digest, (site.rows.histogram(grid) + secrets.randbelow(2)).tobytes()))
        counts = await model_of(ctx).row_tally(ctx, 0, rows).gather(ctx.step("tally"), grid, np.uint32, False)

        async def totals(engine):
            return [counts[0]]

        opened = await open_secrets(ctx, totals, np.uint32, grid.cells)
        return Published({FILE: json.dumps(opened.tolist()).encode()})

    def file_names(self):
        return [FILE]

    def verify(self, roster, sites, files):
        if len(counts := json.loads(files[FILE])) != self.columns[0].domain.size + 1:
            raise VerificationError(f"{FILE} does not have a count for each value.")
        return Findings([Opening(self.table, counts)], ["the census has a count for each value"], [])

    def report(self, files):
        counts, column = json.loads(files[FILE]), self.columns[0]
        chart = shares_chart([(column.domain.label(code), count) for code, count in enumerate(counts)])
        section = fragment(SECTION, column=column.name, chart=chart)
        return Chapter({"counted in the census": str(sum(counts))}, sections=[section])

    def summary(self, files):
        return {"Census": files[FILE].decode()}
