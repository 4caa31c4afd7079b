"""Gives each agent its rows: dealt from one source that rank 0 reads, or from its own shard."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mpiqdcsg.data import extras, limits, shards, splits
from mpiqdcsg.data.alignment import Outline, align, check_majority, outline, remarks
from mpiqdcsg.data.cleaning import cleaned
from mpiqdcsg.data.matrix import Matrix, edges, stack, taken
from mpiqdcsg.data.schema import Schema
from mpiqdcsg.data.table import OFFSET, Reading, Table
from mpiqdcsg.errors import InputError, blame
from mpiqdcsg.interfaces import Array, Partition

FEW_NUMBERS = 2_000_000
"""Up to this many rows × coefficients, rank 0 keeps a copy for the reference optimum."""


@dataclass
class Portion:
    """The rows of some agents, one agent's after another's."""

    features: Matrix
    targets: Array
    counts: Array
    extras: dict[str, Array] = field(default_factory=dict)
    """Each row's weight and offset, if they were given."""

    @property
    def starts(self) -> Array:
        return edges(self.counts)

    def of(self, parts: Sequence[Array]) -> Portion:
        """A copy for agents that hold these rows."""
        rows = np.concatenate(parts)
        extras = {role: values[rows] for role, values in self.extras.items()}
        return Portion(
            taken(self.features, rows), self.targets[rows], np.array([*map(len, parts)]), extras
        )


@dataclass
class Dealt:
    """What a rank holds once the data is dealt."""

    schema: Schema
    training: Portion
    held_out: Portion | None
    central: Portion | None
    """On rank 0, every agent's training rows, if they are few and it read them all anyway."""
    notes: list[str]


@dataclass
class Dealer:
    partition: Partition
    names: Sequence[str]
    reading: Reading
    split: str
    seed: int
    spared: int | None = None
    """Unless None, columns of categories get reference levels, after this many."""
    arrays: Mapping[str, Any] = field(default_factory=dict)
    """Weights and offsets that were given as arrays, for the training rows."""
    everyone: Sequence[str] = ()
    """The agents' names before some were lost. The others keep the rows that they had."""

    def __post_init__(self) -> None:
        self.everyone = self.everyone or self.names
        self.numbers = np.flatnonzero(np.isin(self.everyone, self.names))

    def deal(self, data: Any, loss: str | None, test: Any, holdout: float | None) -> Dealt:
        """Collective."""
        partition = self.partition

        def agree(outlines: list[Outline]) -> tuple[Schema, int, list[str]]:
            rows = sum(one.rows for one in outlines)
            source = os.fspath(data) if shards.is_pattern(data) else outlines[0].source
            if not self.reading.legacy:
                check_majority(source, outlines)
            schema = self._checked(align(source, outlines, loss), rows)
            return schema, rows, remarks(outlines, "rows")

        tables, (schema, rows, notes) = self._read(data, self.reading, loss, agree)
        if self.spared is not None:
            schema = schema.with_references(self.spared)
        training, central = self._place(
            data, tables, schema, rows * schema.dim <= FEW_NUMBERS, True
        )
        dealt = Dealt(schema, training, None, central, notes)
        if holdout:
            counts = np.array(partition.allgather(training.counts.tolist()))
            quotas = partition.comm.run_collective(lambda: splits.held_out_counts(holdout, counts))
            dealt.training, dealt.held_out = self._hold_out(training, partition.agents, quotas)
            dealt.central = central and self._hold_out(central, np.arange(len(quotas)), quotas)[0]
        elif test is not None:
            tables, notes = self._read(
                test,
                schema.reading(self.reading),
                "squared",
                lambda outlines: (
                    remarks(outlines, "test rows") + schema.unseen(one.columns for one in outlines)
                ),
            )
            dealt.held_out, _ = self._place(test, tables, schema, False, False)
            dealt.notes += notes
        return dealt

    def _checked(self, schema: Schema, rows: int) -> Schema:
        limits.check_model(
            schema.source, schema.dim, -(-self.partition.total // self.partition.comm.size)
        )
        if rows < self.partition.total:
            raise InputError(
                f"{schema.source} has {rows} usable rows, fewer than the {self.partition.total} "
                "agents. Use more data, or fewer --agents."
            )
        return schema

    def _read[T](
        self, data: Any, reading: Reading, loss: str | None, judge: Callable[[list[Outline]], T]
    ) -> tuple[list[Table], T]:
        """The tables that this rank reads, and what rank 0 makes of everyone's outlines."""
        partition, tables = self.partition, list[Table]()

        def outlines(sources: Sequence[tuple[Any, str]]) -> list[Outline]:
            given = {} if reading.known else self.arrays
            for source, name in sources:
                table = extras.read_with(source, reading, given)
                tables.append(cleaned(replace(table, source=name or table.source), reading))
            return [outline(table, loss) for table in tables]

        def own_rows() -> list[Outline]:
            made = (
                _called(data, n, self.everyone) for n in self.numbers[partition.agents].tolist()
            )
            return outlines(list(made))

        def combined(held: list[list[Outline]]) -> T:
            return judge(partition.in_agent_order(held))

        if self.arrays and not reading.known and _is_private(data):
            raise InputError(
                "one array of weights or offsets cannot be used where each agent has its own data. "
                "Name a column, or let the data function return (X, y, weights, offsets)."
            )
        if callable(data):
            return tables, partition.comm.run_and_combine(own_rows, combined)
        if not shards.is_pattern(data):
            return tables, partition.comm.run_on_root(lambda: judge(outlines([(data, "")])))
        pattern = os.fspath(data)
        owned = partition.comm.run_and_combine(
            lambda: shards.shard_names(pattern),
            lambda seen: shards.assign(pattern, set().union(*seen), self.everyone, self.numbers),
        )
        paths = [(shards.shard_path(pattern, owned[agent]), "") for agent in partition.agents]
        return tables, partition.comm.run_and_combine(lambda: outlines(paths), combined)

    def _place(
        self, data: Any, tables: list[Table], schema: Schema, keep: bool, training: bool
    ) -> tuple[Portion, Portion | None]:
        """This rank's rows, and on rank 0 a copy of all if it is to `keep` one."""
        partition = self.partition

        def own() -> Portion:
            return _encode(tables, schema, [schema.targets(table) for table in tables])

        if _is_private(data):
            return partition.comm.run_or_raise_all(own), None

        def divide() -> tuple[Portion, list[Array]]:
            agents = len(self.everyone) if training else partition.total
            targets, classes = schema.targets(tables[0]), schema.classes is not None
            shares = splits.divide(self.split, targets, classes, agents, self.seed)
            whole = _encode(tables, schema, [targets], shares)
            parts = np.split(np.arange(len(whole.targets)), whole.starts[1:-1])
            return whole, [parts[number] for number in self.numbers] if training else parts

        def portion(agents: Array) -> Portion:
            everyone = len(agents) == len(whole.counts)
            return whole if everyone else whole.of([parts[agent] for agent in agents])

        nothing: Any = (None, [])
        whole, parts = partition.comm.run_or_raise_all(
            divide if partition.comm.rank == 0 else lambda: nothing
        )
        return partition.scatter(portion), whole.of(parts) if keep and parts else None

    def _hold_out(self, portion: Portion, agents: Array, quotas: Array) -> tuple[Portion, Portion]:
        """The rows that each agent keeps, and those that it holds out."""
        kept, held = [], []
        for agent, first, count in zip(agents, portion.starts, portion.counts, strict=False):
            chosen = splits.hold_out(count, quotas[agent], self.numbers[agent], self.seed)
            kept.append(first + np.flatnonzero(~chosen))
            held.append(first + np.flatnonzero(chosen))
        return portion.of(kept), portion.of(held)


def _encode(
    tables: list[Table], schema: Schema, targets: list[Array], shares: Sequence[Array] = ()
) -> Portion:
    """Each agent's table as numbers, or else each agent's share of the rows of one table.

    The list of tables is emptied, to free their memory.
    """
    order = np.concatenate(shares) if shares else None
    features = [schema.features(table, order) for table in tables]
    found = {role: [extras.values_of(table, role) for table in tables] for role in tables[0].extras}
    if schema.offset and any(part is None for part in found.get(OFFSET, [None])):
        raise InputError(f"{tables[0].source} has no offsets, which {schema.source} has.")
    rows = slice(None) if order is None else order
    columns = {
        role: np.concatenate(
            [np.ones(len(y)) if v is None else v for y, v in zip(targets, values, strict=True)]
        )[rows]
        for role, values in found.items()
    }
    tables.clear()
    counts = np.array([*map(len, shares or targets)])
    return Portion(stack(features), np.concatenate(targets)[rows], counts, columns)


def _is_private(data: Any) -> bool:
    """Whether each agent has its own rows from the start."""
    return callable(data) or shards.is_pattern(data)


def _called(data: Callable[[int, int], Any], agent: int, names: Sequence[str]) -> tuple[Any, str]:
    who = f"the data of agent {names[agent]}"
    try:
        return copy.deepcopy(data(agent, len(names))), who  # the rows are rescaled in place
    except Exception as cause:
        raise blame(who, cause) from cause
