"""Drawing the rows of related tables as cells, and the parent of each under every key."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.mixture.joint import Given
from genlearn.model.abilities import Draw
from genlearn.model.queries.sampling import replace_rare
from genlearn.model.related import choices
from genlearn.model.related.frames import EMPTY
from genlearn.model.related.tables import (
    DrawnTable,
    KeptTable,
    Reference,
    RelatedTables,
    TableRows,
    kept_rows,
    lineage_of,
    main_inputs,
    rows_of,
    taken,
)
from genlearn.rules.base import rounded
from genlearn.table.keys import ForeignKey

# A root's rows that break a key or a link are replaced so often.
_ROOT_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Root:
    """What draws the rows of a table with no drawn parent, and the conditions that they meet."""

    draw: Draw
    asked: Given


@dataclass(frozen=True, eq=False)
class Batch:
    """A set of new tables that is whole in itself, but for the kept ones.

    `shown` has each drawn table's cells with no pooled level. `seen` has the values that earlier
    batches took of those unique keys which could recur in another batch.
    """

    model: RelatedTables
    roots: dict[str, Root]
    seen: dict[tuple[str, tuple[str, ...]], Floats]
    rng: np.random.Generator
    rows: dict[str, TableRows] = field(default_factory=dict)
    shown: dict[str, Floats] = field(default_factory=dict)

    def _popularity(self, reference: Reference) -> Ints:
        """The drawn numbers of children. Of too few people, only their mean is known."""
        parent, key = self.model.by_name[reference.key.parent], reference.key
        assert isinstance(parent, DrawnTable)
        counts = self.rows[key.parent].cells[:, parent.cell("rows", key)]
        counts = np.where(np.isnan(counts), self.rng.poisson(reference.usual, len(counts)), counts)
        return np.asarray(np.clip(counts, 0, 1 if reference.unique else None), np.int64)

    def _among_kept(self, reference: Reference, codes: Floats) -> Ints:
        """A rare choice becomes any row that few people chose, or that none did."""
        options, every = reference.options, np.arange(len(self.rows[reference.key.parent].cells))
        others = np.setdiff1d(every, options)
        rows = self.rng.choice(others if len(others) else every, len(codes))
        named = codes < len(options)
        rows[named] = options[codes[named].astype(np.int64)]
        return np.where(np.isnan(codes), EMPTY, rows)

    def _within_scope(self, reference: Reference, lineage: dict[str, Ints]) -> Ints:
        assert reference.scope is not None
        theirs = self.rows[reference.key.parent].lineage[reference.scope]
        weights = self._popularity(reference).astype(np.float64) + 1e-3
        return choices.picked_within(lineage[reference.scope], theirs, weights, self.rng)

    def _by_popularity(
        self, reference: Reference, wanted: Ints, groups: Ints, people: Ints
    ) -> Ints:
        other, cells = self.rows[reference.key.parent], list(reference.wanted)
        if not len(other.cells) or not len(wanted):
            return np.full(len(wanted), EMPTY)
        offered = choices.classes_of(other.cells[:, cells], other.own_widths[cells])
        places = self._popularity(reference)
        places = choices.places_for(places, len(wanted), reference.unique, self.rng)
        leaders = choices.leaders_of(groups, people, reference.repeats, self.rng)
        return choices.picked(wanted, offered, places, leaders, self.rng)

    def _apart(self, table: DrawnTable, key: ForeignKey, parents: dict[ForeignKey, Ints]) -> Ints:
        """The choices of `key`, so that a unique key of nothing but parents holds."""
        rows = parents[key]
        for columns in map(set, self.model.keys.unique_in(table.name)):
            others = [x for x in parents if x != key and set(x.columns) <= columns]
            if others and columns == {*key.columns}.union(*(x.columns for x in others)):
                codes = choices.row_codes(np.column_stack([parents[x] for x in others]))
                rows = choices.without_repeats(rows, codes, self.rng)
        return rows

    def _choose(
        self, table: DrawnTable, main: Ints, lengths: Ints, people: Ints
    ) -> tuple[dict[ForeignKey, Ints], Floats]:
        """Each row's parents, and its cells, of which only the markers are filled."""
        assert table.main is not None
        above, inputs = self.rows[table.main.key.parent], main_inputs(table, self.rows)
        parents = {table.main.key: main.repeat(lengths)}
        cells = np.full((lengths.sum(), len(table.schema.widths)), np.nan)
        groups, drawn = np.arange(len(lengths)).repeat(lengths), np.empty((len(cells), 0))
        if not len(cells):
            return {reference.key: groups for reference in table.early}, cells
        if table.choosing is not None:
            heads = np.full((len(main), len(table.choosing.widths)), np.nan)
            heads[:, : len(inputs)] = taken(
                np.hstack([above.inherited, above.cells])[:, inputs], main
            )
            drawn = table.choosing.draw(heads, lengths, {}, self.rng)[:, len(inputs) :]
            cells[:, table.markers], drawn = np.hsplit(drawn, [len(table.markers)])
        for choice in table.choices:
            key, marker = choice.key, table.cell("choice", choice.key)
            wanted, drawn = np.hsplit(drawn, [len(choice.wanted)])
            if isinstance(self.model.by_name[key.parent], KeptTable):
                parents[key] = self._among_kept(choice, cells[:, marker])
                parents[key] = rows = self._apart(table, key, parents)
                levels = np.full(len(self.rows[key.parent].cells), float(len(choice.options)))
                levels[choice.options] = np.arange(len(choice.options))
                cells[:, marker] = taken(levels, rows)
                continue
            at, rows = _has_parent(table, key, cells), np.full(len(cells), EMPTY)
            if choice.scope:
                rows[at] = self._within_scope(choice, lineage_of(parents, self.rows))[at]
            else:
                classes = np.nan_to_num(wanted[at], nan=-1).astype(np.int64)
                rows[at] = self._by_popularity(choice, classes, groups[at], people[at])
            parents[key] = rows
            parents[key] = rows if choice.scope else self._apart(table, key, parents)
        return parents, cells

    def _children(self, table: DrawnTable) -> TableRows:
        assert table.main is not None
        above, lengths = self.rows[table.main.key.parent], self._popularity(table.main)
        share = table.main.unparented
        unparented = round(lengths.sum() * share / (1 - share))
        main = np.append(np.arange(len(lengths)), np.full(unparented, EMPTY))
        lengths = np.append(lengths, np.ones(unparented, np.int64))
        inputs, sequences = main_inputs(table, self.rows), table.rows
        if sequences is not None:
            limits = table.limits_after(sequences.widths[: len(table.inputs)])
            heads = np.full((len(main), len(sequences.widths)), np.nan)
            heads[:, : len(inputs)] = taken(
                np.hstack([above.inherited, above.cells])[:, inputs], main
            )
            lengths = sequences.feasible(heads, lengths, limits)
        others = above.people.max(initial=0) + 1 + np.arange(unparented)
        people = np.append(above.people, others).repeat(lengths)
        parents, cells = self._choose(table, main, lengths, people)
        rows = rows_of(table, cells, parents, people, self.rows)
        if sequences is None or not len(cells):
            return rows
        known = np.hstack([rows.inherited[:, list(table.inputs)], cells])
        drawn = sequences.draw(heads, lengths, limits, self.rng, known=known)
        return dataclasses.replace(rows, cells=drawn[:, len(table.inputs) :])

    def _root(self, table: DrawnTable, cells: Floats) -> TableRows:
        parents = {
            choice.key: self._among_kept(choice, cells[:, table.cell("choice", choice.key)])
            for choice in table.choices
        }
        return rows_of(table, cells, parents, np.arange(len(cells)), self.rows)

    def _unique_values(
        self, table: DrawnTable, columns: tuple[str, ...], rows: TableRows, shown: Floats
    ) -> tuple[Floats, bool] | None:
        """Numbers that stand for a unique key, unless it is fresh, and whether they can recur."""
        keys = [key for key in rows.parents if set(key.columns) <= set(columns)]
        rest = set(columns).difference(*(key.columns for key in keys))
        if len(cells := table.schema.cells_named(rest)) < len(rest):
            return None
        parents = (np.where(rows.parents[key] < 0, np.nan, rows.parents[key]) for key in keys)
        written = (table.schema.columns[j].nearest(shown[:, j]) for j in cells)
        recurs = all(isinstance(self.model.by_name[key.parent], KeptTable) for key in keys)
        return np.column_stack([*parents, *written]), recurs

    def _fit(self, table: DrawnTable, rows: TableRows, shown: Floats) -> Bools:
        """Which rows have the parents that they need, keep the links to them, and are unique."""
        fit = np.ones(len(shown), bool)
        if table.crossing.listed and len(shown):
            wide = np.hstack([rows.inherited[:, list(table.inputs)], rows.cells])
            fit &= ~table.crossing.broken(wide).any(axis=0)
        for reference in table.choices:
            chosen = rows.parents[reference.key]
            fit &= (chosen >= 0) | (reference.unparented > 0)
            for other in reference.differs:
                fit &= (chosen != rows.parents[other]) | (chosen < 0)
        for columns in self.model.keys.unique_in(table.name):
            if found := self._unique_values(table, columns, rows, shown):
                values, at = found[0], np.flatnonzero(fit & ~np.isnan(found[0]).any(axis=1))
                earlier = self.seen.get((table.name, columns), values[:0])
                codes = choices.row_codes(np.vstack([earlier, values[at]]))
                fit[at] = choices.ranks_within(codes)[len(earlier) :] == 0
        return fit

    def _with_no_rare(self, table: DrawnTable, cells: Floats) -> Floats:
        shown, root = cells.copy(), self.roots.get(table.name)
        replace_rare(table.model, shown, self.rng, root.asked if root else None)
        return shown

    def _add(self, table: DrawnTable, scale: float) -> None:
        n = max(round(table.n_rows * scale), 1)
        cells = np.empty((0, len(table.schema.widths)))
        for _ in range(1 if table.main else _ROOT_ROUNDS):
            if table.main:
                rows = self._children(table)
            else:
                more = self.roots[table.name].draw(n - len(cells), self.rng)[0]
                rows = self._root(table, np.vstack([cells, more]))
            fit = self._fit(table, rows, shown := self._with_no_rare(table, rows.cells))
            if len(cells := rows.cells[fit]) == n:
                break
        rows, shown = rows.only(fit, table.name), shown[fit]
        self.rows[table.name], self.shown[table.name] = rows, shown
        for columns in self.model.keys.unique_in(table.name):
            if (found := self._unique_values(table, columns, rows, shown)) and found[1]:
                earlier = self.seen.get((table.name, columns), found[0][:0])
                self.seen[table.name, columns] = np.vstack([earlier, found[0]])

    def _superiors(self, table: DrawnTable, reference: Reference) -> Ints:
        """Within one table, and with no cycle."""
        rows, wanted = self.rows[table.name], list(reference.wanted)
        depths = np.nan_to_num(rows.cells[:, table.cell("depth", reference.key)], nan=1)
        if reference.scope is None:
            depths[depths.argmin()] = 0
            classes = choices.classes_of(rows.cells[:, wanted], rows.own_widths[wanted])
            popularity = self._popularity(reference)
            found = choices.forest(depths, popularity, classes, reference.unique, self.rng)
        else:
            order = np.argsort(scopes := rows.lineage[reference.scope], kind="stable")
            earlier, found = choices.ranks_within(scopes[order]), np.empty_like(order)
            back = 1 if reference.unique else 1 + self.rng.integers(np.maximum(earlier, 1))
            found[order] = np.where(earlier > 0, order[np.arange(len(order)) - back], EMPTY)
            # A scope's first row has no superior, so more of the others need one.
            share = (depths > 0).sum() / max((found >= 0).sum(), 1)
            found[self.rng.random(len(found)) > share] = EMPTY
        # Where the key is never empty, a root refers to itself.
        return found if reference.unparented else np.where(found < 0, np.arange(len(found)), found)

    def _late(self, table: DrawnTable, reference: Reference) -> Ints:
        rows, key = self.rows[table.name], reference.key
        at, found = _has_parent(table, key, rows.cells), np.full(len(rows.cells), EMPTY)
        if not len(found) or not len(self.rows[key.parent].cells):
            return found
        if key.parent == table.name:
            return self._superiors(table, reference)
        if reference.scope:
            found[at] = self._within_scope(reference, rows.lineage)[at]
        else:
            each = np.arange(at.sum())
            found[at] = self._by_popularity(reference, np.empty((len(each), 0), int), each, each)
        return np.where(reference.unique & (choices.ranks_within(found) > 0), EMPTY, found)

    def _add_up(self) -> None:
        """Children first, since a total may be a part of another."""
        for aggregate in reversed(self.model.aggregates):
            key, j, parent = aggregate.key, aggregate.cell, self.model.by_name[aggregate.key.parent]
            assert isinstance(parent, DrawnTable)
            cells, links = self.shown[key.parent], parent.model.links
            values = aggregate(
                cells[:, j], self.shown[key.table], self.rows[key.table].parents[key]
            )
            cells[:, j], changed = rounded(values, parent.limits[j]), {j}
            for cell in links.order:
                if any(x.derived == cell != j and changed & {*x.cells} for x in links.rules):
                    changed.add(cell)
            if following := sorted(changed - {j}):
                (unknown := cells.copy())[:, following] = np.nan
                again = links.deduce(unknown, parent.limits)[:, following]
                cells[:, following] = np.where(np.isnan(again), cells[:, following], again)

    def drawn(self, scale: float) -> "Batch":
        for table in self.model.tables:
            if isinstance(table, KeptTable):
                self.rows[table.name] = kept_rows(table)
            else:
                self._add(table, scale)
        for table in self.model.drawn:
            for reference in table.late:
                self.rows[table.name].parents[reference.key] = self._late(table, reference)
        self._add_up()
        return self


def _has_parent(table: DrawnTable, key: ForeignKey, cells: Floats) -> Bools:
    """By the drawn marker, if the key is ever empty."""
    if (j := table.cell("choice", key)) is None:
        return np.ones(len(cells), bool)
    levels = table.schema.columns[j].levels
    return np.isin(cells[:, j], [code for code, level in enumerate(levels) if level is True])
