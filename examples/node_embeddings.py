"""Embeds a graph's nodes from random walks, as DeepWalk does, and recovers its communities."""

import numpy as np
from numpy.typing import NDArray
from pyspark.sql import SparkSession

from sparkw2v import Word2Vec

NODES, COMMUNITIES, WALKS_PER_NODE, WALK_LENGTH = 600, 12, 10, 20


def planted_graph(random: np.random.Generator) -> list[NDArray[np.intp]]:
    """Each node's neighbours. About 70% of edges stay inside a community: node % COMMUNITIES."""
    community = np.arange(NODES) % COMMUNITIES
    chance = np.where(community[:, None] == community, 0.2, 0.008)
    edges = np.triu(random.random((NODES, NODES)) < chance, 1)
    return [np.flatnonzero(row) for row in edges | edges.T]


def random_walk(graph: list[NDArray[np.intp]], node: int, random: np.random.Generator) -> list[int]:
    walk = [node]
    for draw in random.random(WALK_LENGTH - 1):
        neighbours = graph[walk[-1]]
        walk.append(int(neighbours[int(draw * len(neighbours))]))
    return walk


def main(spark: SparkSession) -> float:
    """The share of each node's ten nearest vectors that belong to its own community."""
    random = np.random.default_rng(0)
    graph = planted_graph(random)
    rows = [(random_walk(graph, n % NODES, random),) for n in range(NODES * WALKS_PER_NODE)]
    walks = spark.createDataFrame(rows, "walk array<bigint>")

    model = Word2Vec(inputCol="walk", vectorSize=32, negative=5, minCount=1, maxIter=3).fit(walks)

    # The words are the node ids, still integers.
    nearest = model.findNeighbours(num=10).collect()
    pairs = [(row.word, near.word) for row in nearest for near in row.neighbours]
    return float(np.mean([a % COMMUNITIES == b % COMMUNITIES for a, b in pairs]))


if __name__ == "__main__":
    recovery = main(SparkSession.builder.getOrCreate())
    print(f"neighbours in the same community: {recovery:.1%}; by chance: {1 / COMMUNITIES:.1%}")
