"""The view's rule on pooled rows, level by level and in the clear. The secure result must equal it.

It takes domains from the product's release parser, and the points of a log scale from its axis. All else is its own.
It knows no jitter, coins, strata or layer, and takes every level to fit in one batch.
"""

import csv
import io
import itertools
import math
import struct
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from fedanon.core.outputs.view.state.axis import axis_of
from fedanon.core.spec.domain import NumberDomain
from tests.support.central_rules import holds


@dataclass
class Cut:
    column: int
    yes: object  # the codes that answer yes
    span: tuple  # their first position in the column's order, and one past their last
    yes_drop: float
    no_drop: float
    level: int | None = None  # of the one node of a hierarchy that it cuts off
    place: int = 0  # among its class's candidates


@dataclass
class Node:
    rows: np.ndarray
    regions: list  # by quasi-identifier: the codes that are possible, and whether missing is
    by_cuts: list  # likewise the codes that the cuts alone leave
    path: int = 0
    attempts: int = 0
    children: list = field(default_factory=list)


@dataclass
class Branch:
    """A node of a hierarchy, and its codes within some region."""

    level: int
    node: int
    codes: list


def threshold_count(region, size, attempt):
    return min(len(region) - 1, 16 ** min(attempt + 1, 3), max(2 * size, 16))


class Number:
    """A region is a range of codes."""

    def __init__(self, column, rounded):
        self.domain, self.axis, self.rounded = column.domain, axis_of(column), rounded
        self.whole = range(self.domain.size)

    def closure(self, by_cuts, codes, missing):
        if not codes:
            return range(0)
        grain = 2**24 if self.rounded else 1
        while True:
            multiples = range(0, by_cuts.stop + 1, grain) if grain > 1 else [min(codes), max(codes) + 1]
            starts = [edge for edge in multiples if by_cuts.start + grain <= edge <= min(codes)]
            stops = [edge for edge in multiples if max(codes) < edge <= by_cuts.stop - grain]
            label = range(max([by_cuts.start, *starts]), min([by_cuts.stop, *stops]))
            if grain == 1 or len(self.whole if missing else label) >= 8 * grain:
                return label
            grain //= 2

    def sides(self, region, yes):
        if isinstance(yes, range):
            return range(region.start, yes.stop), range(yes.stop, region.stop)
        return range(0), region

    def width(self, region):
        if self.domain.log:
            return self.axis.width(np.array(region[0]), np.array(region[-1])).item()
        return (len(region) - 1) / max(self.domain.size - 1, 1)

    def thresholds(self, region, size, attempt):
        count = threshold_count(region, size, attempt)
        if count == len(region) - 1:
            return set(region[1:])
        if self.domain.log:
            even = self.axis.between(np.array(region.start), np.array(region.stop), np.arange(1, count + 1), count + 1)
            return set(np.clip(even, region[1], region[-1]).tolist())
        return {region[len(region) * part // (count + 1)] for part in range(1, count + 1)}

    def is_wide(self, region):
        return len(region) > 256

    def cuts(self, region, missing, size, k, attempt):
        tried = self.thresholds(region, size, attempt - 1) if attempt else set()
        for below in sorted(self.thresholds(region, size, attempt) - tried):
            drops = ((self.width(region) - self.width(side)) / 2 for side in self.sides(region, range(below)))
            yield range(below), (0, below), *drops

    def label(self, region, codes):
        return self.domain.span_label(region[0], region[-1])


class Category:
    """A region is a list of codes, in depth-first order."""

    def __init__(self, column, sets, tight, rounded):
        self.domain, self.sets, self.tight, self.rounded = column.domain, sets, tight, rounded
        self.lines = [tuple(line) for line in self.domain.ancestors.T.tolist()]
        self.whole = sorted(range(self.domain.size), key=lambda code: self.lines[code][::-1])
        self.leaves = Counter((level, node) for line in self.lines for level, node in enumerate(line))
        self.spans = {}
        for position, code in enumerate(self.whole):
            for node in enumerate(self.lines[code]):
                self.spans[node] = self.spans.get(node, (position,))[0], position + 1
        self.order = [list(dict.fromkeys(nodes)) for nodes in zip(*(self.lines[c] for c in self.whole), strict=True)]

    def ancestor(self, codes):
        levels = enumerate(zip(*(self.lines[code] for code in codes), strict=True))
        return next((level, nodes[0]) for level, nodes in levels if len(set(nodes)) == 1)

    def closure(self, region, codes, missing):
        level, node = self.ancestor(codes) if codes else (0, None)
        while codes and missing and self.rounded and not self.sets and self.leaves[level, node] * 32 < len(self.lines):
            level, node = level + 1, self.lines[min(codes)][level + 1]
        return [code for code in region if self.lines[code][level] == node]

    def sides(self, region, yes):
        return [code for code in region if code in yes], [code for code in region if code not in yes]

    def width(self, region):
        values = len(region) if self.sets else self.leaves[self.ancestor([region[0], region[-1]])]
        return (values - 1) / max(self.domain.size - 1, 1)

    def children(self, region):
        below = self.ancestor(region)[0] - 1
        by_node = itertools.groupby(region, lambda code: self.lines[code][below])
        return [Branch(below, node, list(codes)) for node, codes in by_node if below >= 0]

    def is_wide(self, region):
        return len(self.leaves) > 64 and len(region) > 2

    def breadth(self, region):
        below = self.ancestor([region[0], region[-1]])[0] - 1
        first, last = (self.order[below].index(self.lines[code][below]) for code in (region[0], region[-1]))
        return last - first + 1 if below >= 0 else 0

    def cuts(self, region, missing, size, k, attempt):
        if attempt:
            return
        children, now = self.children(region), self.width(region)
        nodes = generation = children if len(children) <= 256 else []
        while generation and len(nodes) + sum(self.breadth(node.codes) for node in generation) <= 64:
            generation = [child for node in generation for child in self.children(node.codes)]
            nodes = nodes + generation
        for node in nodes:
            if missing or len(children) != 2 or node is not children[1]:
                yield self.cut_off(node, region, size, k)
        many = len(children)
        if many >= 6 and (size >= k * many or many > 256):
            count = min(many - 3, 16)
            for place in range(count):
                taken = max(1 + (many - 2) * (place + 1) // (count + 1), 2 + place)
                yes, share = {code for child in children[:taken] for code in child.codes}, taken / many
                drop = now * (1 - 1 / many) * 4 * share * (1 - share) / (many - 1).bit_length()
                drops = [now - self.width(side) for side in self.sides(region, yes)]
                span = self.span(children[0])[0], self.span(children[taken - 1])[1]
                yield yes, span, *(drops if self.sets else [drop * min(1, size / (2 * k * many))] * 2)

    def span(self, branch):
        return self.spans[branch.level, branch.node]

    def cut_off(self, branch, region, size, k):
        yes, no = (self.width(region) - self.width(side) for side in self.sides(region, set(branch.codes)))
        return (
            set(branch.codes),
            self.span(branch),
            yes * (0.75 if len(branch.codes) > 1 and size > 256 * k else 1),
            no,
            branch.level,
        )

    def from_long_list(self, region, node, k, wins):
        """Of too many children, a window that the node's path places, and those that have won most often."""
        if len(children := self.children(region)) > 256 and not node.attempts:
            favourites = sorted(wins, key=lambda won: (-wins[won], won))[:64]
            for place, child in enumerate(children):
                in_window = (place - (node.path >> 32)) % len(children) < max(len(node.rows), 256)
                if in_window or (child.level, self.span(child)) in favourites:
                    yield self.cut_off(child, region, len(node.rows), k)

    def urgency(self, region, span):
        is_value = span[1] == span[0] + 1 and span[0] < self.domain.size > 32
        return min(max(math.sqrt(math.sqrt(self.breadth(region) / 32)), 1), 3) if is_value else 1

    def label(self, region, codes):
        if not self.sets or (not self.tight and len(region) == self.domain.size > 1):
            level, node = self.ancestor(region)
            return "*" if self.sets else self.domain.names[level][node]
        return "|".join(self.domain.values[code] for code in sorted(codes if self.tight else region))


def score(cut, yes, size, k, heaviest):
    room, spare = divmod(size, k)
    if room > 16:
        ratio = math.sqrt(math.sqrt(math.sqrt(math.sqrt(size / (2 * k)))))
        low = [int(k * power) for power in itertools.accumulate([1.0] + [ratio] * 15, lambda a, b: a * b)]
        bounds, worth = [*low, (size + 1) // 2, *(size + 1 - bound for bound in reversed(low))], 1.0
    else:
        bounds = [whole * k + more for whole in range(1, room) for more in (0, spare + 1)]
        worth = room / (room + 1) if yes // k + (size - yes) // k < room else 1.0
    share = (max(b for b in bounds if b <= yes) + min(b for b in bounds if b > yes) - 1) / (2 * size)
    spread = share * (1 - share)
    worth = worth / math.sqrt(math.sqrt(math.sqrt(spread * spread * spread))) / heaviest
    gain = share * worth * cut.yes_drop + (1 - share) * worth * cut.no_drop
    return max(struct.unpack("q", struct.pack("d", gain))[0] >> 44, (1023 - 22) << 8)


def mixed(value):
    for _ in range(2):
        value %= 2**64
        value = (value ^ value >> 31) * 0x9E3779B97F4A7C15
    return value % 2**64


def pools_of(rules, k):
    """Below the root, into how many pools a class's values are dealt. None if they are not pooled."""
    if rules.t is not None or rules.beta is not None or not rules.asked:
        return None
    l, c, alpha = (value and Fraction(str(value)) for value in (rules.l, rules.c, rules.alpha))
    wanted = [(1 / alpha, 8)] if alpha else []
    if l:
        each = {"distinct": 2, "entropy": 4}.get(rules.diversity, 8)
        wanted.append((l + 1 / c if rules.diversity == "recursive" else l, each))
    return max(math.ceil(values * each * (4 if k < 3 * values else 1)) for values, each in wanted)


def hands_of(rules):
    """To how many hands a class's candidates are dealt, of each of which only the best that passes k is tested."""
    is_costly = rules.l and rules.diversity in ("entropy", "recursive")
    return 20 if rules.t is not None or rules.beta is not None else 8 if is_costly else 0


class Central:
    """`rows` has the codes of the quasi-identifiers, then of the sensitive columns, and last each row's site."""

    def __init__(self, release, rows):
        self.release, self.view, self.rows = release, release.view, np.asarray(rows)
        self.tight = self.view.bounds != "cuts"
        self.columns = [
            Number(c, self.view.bounds == "rounded")
            if isinstance(c.domain, NumberDomain)
            else Category(c, self.view.labels == "sets", self.tight, self.view.bounds == "rounded")
            for c in release.quasi
        ]

    def csv(self):
        """view.csv, or None if the root is refused."""
        if not self.valid(self.rows, None):
            return None
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["class", *(column.name for column in (*self.release.quasi, *self.release.sensitive))])
        for number, (labels, rows) in enumerate(self.classes(self.grown())):
            for codes in sorted(rows[:, len(labels) : -1].tolist()):
                values = (c.domain.label(code) for c, code in zip(self.release.sensitive, codes, strict=True))
                writer.writerow([number, *labels, *values])
        return text.getvalue().encode()

    def grown(self):
        root = Node(
            self.rows, [(column.whole, True) for column in self.columns], [column.whole for column in self.columns]
        )
        self.tighten(root)
        self.wins, level, settled = [Counter() for _ in self.columns], [root], 0
        for depth in itertools.count(1):
            large = [node for node in level if len(node.rows) >= 2 * self.view.k]
            everyone, at_stake = sum(map(self.loss, level)), sum(map(self.loss, large))
            if not large or 100 * at_stake < settled + everyone:
                break
            settled, level, children = settled + everyone - at_stake, [], []
            for node, cut in [(node, self.best(node)) for node in large]:
                if cut:
                    children += self.split(node, cut)
                elif self.has_finer_thresholds(node):
                    node.attempts += 1
                    level.append(node)
                else:
                    settled += self.loss(node)
            if depth % 3 == 0 or any(map(self.is_wide, children)):
                for child in children:
                    self.tighten(child)
            level += children
        return root

    def split(self, node, cut):
        column, (region, missing) = self.columns[cut.column], node.regions[cut.column]
        yes, on_missing = self.answers(node.rows, cut), column.domain.size in cut.yes
        sides = zip(column.sides(region, cut.yes), (on_missing, missing and not on_missing), strict=True)
        question, path = cut.column << 54 | cut.span[0] << 27 | cut.span[1], mixed(node.path)
        left = column.sides(node.by_cuts[cut.column], cut.yes)
        for members, side, codes, own in zip((yes, ~yes), sides, left, (path, ~path), strict=True):
            by_cuts = [*node.by_cuts[: cut.column], codes, *node.by_cuts[cut.column + 1 :]]
            regions = [*node.regions[: cut.column], side, *node.regions[cut.column + 1 :]]
            node.children.append(Node(node.rows[members], regions, by_cuts, mixed(own + question)))
        if cut.level is not None:
            self.wins[cut.column][cut.level, cut.span] += 1
        return node.children

    def known(self, node):
        return [set(node.rows[:, index].tolist()) - {one.domain.size} for index, one in enumerate(self.columns)]

    def tighten(self, node):
        for index, (column, codes) in enumerate(zip(self.columns, self.known(node), strict=True)):
            if self.tight:
                missing = column.domain.size in node.rows[:, index]
                node.regions[index] = column.closure(node.by_cuts[index], codes, missing), missing

    def is_wide(self, node):
        return any(column.is_wide(region) for column, (region, _) in zip(self.columns, node.regions, strict=True))

    def has_finer_thresholds(self, node):
        numbers = [own for one, (own, _) in zip(self.columns, node.regions, strict=True) if isinstance(one, Number)]
        offered = [[threshold_count(own, len(node.rows), node.attempts + more) for own in numbers] for more in (0, 1)]
        return offered[0] != offered[1]

    def loss(self, node):
        weights = [column.weight for column in self.release.quasi]
        columns = zip(self.columns, node.regions, weights, strict=True)
        units = (int(one.width(own) * (weight / max(weights) * 2**24)) for one, (own, _), weight in columns if own)
        return len(node.rows) * sum(units)

    def classes(self, node):
        for child in node.children:
            yield from self.classes(child)
        if not node.children:
            self.tighten(node)
            yield (
                [self.label(*state) for state in zip(self.columns, node.regions, self.known(node), strict=True)],
                node.rows,
            )

    def label(self, column, state, codes):
        region, missing = state
        label = column.label(region, codes) if region else "?"
        return label + "|?" if missing and label not in "?*" else label

    def answers(self, rows, cut):
        codes = rows[:, cut.column]
        return codes < cut.yes.stop if isinstance(cut.yes, range) else np.isin(codes, list(cut.yes))

    def offers(self, node):
        size, k, late = len(node.rows), self.view.k, []
        for index, (column, (region, missing)) in enumerate(zip(self.columns, node.regions, strict=True)):
            if region:
                yield from (Cut(index, *own) for own in column.cuts(region, missing, size, k, node.attempts))
            if region and missing and not node.attempts:
                last = column.domain.size
                yield Cut(index, {last}, (last, last + 1), 1.0, 1.0)
            if region and isinstance(column, Category):
                late += (Cut(index, *own) for own in column.from_long_list(region, node, k, self.wins[index]))
        yield from late

    def best(self, node):
        rows, k, weights, scored = node.rows, self.view.k, [column.weight for column in self.release.quasi], []
        for place, cut in enumerate(self.offers(node)):
            cut.place = place
            if k <= (count := int(self.answers(rows, cut).sum())) <= len(rows) - k:
                column = self.columns[cut.column]
                cut.yes_drop, cut.no_drop = cut.yes_drop * weights[cut.column], cut.no_drop * weights[cut.column]
                if isinstance(column, Category):
                    cut.yes_drop *= column.urgency(node.regions[cut.column][0], cut.span)
                comes_first = column.domain.size in cut.yes
                scored.append(((comes_first, score(cut, count, len(rows), k, max(weights))), cut))
        hands, tested = max((hands_of(column.rules) for column in self.release.sensitive), default=0), set()
        for _, cut in sorted(scored, key=lambda entry: entry[0], reverse=True):
            yes = self.answers(rows, cut)
            if hands:
                is_small = any(len(group) < k for side in (yes, ~yes) for group in self.groups(rows[side]))
                if is_small or cut.place % hands in tested:
                    continue
                tested.add(cut.place % hands)
            if self.valid(rows[yes], rows) and self.valid(rows[~yes], rows):
                return cut
        return None

    def valid(self, rows, parent):
        return all(self.meets(group, parent) for group in self.groups(rows))

    def groups(self, rows):
        remainders = [rows[rows[:, -1] != site] for site in set(self.rows[:, -1].tolist()) if self.view.insiders]
        return [rows, *filter(len, remainders)]

    def meets(self, rows, parent):
        if len(rows) < self.view.k:
            return False
        for index, column in enumerate(self.release.sensitive, len(self.columns)):
            rules, size = column.rules, column.domain.size
            counts, overall = (np.bincount(r[:, index], minlength=size + 1)[:size].tolist() for r in (rows, self.rows))
            if parent is not None and (pools := pools_of(rules, self.view.k)):
                held = np.bincount(parent[:, index], minlength=size + 1)[:size]
                if np.count_nonzero(held) > pools:
                    commonest, own = sorted(range(size), key=lambda code: -held[code]), sum(held * pools > held.sum())
                    dealt = [commonest[pool : None if pool >= own else pool + 1 : pools - own] for pool in range(pools)]
                    counts = overall = [sum(counts[code] for code in codes) for codes in dealt]
            if rules.asked and not holds(rules, counts, overall, isinstance(column.domain, NumberDomain)):
                return False
        return True
