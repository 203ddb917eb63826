"""`evaluate_recommendations`, which runs where its data is: in this process, or on Spark."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from sparkw2v.base.naming import Style, camel_case, naming
from sparkw2v.corpus.readers.options import INPUT_OPTIONS
from sparkw2v.errors import InputError
from sparkw2v.local import comparison
from sparkw2v.local.data import baseline_batches, is_spark_frame
from sparkw2v.storage.checks import short_repr
from sparkw2v.word2vec.fit_inputs import Trained, folding_of
from sparkw2v.word2vec.recommending.recommender import Overrides
from sparkw2v.word2vec.search.queries import check_count

if TYPE_CHECKING:
    import pandas as pd

    from sparkw2v.ml.model import Word2VecModel
    from sparkw2v.vectors import Vectors


@naming(Style.KEYWORDS)
def evaluate_recommendations(
    model: "Vectors | Word2VecModel",
    earlier_events: Any,
    later_events: Any,
    count: int = 10,
    *,
    protocol: str | None = None,
    repeats: bool | None = None,
    decay: float | None = None,
    **input_options: Any,
) -> "pd.DataFrame":
    """Scores a model's recommendations beside logs of counts and recent best-sellers.

    Parameters
    ----------
    model : Vectors or Word2VecModel
        It must not have been trained on the later events.
    earlier_events, later_events : Spark DataFrames, or any data that `train` takes
        Events, by default with the columns `user`, `item` and `time`; or sessions. The baselines
        are counted from the earlier ones. Spark DataFrames are scored on the executors.
    count : int
        How many items are offered.
    protocol : {"date", "prefixes", "last"}, optional
        With "date", the default for events, each returning user is offered items from their whole
        history, against the new ones that they took later. With "prefixes", the default for
        sessions, every item of a later session is predicted from those before it. With "last",
        only its last change of item is.
    repeats, decay : optional
        As in `Vectors.recommend`. Under "date" they are False and 1 by default.
    **input_options
        As in `train`, such as `user_col`, `item_col`, `time_col`, `order_col` or `input_col`.
        Best-sellers are those of the last `half_life`, which is 14 days by default. Under "date"
        the baseline's counts halve in that time too.

    Returns
    -------
    pandas.DataFrame
        The rows `model`, `counts` and `best_sellers`. The columns are `hit_rate`, `mrr`, `ndcg`,
        `precision`, `recall` and `coverage`, from 0 to 1, and the number of `cases`.

    Examples
    --------
    >>> sparkw2v.evaluate_recommendations(model, before, after).loc["model", "precision"]
    0.089
    """
    import pandas as pd

    if not isinstance(model, Trained):
        raise InputError(f"model must be a trained model, not {short_repr(model)}; load it first")
    check_count(count)
    options = {
        camel_case(name): value for name, value in input_options.items() if value is not None
    }
    for unknown in (name for name in input_options if camel_case(name) not in INPUT_OPTIONS):
        raise InputError(f"there is no input option {unknown!r}")
    asked, embedding = (count, protocol, Overrides(repeats, decay)), model._embedding
    if is_spark_frame(earlier_events) or is_spark_frame(later_events):
        from sparkw2v.ml.sequences.comparison import compare
        from sparkw2v.spark.serving.served import ServedModel

        served = vars(model).get("_served") or ServedModel(model._with_output_weights())
        found = compare(served, earlier_events, later_events, *asked, options)
    else:
        options = folding_of(embedding) | options
        earlier, later = (
            baseline_batches(each, options) for each in (earlier_events, later_events)
        )
        found = comparison.compare(embedding, earlier, later, *asked)
    table = pd.DataFrame.from_dict({name: asdict(each) for name, each in found.items()}, "index")
    return table.drop(columns="known")
