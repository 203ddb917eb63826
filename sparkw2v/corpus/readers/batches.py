"""Turns Arrow batches, from files or from memory, into rows of tokens, sessions or walks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkw2v.corpus.chunks import annotated, fields_of
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.readers.mistakes import Skipped
from sparkw2v.corpus.readers.sessions import sessions_of_batches
from sparkw2v.corpus.readers.walks import Graph
from sparkw2v.errors import InputError

Path = tuple[str, ...]

_MOST_WALK_SPLITS = 256

ConvertedSplits = Iterable[Iterator[pa.RecordBatch]]
"""Parts of the input, each as lazy batches that `Inputs.convert` has given."""


def paths_of(schema: pa.Schema) -> list[Path]:
    """Lists a table's columns, and then the fields inside them."""
    inner = (path for field in schema for path in _inner_paths((field.name,), field.type))
    return [*((name,) for name in schema.names), *inner]


def by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Names paths. A column whose own name has a dot beats a field that is spelt the same."""
    return {".".join(path): path for path in sorted(paths, key=len, reverse=True)}


def names_of(paths: Sequence[Path]) -> list[str]:
    """Lists the names that find these paths. A column that is there twice is listed twice."""
    named = by_name(paths)
    return [name for path in paths if named[name := ".".join(path)] == path]


def prune_field(field: pa.Field, inner: Sequence[Path]) -> pa.Field:
    """Returns a field with only the parts that these paths inside it lead to."""
    if () in inner:
        return field
    if _is_list(field.type):
        return field.with_type(pa.list_(prune_field(field.type.value_field, inner)))
    parts = ((part, [p[1:] for p in inner if p[0] == part.name]) for part in field.type)
    return field.with_type(pa.struct([prune_field(part, paths) for part, paths in parts if paths]))


def select_field(values: pa.Array, path: Path) -> pa.Array:
    """Returns a field of records. A list of records gives a list of their fields."""
    if not path:
        return values
    if not _is_list(values.type):
        return select_field(
            pc.struct_field(values, [values.type.get_field_index(path[0])]), path[1:]
        )
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    offsets = np.append(0, np.cumsum(lengths))
    return pa.LargeListArray.from_arrays(offsets, select_field(values.flatten(), path))


def _inner_paths(path: Path, kind: pa.DataType) -> Iterator[Path]:
    if _is_list(kind):
        yield from _inner_paths(path, kind.value_type)
    elif pa.types.is_struct(kind):
        for field in kind:
            yield (*path, field.name)
            yield from _inner_paths((*path, field.name), field.type)


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def splits_of_batches(
    inputs: Inputs, batches: Iterable[pa.RecordBatch]
) -> list[Iterator[pa.Array]]:
    """Returns the token lists of batches in memory, in parts that can be read at the same time.

    The batches hold `inputs.columns` by name. If there are no such columns, their first is read.
    """
    skipped = Skipped(inputs.roles)
    return token_splits(inputs, [_convert_batches(batches, inputs, skipped)], skipped)


def token_splits(
    inputs: Inputs, splits: ConvertedSplits, skipped: Skipped
) -> list[Iterator[pa.Array]]:
    """Returns batches of token lists: the rows of each split, or sessions, or walks.

    They are `annotated` with what else the rows have. Reading the splits fills in `skipped`.
    """
    if inputs.events:  # they must all be sorted together
        events = _tidy(splits, skipped, "users or items")
        half_life = inputs.events.half_life or inputs.default_half_life
        return [
            sessions_of_batches(
                events, inputs.events.gap, half_life if inputs.events.time else None
            )
        ]
    if inputs.edges:
        nothing = pa.table(dict.fromkeys(("src", "dst"), pa.array([], pa.string())))
        edges = list(_tidy(splits, skipped, "nodes"))
        graph = Graph.of(pa.Table.from_batches(edges) if edges else nothing, inputs.edges.walking)
        batches = range(len(graph.plan.batches))
        each = -(-len(batches) // _MOST_WALK_SPLITS)
        return [graph.walks(batches[first : first + each]) for first in batches[::each]]
    return [(annotated(batch.column(0), fields_of(batch)) for batch in split) for split in splits]


class WantedColumns:
    """The columns that the inputs want of a table, which may be fields of nested records."""

    def __init__(self, held: pa.Schema, kind: str, inputs: Inputs) -> None:
        paths, self._kind = paths_of(held), kind
        self._names = inputs.check_columns(names_of(paths)) or held.names[:1]
        self._paths = [by_name(paths)[name] for name in self._names]
        roles = dict(zip(self._paths, inputs.column_roles, strict=False))
        fields = []
        for column in dict.fromkeys(path[0] for path in self._paths):
            field = prune_field(held.field(column), [p[1:] for p in self._paths if p[0] == column])
            read_as = _as_spark_reads(field.type, kind)
            may_be_fractions = kind == "json" and roles.get((column,)) in ("time", "weight")
            is_widened = may_be_fractions and pa.types.is_integer(read_as)  # for later blocks
            fields.append((column, pa.float64() if is_widened else read_as))
        self.schema = pa.schema(fields)
        """What to read of the table, and as which types."""

    def of(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Returns the wanted columns of some rows, in the order of `Inputs.columns`."""
        columns = [select_field(batch.column(path[0]), path[1:]) for path in self._paths]
        plain = [column.cast(_as_spark_reads(column.type, self._kind)) for column in columns]
        return pa.record_batch(plain, self._names)


def _convert_batches(
    batches: Iterable[pa.RecordBatch], inputs: Inputs, skipped: Skipped
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        wanted = WantedColumns(batch.schema, "memory", inputs).of(batch)
        if not skipped.rows:
            inputs.check_first(wanted)
        yield inputs.convert(wanted, "memory")
        if inputs.roles:
            skipped.add(wanted, "memory")


def _tidy(splits: ConvertedSplits, skipped: Skipped, ids: str) -> Iterator[pa.RecordBatch]:
    """Yields the batches of events or edges that have rows, and then reports what was skipped."""
    schema = None
    for batch in filter(len, chain.from_iterable(splits)):
        if batch.schema != (schema := schema or batch.schema):
            raise InputError(f"{ids} are text in some files and integers in others")
        yield batch
    skipped.report()


def _as_spark_reads(held: pa.DataType, kind: str) -> pa.DataType:
    """Returns the type that Spark would give a column.

    Arrow takes JSON text that looks like a date for one, and keeps pandas' categories.
    """
    if pa.types.is_string_view(held):
        return pa.large_string()
    if pa.types.is_struct(held):
        return pa.struct([(field.name, _as_spark_reads(field.type, kind)) for field in held])
    if pa.types.is_large_list(held):
        return pa.large_list(_as_spark_reads(held.value_type, kind))
    if pa.types.is_list(held) or pa.types.is_fixed_size_list(held):
        return pa.list_(_as_spark_reads(held.value_type, kind))
    if pa.types.is_null(held) or (kind == "json" and pa.types.is_timestamp(held)):
        return pa.string()
    return _as_spark_reads(held.value_type, kind) if pa.types.is_dictionary(held) else held
