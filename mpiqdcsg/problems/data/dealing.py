"""Gives each agent its rows: dealt from one source that rank 0 reads, or read from its own shard."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpiqdcsg.errors import InputError
from mpiqdcsg.interfaces import Array, Block
from mpiqdcsg.problems.data import limits, shards, splits
from mpiqdcsg.problems.data.alignment import Outline, align, outline, remarks
from mpiqdcsg.problems.data.cleaning import cleaned
from mpiqdcsg.problems.data.matrix import Matrix, edges, stack
from mpiqdcsg.problems.data.readers import read
from mpiqdcsg.problems.data.schema import Schema
from mpiqdcsg.problems.data.table import Reading, Table


@dataclass
class Portion:
    """The rows of some agents, one agent's after another's."""

    features: Matrix
    targets: Array
    counts: Array

    @property
    def starts(self) -> Array:
        return edges(self.counts)

    def of(self, parts: Sequence[Array]) -> "Portion":
        """A copy for agents that hold these rows."""
        rows = np.concatenate(parts)
        return Portion(self.features[rows], self.targets[rows], np.array([*map(len, parts)]))


@dataclass
class Dealer:
    """Collective. The first source that it is given fixes the schema for the next."""

    block: Block
    names: Sequence[str]
    reading: Reading
    loss: str | None
    split: str
    seed: int

    def training(self, data: Any) -> tuple[Portion, Schema, list[str]]:
        """This rank's rows, the schema, and notes for the user."""
        block = self.block
        if shards.is_pattern(data) and self.split != "iid":
            raise InputError(f"--split {self.split} cannot move rows between shards. Leave it out.")
        tables, outlines = self._read(data, self.reading, self.loss)
        source = os.fspath(data) if shards.is_pattern(data) else outlines[0].source
        schema = align(source, outlines, self.loss)
        dim = schema.outputs * (schema.width + 1)
        limits.check_model(source, dim, -(-block.total // block.size))
        if (rows := sum(one.rows for one in outlines)) < block.total:
            raise InputError(
                f"{source} has {rows} usable rows, fewer than the {block.total} agents. "
                "Use more data, or fewer --agents."
            )
        return self._place(data, tables, schema), schema, remarks(outlines)

    def test(self, data: Any, schema: Schema) -> tuple[Portion, list[str]]:
        tables, outlines = self._read(data, schema.reading(self.reading), "squared")
        return self._place(data, tables, schema), remarks(outlines, "test rows")

    def hold_out(self, portion: Portion, fraction: float) -> tuple[Portion, Portion]:
        """The rows that each agent keeps, and those that it holds out."""
        counts = np.array(self.block.collect(portion.counts.tolist()))
        quotas = splits.held_out_counts(fraction, counts)
        kept, held = [], []
        for agent, first in zip(self.block.agents, portion.starts, strict=False):
            chosen = splits.hold_out(counts[agent], quotas[agent], agent, self.seed)
            kept.append(first + np.flatnonzero(~chosen))
            held.append(first + np.flatnonzero(chosen))
        return portion.of(kept), portion.of(held)

    def _read(
        self, data: Any, reading: Reading, loss: str | None
    ) -> tuple[list[Table], list[Outline]]:
        """The tables that this rank reads, and the outlines of everyone's."""
        block, tables = self.block, list[Table]()

        def outlines(sources: Sequence[Any]) -> list[Outline]:
            tables.extend(cleaned(read(source, reading), reading) for source in sources)
            return [outline(table, loss) for table in tables]

        if not shards.is_pattern(data):
            return tables, block.share(lambda: outlines([data]))
        pattern = os.fspath(data)
        seen = block.everyone(block.attempt(lambda: shards.shard_names(pattern)))
        owned = shards.assign(pattern, [name for names in seen for name in names], self.names)
        paths = [shards.shard_path(pattern, owned[agent]) for agent in block.agents]
        return tables, block.collect(block.attempt(lambda: outlines(paths)))

    def _place(self, data: Any, tables: list[Table], schema: Schema) -> Portion:
        block = self.block
        if shards.is_pattern(data):
            return block.attempt(lambda: _encode(tables, schema))

        def divide() -> tuple[Portion, list[Array]]:
            table = tables.pop()
            whole = Portion(schema.features(table), schema.targets(table), np.array([len(table)]))
            classes = schema.classes is not None
            return whole, splits.divide(self.split, whole.targets, classes, block.total, self.seed)

        whole, parts = block.attempt(divide if block.rank == 0 else lambda: (None, []))  # type: ignore
        return block.deal(lambda agents: whole.of([parts[agent] for agent in agents]))


def _encode(tables: list[Table], schema: Schema) -> Portion:
    return Portion(
        stack([schema.features(table) for table in tables]),
        np.concatenate([schema.targets(table) for table in tables]),
        np.array([len(table) for table in tables]),
    )
