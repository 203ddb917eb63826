"""Recommendations on real logs: python -m benchmarks.sequences.sessions DATA TABLE

The tables are quality, customers, speed, tuning, order and daily. Settings were chosen with
`--validation`, which holds out the training data's own last part, and splits at earlier dates.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

import sparkw2v
from benchmarks.corpora import sessions as generated_sessions
from benchmarks.data import describe_machine, print_header, print_row
from benchmarks.fitting import fit
from sparkw2v.base.naming import camel_case
from sparkw2v.corpus.readers.files import read_locally
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.readers.sessions import Events
from sparkw2v.local.comparison import baselines_of, customer_cases
from sparkw2v.local.data import baseline_batches
from sparkw2v.word2vec.evaluation import cases, ranking
from sparkw2v.word2vec.evaluation.comparison import RECENT, Protocol
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.recommender import NO_OVERRIDES

TOP, DAYS = 10, 30
UPDATE = {"maxIter": 4, "recount": True}
CHANGES: list[dict[str, Any]] = [
    {},
    {"maxIter": 5},
    {"vectorSize": 32},
    {"negative": 5},
    {"transitions": 0},
    {"transitions": 50},
    {"hs": True},
]
DATES = ["2011-11-10", "2011-10-10", "2011-09-10"]
VALIDATION_DATES = ["2011-08-10", "2011-06-10", "2011-04-10"]
HORIZON = pd.Timedelta(days=30)
FOR_CUSTOMERS: dict[str, dict[str, Any]] = {
    "recommend": {},
    "16 partitions": {"num_partitions": 16},
    "No transitions": {"transitions": 0},
    "No vectors": {"max_iter": 0, "vector_size": 1},
    "No half-life": {"half_life": None},
}
BOT_SHARE, BOT_SESSION, BOT_TARGETS = 0.05, 10, 20
SETS = {
    "Diginetica": "diginetica/train.tsv.gz",
    "Online Retail": "online_retail/deezer_sequences.tsv.gz",
    "Beauty": "amazon_beauty/sequences.tsv.gz",
}


def rows_of(path: Path, **options: Any) -> pa.Array:
    return pa.concat_arrays(list(read_locally(Inputs([str(path)], **options))))


def split(folder: Path, name: str, validation: bool) -> tuple[pa.Array, pa.Array]:
    """A set with no test file trains on all but each sequence's last item."""
    rows = rows_of(folder / SETS[name], column="items")
    if name == "Diginetica":
        test = rows_of(folder / "diginetica/test.tsv.gz", column="items")
        return (rows[: -len(test)], rows[-len(test) :]) if validation else (rows, test)
    held = [row[:-1] if validation else row for row in rows.to_pylist()]
    return pa.array([row[:-1] for row in held]), pa.array(held)


def hit_rates(model: Embedding, test: pa.Array, *others: Embedding) -> list[str]:
    """Of each session's last item, for a model and then for the others."""
    named = {str(at): ranking.by_model(each) for at, each in enumerate((model, *others))}
    found = ranking.rankings(named, [cases.last_items(test)], TOP)
    return [f"{100 * each.hit_rate:.1f}" for each in found.values()]


def as_events(rows: pa.Array) -> pd.DataFrame:
    """Gives each session a user of its own."""
    users = pc.list_parent_indices(rows).to_numpy()
    columns = {"user": users, "session": users, "item": rows.flatten().to_numpy(False)}
    return pd.DataFrame(columns).assign(order=np.arange(len(users)))


def with_bot(events: pd.DataFrame) -> pd.DataFrame:
    """Adds one user's short sessions. Half crawl the catalogue at random, and half push a few items
    after those that others take."""
    random, items = np.random.default_rng(0), events["item"].unique()
    count = int(len(events) * BOT_SHARE / (1 - BOT_SHARE))
    places, taken = np.arange(count), random.choice(items, count)
    pushed = np.where(
        places % 2,
        random.choice(random.choice(items, BOT_TARGETS), count),
        random.choice(events["item"].to_numpy(), count),
    )
    bot = {"user": -1, "session": places // BOT_SESSION, "order": places}
    bot["item"] = np.where(places < count // 2, taken, pushed)
    return pd.concat([events, pd.DataFrame(bot)], ignore_index=True)


def quality(folder: Path, validation: bool, params: dict[str, Any]) -> None:
    """Hit rate and MRR under each set's own protocol."""
    others = "No transitions", "16 partitions", "With a bot", "A tree alone"
    print_header("Set", "Cases", "recommend", "Logs of counts", "Best-sellers", *others)
    roles: dict[str, Any] = {f"{role}_col": role for role in ("user", "session", "item", "order")}
    for name in SETS:
        train, test = split(folder, name, validation)
        protocol, top = ("prefixes", 20) if name == "Diginetica" else ("last", TOP)
        asked = (cases.prefixes if protocol == "prefixes" else cases.last_items)(test)
        model = sparkw2v.train(train, **params)
        table = sparkw2v.evaluate_recommendations(model, train, test, top, protocol=protocol)
        models = (
            sparkw2v.train(train, transitions=0, **params),
            sparkw2v.train(train, num_partitions=16, **params),
            sparkw2v.train(with_bot(as_events(train)), **roles, **params),
            sparkw2v.train(train, min_count=1, max_iter=10, step_size=0.05),
        )
        rankers = {str(at): ranking.by_model(each._embedding) for at, each in enumerate(models)}
        found = [*table.itertuples(), *ranking.rankings(rankers, [asked], top).values()]
        figures = (f"{100 * each.hit_rate:.2f}, {100 * each.mrr:.2f}" for each in found)
        print_row(f"{name}, at {top}", f"{len(asked):,}", *figures)


def retail_events(folder: Path) -> pd.DataFrame:
    events = pd.read_csv(folder / "online_retail/events.csv.gz", dtype=str)
    return events.assign(time=pd.to_datetime(events["time"])).dropna(subset="user")


def customers(folder: Path, validation: bool, params: dict[str, Any]) -> None:
    """Precision for Online Retail's returning customers, over the thirty days after a date. Each
    model's is the mean of three seeds."""
    events, protocol = retail_events(folder), Protocol.of("date", True, NO_OVERRIDES)
    options: dict[str, Any] = {f"{role}_col": role for role in ("user", "item", "time")}
    options |= {"order_col": "line", "half_life": RECENT}
    print_header("Date", "Customers", "Logs of counts", "Recent best-sellers", *FOR_CUSTOMERS)
    for date in map(pd.Timestamp, VALIDATION_DATES if validation else DATES):
        earlier = events[events["time"] < date]
        later = events[(events["time"] >= date) & (events["time"] < date + HORIZON)]
        reading = {camel_case(name): value for name, value in options.items()}
        old, new = (list(baseline_batches(each, reading)) for each in (earlier, later))
        models = [[each] for each in baselines_of(old, fades=True).values()]
        for change in FOR_CUSTOMERS.values():
            fits = (sparkw2v.train(earlier, seed=n, **params | options | change) for n in (1, 2, 3))
            models.append([each._embedding for each in fits])
        asked = customer_cases(old, new, protocol)
        precisions = (_mean_precision(each, asked, protocol) for each in models)
        print_row(date.date(), f"{len(asked):,}", *(f"{100 * each:.2f}" for each in precisions))


def _mean_precision(models: list[Embedding], asked: cases.Cases, protocol: Protocol) -> float:
    rankers = {
        str(at): ranking.by_model(each, protocol.overrides) for at, each in enumerate(models)
    }
    return fmean(each.precision for each in ranking.rankings(rankers, [asked], TOP).values())


def speed(folder: Path, validation: bool, params: dict[str, Any]) -> None:
    """The million items are generated, and trained for one epoch."""
    train, test = split(folder, "Diginetica", validation)
    generated = generated_sessions(1_250_000, 1_500_000).lists()
    print_header("Log", "Items", "Seconds to a saved model", "ms for one: median", "Mapped")
    sets = ("Diginetica", train, test, None), ("Generated", generated, generated, 1)
    for name, rows, asked, epochs in sets:
        with tempfile.TemporaryDirectory() as scratch:
            started = time.perf_counter()
            (vectors := sparkw2v.train(rows, max_iter=epochs, **params)).save(
                Path(scratch, "model")
            )
            seconds = time.perf_counter() - started
            vectors.export(file := Path(scratch, "mapped"), "mapped")
            models = vectors, sparkw2v.Vectors.load(file, "mapped")
            times = (f"{_milliseconds(model, asked[:300].to_pylist()):.2f}" for model in models)
            print_row(name, f"{len(vectors):,}", f"{seconds:.1f}", *times)


def _milliseconds(vectors: sparkw2v.Vectors, histories: list[list[Any]]) -> float:
    def timed(history: list[Any]) -> float:
        started = time.perf_counter()
        vectors.recommend(history)
        return 1000 * (time.perf_counter() - started)

    return median(map(timed, histories))


def tuning(folder: Path, validation: bool, params: dict[str, Any]) -> None:
    print_header("One change to the preset", *SETS)
    splits = [split(folder, name, validation) for name in SETS]
    for change in CHANGES:
        rates = (hit_rates(fit([train], **params | change), test)[0] for train, test in splits)
        print_row(change or "None", *rates)


def order(folder: Path, _: bool, params: dict[str, Any]) -> None:
    """Online Retail's invoices, of which the last tenth are the test, in their true order."""
    as_text = csv.ConvertOptions(column_types=dict.fromkeys(("invoice", "item"), pa.string()))
    events = csv.read_csv(folder / "online_retail/events.csv.gz", convert_options=as_text)
    events = events.filter(events["user"].is_valid())
    is_late = pc.greater_equal(events["time"], events["time"][len(events) * 9 // 10])

    def invoices(table: pa.Table) -> pa.Array:
        lists = table.group_by("invoice", use_threads=False).aggregate([("item", "list")])
        return lists["item_list"].combine_chunks()

    early, test = events.filter(pc.invert(is_late)), invoices(events.filter(is_late))
    by_item = early.sort_by([("invoice", "ascending"), ("item", "ascending")])
    orders = {"The true order": invoices(early), "Sorted by item": invoices(by_item)}
    with tempfile.TemporaryDirectory() as scratch:
        parquet.write_table(by_item, file := Path(scratch, "events.parquet"))
        for name, line in (("With `--order-col line`", "line"), ("With no order", None)):
            orders[name] = rows_of(file, events=Events("user", "item", "time", order=line))
    print_header("Trained on", f"Hit rate on {len(test):,} invoices")
    for name, rows in orders.items():
        print_row(name, *hit_rates(fit([rows], **params), test))


def daily(folder: Path, validation: bool, params: dict[str, Any]) -> None:
    """Half of Diginetica, and then its other half in thirty parts."""
    train, test = split(folder, "Diginetica", validation)
    edges = np.linspace(len(train) // 2, len(train), DAYS + 1).astype(int).tolist()
    first = fit([train[: edges[0]]], **params)
    print_header("Each day", "At first", "After one", f"After {DAYS}", "CPU seconds a day")
    for name, replays in (("All the data, briefly", True), ("That day's data alone", False)):
        models, started = [first] * 3, time.process_time()
        for day in range(DAYS):
            rows = train[0 if replays else edges[day] : edges[day + 1]]
            models[2] = fit([rows], models[2], **(params | UPDATE if replays else params))
            models[1] = models[1 if day else 2]
        seconds = (time.process_time() - started) / DAYS
        print_row(name, *(hit_rates(model, test)[0] for model in models), f"{seconds:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "table",
        choices=(
            tables := {f.__name__: f for f in (quality, customers, speed, tuning, order, daily)}
        ),
    )
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    print(describe_machine())
    tables[arguments.table](
        arguments.data / "sessions", arguments.validation, {"preset": "sessions"}
    )


if __name__ == "__main__":
    main()
