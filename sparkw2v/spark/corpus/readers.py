"""Reads the command line's input files with Spark."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, DataType, IntegerType, LongType, StringType, StructType

from sparkw2v.corpus.chunks import ROW_FIELDS
from sparkw2v.corpus.readers.batches import Path, by_name, names_of
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.readers.mistakes import refuse_printed_lists, starts_of
from sparkw2v.corpus.readers.sessions import among, warn_of_ties
from sparkw2v.corpus.readers.shapes import detect_text_layout
from sparkw2v.errors import InputError
from sparkw2v.spark.corpus.bad_files import FILE, OFFSET, checked_starts, refuse_archives
from sparkw2v.spark.corpus.converting import (
    convert_batches,
    first_events,
    schema_after,
    sessions_of,
    skipped_of,
)
from sparkw2v.spark.corpus.delimited import DelimitedFiles
from sparkw2v.spark.corpus.walks import random_walks
from sparkw2v.spark.platform.cluster import read_setting, task_slots
from sparkw2v.spark.platform.compat import input_bytes, is_connect
from sparkw2v.spark.platform.tasks import quote_column

_MISSING = re.compile(r"\[PATH_NOT_FOUND\] [^:]*: (.*?)\.(?: SQLSTATE|$)", re.MULTILINE)
_LISTERS = 64
_MANY_FILES, _TINY_BYTES = 64, 512 << 10
_OPENING_BYTES, _GATHERED_BYTES = 32 << 10, 64 << 20


def holds_tokens(kind: DataType) -> bool:
    return isinstance(kind, ArrayType) and isinstance(
        kind.elementType, StringType | IntegerType | LongType
    )


def read_with_spark(spark: SparkSession, inputs: Inputs) -> DataFrame:
    """Reads lines or token lists, beside their origin. Spark orders files by size and splits them
    by the number of cores; the origin restores an order that depends on neither. Sessions and
    walks come sorted, and need none."""
    lines = lines_of(spark, inputs.paths)
    files = sorted(lines.inputFiles())
    inputs = inputs.for_files(files)
    refuse_archives(files, inputs.kind)
    gathered = _partitions_for_tiny_files(lines, len(files))
    if inputs.kind == "text":
        starts = checked_starts(lines, sql.col("value"), inputs)
        inputs = inputs if inputs.format else detect_text_layout(inputs, starts)
    read = {"text": _of_text, "csv": _of_delimited}.get(inputs.kind, _of_table)
    inputs, rows = read(lines, inputs, len(files))
    if inputs.events:
        sessions = sessions_of(rows, inputs.events.gap, half_life=inputs.events.half_life)
        return sessions.select(
            sql.col("items").alias("tokens"), *among([*ROW_FIELDS], sessions.columns)
        )
    convert = partial(inputs.convert, kind=inputs.kind)
    if inputs.edges:
        return random_walks(rows, inputs.edges.walking, convert).toDF("tokens")
    rows = _in_order(rows, gathered) if gathered else rows
    needs_converting = inputs.integers or inputs.strip_punctuation or inputs.columns[1:]
    return convert_batches(rows, convert) if needs_converting else rows


def lines_of(spark: SparkSession, paths: Sequence[str]) -> DataFrame:
    """Lists the files, and returns their lines."""
    # By default, each of up to 10,000 files that a glob names gets a task just to list it.
    _set_unless_set(spark, "spark.sql.sources.parallelPartitionDiscovery.parallelism", _LISTERS)
    try:
        return spark.read.text(list(paths), recursiveFileLookup=True)
    except AnalysisException as error:
        if missing := _MISSING.search(str(error)):
            raise InputError(f"no such input: {missing[1]}") from None
        raise


def _partitions_for_tiny_files(lines: DataFrame, files: int) -> int | None:
    """Returns the number of partitions to gather many tiny files into, or None for other input.

    Each origin costs a dictionary of its own, and by default a task takes only 32 files.
    """
    spark = lines.sparkSession
    if files < _MANY_FILES or is_connect(spark):
        return None
    if (size := input_bytes(lines)) > files * _TINY_BYTES:
        return None
    _set_unless_set(spark, "spark.sql.files.openCostInBytes", _OPENING_BYTES)
    return max(task_slots(spark), size // _GATHERED_BYTES)


def _in_order(rows: DataFrame, partitions: int) -> DataFrame:
    """Sorts rows by their origin, and drops it."""
    numbered = rows.withColumn("number", sql.monotonically_increasing_id())
    ranges = numbered.repartitionByRange(partitions, "origin")
    return ranges.sortWithinPartitions("origin", "number").drop("origin", "number")


def _set_unless_set(spark: SparkSession, name: str, value: int) -> None:
    """Only the commands read files, so the session is their own."""
    if read_setting(spark, name) is None:
        with suppress(PySparkException):  # a serverless Spark refuses
            spark.conf.set(name, str(value))


def _of_text(lines: DataFrame, inputs: Inputs, files: int) -> tuple[Inputs, DataFrame]:
    return inputs, _rows(lines, {"tokens": sql.col("value")}, files)


def _of_delimited(lines: DataFrame, inputs: Inputs, files: int) -> tuple[Inputs, DataFrame]:
    """Returns the inputs with their columns named, and tidy events, or else edges or rows."""
    # Each pass must cut the files alike, however many executors there are by then.
    spark = lines.sparkSession
    _set_unless_set(spark, "spark.sql.files.minPartitionNum", task_slots(spark))
    table = DelimitedFiles(lines, inputs, files)
    inputs = table.inputs
    table.skipped.report()
    if inputs.events:
        _check_first_events(inputs, table.first)
        return inputs, table.rows(partial(inputs.convert, kind="csv"))
    if not (inputs.edges or inputs.strip_punctuation):
        refuse_printed_lists(starts_of(table.first.column(0).combine_chunks()))
    return inputs, table.rows()


def _of_table(lines: DataFrame, inputs: Inputs, files: int) -> tuple[Inputs, DataFrame]:
    """Does what `_of_delimited` does, for Parquet and JSON Lines."""
    reader = lines.sparkSession.read.options(recursiveFileLookup=True, mode="FAILFAST")
    table = reader.format(inputs.kind).load(list(inputs.paths))
    inputs = inputs.for_table(table.columns, inputs.kind)
    paths = list(_paths(table.schema))
    wanted = (by_name(paths)[name] for name in inputs.check_columns(names_of(paths)))
    columns = [sql.col(".".join(map(quote_column, path))) for path in wanted]
    if not inputs.roles:
        rows = _rows(table, dict(zip(inputs.column_roles, columns, strict=True)), files)
        if isinstance(rows.schema[0].dataType, StringType):
            checked_starts(table, columns[0], inputs)
        return inputs, rows
    table = table.select(*columns).toDF(*inputs.roles)
    convert = partial(inputs.convert, kind=inputs.kind)
    schema_after(table, convert)  # a wrong type is refused before any job
    skipped_of(table, inputs.roles, inputs.kind).report()
    if inputs.edges:
        return inputs, table
    _check_first_events(inputs, first_events(table))
    return inputs, convert_batches(table, convert)


def _paths(kind: DataType, above: Path = ()) -> Iterator[Path]:
    if isinstance(kind, ArrayType):
        yield from _paths(kind.elementType, above)
    for field in kind.fields if isinstance(kind, StructType) else ():
        yield (*above, field.name)
        yield from _paths(field.dataType, (*above, field.name))


def _check_first_events(inputs: Inputs, first: pa.Table) -> None:
    assert inputs.events
    inputs.events.check_times(first)
    if "order" not in inputs.roles:
        warn_of_ties(first)


def _rows(table: DataFrame, columns: dict[str, Column], files: int) -> DataFrame:
    tokens, *further = (column.alias(role) for role, column in columns.items())
    held = table.select(tokens).schema[0].dataType
    if not (holds_tokens(held) or isinstance(held, StringType)):
        raise InputError(
            f"the input column holds {held.simpleString()}; it must hold text, or lists of "
            "strings or integers"
        )
    if files == 1:  # already in order, and the origin costs two more copies of a huge line
        return table.select(tokens, *further)
    origin = sql.concat_ws(" ", FILE, sql.lpad(sql.col(OFFSET).cast("string"), 19, "0"))
    return table.select(tokens, origin.alias("origin"), *further)
