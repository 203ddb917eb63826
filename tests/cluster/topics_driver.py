"""A Spark job that fits topics while a task fails and an executor dies.

spark-submit topics_driver.py FOLDER PARAMS_JSON
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

from faults import around_gang_tasks, fail, kill_own_executor
from pyspark.sql import SparkSession

from sparkw2v import PitmanYorTopics
from sparkw2v.topics.sampler import Sampler

FOLDER, PARAMS = Path(sys.argv[1]), json.loads(sys.argv[2])


def with_faults():
    """Each fault strikes once, in the sampler that has partition 1, when it has made a sweep."""

    def faulty(sampler, number):
        figures = sweep(sampler, number)
        for when, fault in ((4, fail), (14, kill_own_executor)):
            struck = FOLDER / fault.__name__
            if number == when and 1 in sampler.partitions and not struck.exists():
                struck.touch()
                fault()
        return figures

    sweep = Sampler.sweep
    return patch.object(Sampler, "sweep", faulty)


if __name__ == "__main__":
    rows = [(row,) for row in json.loads((FOLDER / "rows.json").read_text())]
    table = SparkSession.builder.getOrCreate().createDataFrame(rows, "tokens array<string>")
    with around_gang_tasks(with_faults):
        model = PitmanYorTopics(inputCol="tokens", **PARAMS).fit(table)
    model.save(str(FOLDER / "model"))
