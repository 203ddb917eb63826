"""Word2vec for PySpark, and for plain Python.

On a Spark DataFrame, as with pyspark.ml:

    Word2Vec, Doc2Vec, Phrases, PitmanYorTopics      Estimators, each with its Model
    Sessionizer, RandomWalks                         events and graphs, as rows of tokens
    NextItemEvaluator                                a recommender's score, for the tuners

On lists, files and columns, with no Spark and no JVM:

    train, train_documents      give Vectors and DocumentVectors, which also `load` any model
    train_phrases               gives a Phraser
    train_topics                gives a TopicModel

With or without Spark:

    evaluate_recommendations    scores a model beside logs of counts and best-sellers

For other libraries, each of which you install yourself:

    mlflow.log_model              logs a model that serves with no JVM and no PySpark
    sklearn.Word2VecVectorizer    a step of scikit-learn's pipelines

`help(sparkw2v.train)` and `help(sparkw2v.Word2Vec)` list every setting.

Examples
--------
>>> model = sparkw2v.Word2Vec(inputCol="tokens", preset="text").fit(df)
>>> vectors = sparkw2v.train("corpus.txt", preset="text")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparkw2v import mlflow as mlflow
    from sparkw2v import sklearn as sklearn
    from sparkw2v.corpus.phrases.settings import ENGLISH_CONNECTOR_WORDS
    from sparkw2v.errors import Sparkw2vError
    from sparkw2v.evaluation import evaluate_recommendations
    from sparkw2v.local.embeddings import train, train_documents
    from sparkw2v.local.phrases import Phraser, train_phrases
    from sparkw2v.local.topics import TopicModel, train_topics
    from sparkw2v.ml.documents import Doc2Vec, Doc2VecModel
    from sparkw2v.ml.estimator import Word2Vec
    from sparkw2v.ml.model import Word2VecModel
    from sparkw2v.ml.phrases import Phrases, PhrasesModel
    from sparkw2v.ml.sequences.evaluator import NextItemEvaluator
    from sparkw2v.ml.sequences.walks import RandomWalks
    from sparkw2v.ml.sessions import Sessionizer
    from sparkw2v.ml.topics_estimator import PitmanYorTopics
    from sparkw2v.ml.topics_model import PitmanYorTopicsModel
    from sparkw2v.topics.stop_words import ENGLISH_STOP_WORDS
    from sparkw2v.vectors import DocumentVectors, Vectors

__version__ = "0.3.0"

__all__ = [
    "ENGLISH_CONNECTOR_WORDS",
    "ENGLISH_STOP_WORDS",
    "Doc2Vec",
    "Doc2VecModel",
    "DocumentVectors",
    "NextItemEvaluator",
    "Phraser",
    "Phrases",
    "PhrasesModel",
    "PitmanYorTopics",
    "PitmanYorTopicsModel",
    "RandomWalks",
    "Sessionizer",
    "Sparkw2vError",
    "TopicModel",
    "Vectors",
    "Word2Vec",
    "Word2VecModel",
    "evaluate_recommendations",
    "train",
    "train_documents",
    "train_phrases",
    "train_topics",
]

# Names load on first use, so that plain Python never imports pyspark.
_HOMES = {
    "ENGLISH_CONNECTOR_WORDS": "sparkw2v.corpus.phrases.settings",
    "ENGLISH_STOP_WORDS": "sparkw2v.topics.stop_words",
    "Doc2Vec": "sparkw2v.ml.documents",
    "Doc2VecModel": "sparkw2v.ml.documents",
    "DocumentVectors": "sparkw2v.vectors",
    "NextItemEvaluator": "sparkw2v.ml.sequences.evaluator",
    "Phraser": "sparkw2v.local.phrases",
    "Phrases": "sparkw2v.ml.phrases",
    "PhrasesModel": "sparkw2v.ml.phrases",
    "PitmanYorTopics": "sparkw2v.ml.topics_estimator",
    "PitmanYorTopicsModel": "sparkw2v.ml.topics_model",
    "RandomWalks": "sparkw2v.ml.sequences.walks",
    "Sessionizer": "sparkw2v.ml.sessions",
    "Sparkw2vError": "sparkw2v.errors",
    "TopicModel": "sparkw2v.local.topics",
    "Vectors": "sparkw2v.vectors",
    "Word2Vec": "sparkw2v.ml.estimator",
    "Word2VecModel": "sparkw2v.ml.model",
    "evaluate_recommendations": "sparkw2v.evaluation",
    "train": "sparkw2v.local.embeddings",
    "train_documents": "sparkw2v.local.embeddings",
    "train_phrases": "sparkw2v.local.phrases",
    "train_topics": "sparkw2v.local.topics",
}


def __getattr__(name: str) -> Any:
    if name in ("mlflow", "sklearn"):
        return import_module(f"sparkw2v.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'sparkw2v' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
