"""The Evaluator that lets Spark's tuners choose a recommender's settings."""

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import DataFrame

from sparkw2v.errors import InputError
from sparkw2v.ml.columns import check_spark_frame, word_lists
from sparkw2v.ml.lineage import find_output
from sparkw2v.ml.params import (
    Plain,
    as_mllib_raises,
    column_param,
    getter,
    keyword_constructor,
    plain_param,
    setter,
)
from sparkw2v.ml.persistence import ParamsOnlyStage
from sparkw2v.spark.serving.ranking import rankings_on_spark
from sparkw2v.word2vec.evaluation.comparison import Protocol
from sparkw2v.word2vec.recommending.recommender import NO_OVERRIDES

_METRICS = {"hitRate": "hit_rate", "ndcg": "ndcg", "mrr": "mrr"}


@keyword_constructor()
class NextItemEvaluator(ParamsOnlyStage, Evaluator):
    """Hides each session's last item, and scores what `recommend` offers in its place.

    It takes the DataFrame that a `Word2VecModel`'s `transform` returned, or some of its rows.

    Examples
    --------
    >>> CrossValidator(estimator=word2vec, estimatorParamMaps=grid, evaluator=NextItemEvaluator())
    >>> NextItemEvaluator(metricName="ndcg", k=20).evaluate(model.transform(held_out))
    0.21
    """

    metricName: Plain[str] = plain_param("metricName", "hitRate", str, "hitRate, ndcg or mrr")
    k: Plain[int] = plain_param("k", 10, int, "the number of items offered")
    useHistory: Plain[bool] = plain_param(
        "useHistory", True, bool, "recommend from all the earlier items, and not only from the last"
    )
    inputCol: Plain[str | None] = column_param(
        "inputCol", None, "sessions; by default the model's inputCol"
    )

    getMetricName = getter(metricName)
    getK = getter(k)
    getUseHistory = getter(useHistory)
    getInputCol = getter(inputCol)

    setMetricName = setter(metricName)
    setK = setter(k)
    setUseHistory = setter(useHistory)
    setInputCol = setter(inputCol)

    @as_mllib_raises()
    def _evaluate(self, dataset: DataFrame) -> float:
        check_spark_frame(dataset)
        self._refuse_none("k", "useHistory")
        if self.getK() < 1:
            raise InputError(f"k must be at least 1, not {self.getK()}")
        if (metric := self.getMetricName()) not in _METRICS:
            raise InputError(f"metricName must be 'hitRate', 'ndcg' or 'mrr', not {metric!r}")
        if not (output := find_output(dataset)):
            raise InputError(
                "NextItemEvaluator needs what a Word2VecModel's transform returned, or some of its "
                "rows; keep the output column, and keep the model in a variable"
            )
        served, name = output.served, self.getInputCol() or output.input_name
        sessions = word_lists(dataset, name, served.model.vocabulary)
        table = dataset.select(served.normalise(dataset.sparkSession, sessions).alias("session"))
        asked = self.getK(), Protocol("last", NO_OVERRIDES), not self.getUseHistory()
        found = rankings_on_spark(table, {"model": served}, *asked)
        return float(getattr(found["model"], _METRICS[metric]))
