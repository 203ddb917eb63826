"""What features add to recommendations: python -m benchmarks.bags.features DATA warm|cold

Settings were chosen with `--validation`, which holds out the training data's own last part and
withholds other items.
"""

import argparse
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy.sparse import csr_array

from benchmarks.data import describe_machine, print_header, print_row
from benchmarks.fitting import fit
from benchmarks.sequences.sessions import TOP, hit_rates, split
from sparkw2v.local.comparison import baselines_of
from sparkw2v.word2vec.features import FeatureTable
from sparkw2v.word2vec.model import Embedding

TABLES = {"Beauty": "amazon_beauty/items.tsv.gz", "Online Retail": "online_retail/items.csv.gz"}
MOST_QUERIES = 20_000


def features_of(folder: Path, name: str) -> FeatureTable:
    """Beauty's brands and categories, or the words of Online Retail's descriptions."""
    layout = csv.ParseOptions(delimiter="\t" if name == "Beauty" else ",")
    as_text = csv.ConvertOptions(column_types={"item": pa.string()})
    table = csv.read_csv(folder / TABLES[name], parse_options=layout, convert_options=as_text)
    return FeatureTable.of(table.select([0, 1]))


def warm(folder: Path, validation: bool, params: dict[str, Any]) -> None:
    print_header("Set", "Counting", "Without features", "With them", "At 16 partitions")
    for name in TABLES:
        (train, test), table = split(folder, name, validation), features_of(folder, name)
        plain, counting = hit_rates(fit([train], **params), test, baselines_of([train])["counts"])
        fits = (fit([train], None, table, **params, numPartitions=count) for count in (1, 16))
        print_row(name, counting, plain, *(hit_rates(model, test)[0] for model in fits))


def by_means(plain: Embedding, featured: Embedding, weights: Any) -> Embedding:
    """Gives a model without features the cold items, as weighted means of its own."""
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    assert plain.negative_weights is not None
    inputs, outputs = (
        np.vstack([m[:], shares @ m[:]]) for m in (plain.vectors, plain.negative_weights)
    )
    return replace(
        plain, vocabulary=featured.vocabulary, vectors=inputs, negative_weights=outputs, score=None
    )


def baselines(plain: Embedding, featured: Embedding) -> list[Embedding]:
    """Three readings of "the mean of the items with the same features"."""
    bags = featured.features and featured.features.of_words
    assert bags
    has = csr_array((np.ones(len(bags.rows)), bags.rows, bags.bounds))
    known, cold = has[: len(plain.vocabulary)], has[len(plain.vocabulary) :]
    shared = (cold @ known.T).toarray()
    jaccard = shared / (cold.sum(axis=1)[:, None] + known.sum(axis=1) - shared)
    for_each_feature = (cold.multiply(1 / known.sum(axis=0)) @ known.T).toarray()
    most_alike = jaccard == jaccard.max(axis=1, keepdims=True)
    return [by_means(plain, featured, w) for w in (for_each_feature, most_alike, jaccard**4)]


def cold(folder: Path, validation: bool, params: dict[str, Any]) -> None:
    """A tenth of the items are in no training sequence. Each is asked what follows it there.
    Such an item has no transitions, so all the models go by their vectors alone."""
    params = params | {"transitions": 0}
    means = "Mean for each feature", "Mean of the most alike", "Mean by Jaccard^4"
    print_header("Set", "Queries", *means, "Features", "At 16 partitions")
    for name in TABLES:
        rows, table = split(folder, name, validation)[0].to_pylist(), features_of(folder, name)
        items = sorted({item for row in rows for item in row} & set(table.tokens.to_pylist()))
        random = np.random.default_rng(5 if validation else 0)
        withheld = set(random.choice(items, len(items) // 10, replace=False).tolist())
        train = pa.array([[item for item in row if item not in withheld] for row in rows])
        pairs = [
            [a, b] for row in rows for a, b in pairwise(row) if a in withheld and b not in withheld
        ]
        asked = pa.array(pairs[:: -(-len(pairs) // MOST_QUERIES)])
        one, many = (fit([train], None, table, **params, numPartitions=n) for n in (1, 16))
        models = *baselines(fit([train], **params), one), one, many
        print_row(name, f"{len(asked):,}", *(hit_rates(model, asked)[0] for model in models))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", choices=(tables := {"warm": warm, "cold": cold}))
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    print(describe_machine(), f"\nHit rates at {TOP}, in percent")
    tables[arguments.table](
        arguments.data / "sessions", arguments.validation, {"preset": "sessions"}
    )


if __name__ == "__main__":
    main()
