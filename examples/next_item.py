"""Recommends the next item from a log of clicks, and compares that with offering best-sellers."""

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from sparkw2v import Sessionizer, Word2Vec

SHELVES, SHELF_ITEMS, USERS, DAYS, TOP = 40, 15, 400, 10, 10
DAY = 86_400


def clicks(spark: SparkSession) -> DataFrame:
    """Each day each user browses one shelf, with a stray click now and then."""
    random = np.random.default_rng(0)
    appeal = 1 / np.arange(1, SHELF_ITEMS + 1)
    events = []
    for user in range(USERS):
        for day in range(DAYS):
            length = random.integers(3, 9)
            strays = random.integers(SHELVES, size=length)
            shelves = np.where(random.random(length) < 0.1, strays, random.integers(SHELVES))
            places = random.choice(SHELF_ITEMS, length, replace=False, p=appeal / appeal.sum())
            times = day * DAY + np.cumsum(random.integers(5, 300, length))
            items = (f"sku-{shelf}-{place}" for shelf, place in zip(shelves, places, strict=True))
            events += [(user, item, int(time)) for item, time in zip(items, times, strict=True)]
    return spark.createDataFrame(events, "user int, item string, time bigint")


def main(spark: SparkSession) -> dict[str, float]:
    sessions = Sessionizer(gap=1800).transform(clicks(spark))
    last_day = sql.col("start") >= (DAYS - 1) * DAY
    word2vec = Word2Vec(inputCol="items", preset="sessions", vectorSize=32)
    model = word2vec.fit(sessions.where(~last_day))

    # Hide each held-out session's last item, and see whether it is among those offered.
    held_out = sessions.where(last_day)
    steps = held_out.select(
        sql.expr("slice(items, 1, size(items) - 1)").alias("items"),
        sql.element_at("items", -1).alias("next"),
    )
    offers = model.recommend(steps, num=TOP).collect()
    best_sellers = [row.word for row in model.getCounts().orderBy(sql.desc("count")).take(TOP + 1)]
    offered = {
        "word2vec": [[item.word for item in row.recommendations] for row in offers],
        "popularity": [
            [item for item in best_sellers if item != row["items"][-1]] for row in offers
        ],
    }
    return {
        name: float(np.mean([row.next in it[:TOP] for row, it in zip(offers, lists, strict=True)]))
        for name, lists in offered.items()
    }


if __name__ == "__main__":
    for name, hit_rate in main(SparkSession.builder.getOrCreate()).items():
        print(f"{name}: hit rate at {TOP} {hit_rate:.1%}")
