"""A trained word2vec model: its matrices, the summary of its fit, and its alignment to another."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparkw2v.base.naming import named
from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError, MissingPartError
from sparkw2v.native.matrices import Floats
from sparkw2v.redaction import params_without_secrets
from sparkw2v.storage.folder import Scratch
from sparkw2v.storage.location import Location
from sparkw2v.storage.parts import BlockMatrix, FetchedMatrix, Matrix
from sparkw2v.word2vec.features import Features
from sparkw2v.word2vec.recommending.score import LearntScore
from sparkw2v.word2vec.search.neighbours import unit_rows
from sparkw2v.word2vec.settings import AUTOMATIC
from sparkw2v.word2vec.subwords import Subwords

REPEAT_FACTS = ("repeats", "repeatPairs")
FACTS = (*REPEAT_FACTS, "lowercase", "stripPunctuation")

_BLOCK_ROWS = 65_536


def untrained_words_error() -> MissingPartError:
    """Returns the refusal of the word vectors of a Doc2Vec model that never trained them."""
    return MissingPartError(
        "this Doc2Vec model trained only its documents, so its words' vectors are random; fit it "
        f"with {named('trainWords', True)}"
    )


@dataclass(frozen=True)
class Embedding:
    """A word2vec model: its vocabulary, its matrices and the record of its fit.

    Every matrix has a row for each word. All but the input vectors are optional. In a model of
    documents, their tags stand for the words, and the true words are in `word_model`.
    """

    vocabulary: Vocabulary
    vectors: Matrix
    tree: NDArray[np.uint32] | None = None
    """Parent links, as `sparkw2v.native.tables.huffman_parents` lays them out."""
    tree_weights: Matrix | None = None
    negative_weights: Matrix | None = None
    params: dict[str, Any] = field(default_factory=dict)
    """The settings as given, by Param name, but for any secrets in their paths."""
    training: dict[str, Any] = field(default_factory=dict)
    """What automatic settings came to, the size of the corpus, and a record of each round."""
    tree_labels: NDArray[np.int64] | None = None
    """The number that a custom tree's files gave each inner node."""
    scratch: Scratch | None = None
    """A temporary folder that the matrices lie in."""
    curve: list[list[float]] = field(default_factory=list)
    """For a fit of few rounds: the tokens, kernel seconds and mean loss of stretches of it."""
    bare_facts: dict[str, int] = field(default_factory=dict)
    """The `facts` of a model from a file that has no other record of training."""
    subwords: Subwords | None = None
    features: Features | None = None
    """What these two add to a word is already in its row of `vectors`."""
    word_model: "Embedding | None" = None
    phrases: Phrasing | None = None
    """How the text was read, if its phrases were joined."""
    score: LearntScore | None = None
    """What `recommend` goes by, if the fit learnt it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", params_without_secrets(self.params))

    def with_documents(self, tags: Vocabulary, vectors: Matrix) -> "Embedding":
        """Returns the model of documents that were trained with these words."""
        record: dict[str, Any] = {"params": self.params, "training": self.training}
        return Embedding(
            tags, vectors, curve=self.curve, word_model=self, phrases=self.phrases, **record
        )

    @property
    def is_doc2vec(self) -> bool:
        return self.word_model is not None

    @property
    def word_part(self) -> "Embedding":
        """The model of the true words: this one, or Doc2Vec's `word_model`."""
        return self.word_model or self

    @property
    def has_trained_words(self) -> bool:
        """Whether a model of documents trained its words' input vectors too."""
        return bool(self.params.get("trainWords") or self.params.get("architecture") == "cbow")

    def words_of_documents(self, even_untrained: bool = False) -> "Embedding":
        """Returns the `word_model` to serve."""
        if self.word_model is None:
            raise MissingPartError(
                "only a whole Doc2Vec model has word vectors beside its own; this is another "
                "model, or only its first vectors"
            )
        if not (even_untrained or self.has_trained_words):
            raise untrained_words_error()
        return replace(self.word_model, scratch=self.scratch, phrases=self.phrases)

    @property
    def trained_params(self) -> dict[str, Any]:
        """The `params`, with those that a preset chose."""
        resolved = self.training.get("resolved", {})
        return {name: resolved[name] for name in AUTOMATIC if name in resolved} | self.params

    @property
    def spelling(self) -> Phrasing | None:
        """What folds and joins new text as the model's own was, unless that was read as it is."""
        is_text = self.word_part.vocabulary.is_text
        return self.phrases or (Phrasing.of_folding(self.facts) if is_text else None)

    @property
    def repeats(self) -> dict[str, int]:
        """How often the corpus came back to a token, and in how many pairs, by `REPEAT_FACTS`."""
        return {name: self.facts[name] for name in REPEAT_FACTS}

    @property
    def facts(self) -> dict[str, int]:
        """What queries need of the record of training, by the names in `FACTS`."""
        return {name: int((self.training or self.bare_facts).get(name) or 0) for name in FACTS}

    @property
    def in_storage(self) -> bool:
        """Whether the matrices are read in blocks as needed, rather than held in memory."""
        return isinstance(self.vectors, BlockMatrix)

    @property
    def location(self) -> Location | None:
        """Where the matrices are read from, if they stay in a folder."""
        return self.vectors.folder.location if isinstance(self.vectors, FetchedMatrix) else None


@dataclass(frozen=True)
class TrainingSummary:
    """How a fit went: its rounds, its early stopping and its automatic settings."""

    history: list[dict[str, Any]]
    """A record for each round. `pandas.DataFrame(history)` makes a table of them."""
    bestRound: int | None
    """With early stopping, the round whose weights were kept, counted from 0."""
    stoppedEarly: bool
    resolved: dict[str, Any]
    """What the automatic params came to."""

    @classmethod
    def of(cls, training: dict[str, Any]) -> "TrainingSummary":
        """Builds the summary from the `training` record of a model."""
        if not training:
            raise MissingPartError("the model has no summary, as its vectors were imported")
        return cls(
            [dict(record) for record in training["rounds"]],
            training.get("bestRound"),
            training.get("stoppedEarly", False),
            dict(training["resolved"]),
        )

    @property
    def objectiveHistory(self) -> list[float]:
        """The training loss of each round."""
        return [record["loss"] for record in self.history]

    @property
    def validationHistory(self) -> list[tuple[int, float]]:
        """The rounds that were validated, and their losses."""
        losses = enumerate(record.get("validationLoss") for record in self.history)
        return [(round_, loss) for round_, loss in losses if loss is not None]


def check_embedding(embedding: object, owner: type) -> None:
    """Refuses a call of a model class's constructor, which is not public."""
    if not isinstance(embedding, Embedding):
        raise TypeError(f"{owner.__name__} is made by training, or by {owner.__name__}.load(path)")


def idf_weights(model: Embedding) -> NDArray[np.float64]:
    """Returns each word's weight, and last that of an unknown one, which counts as seen once.

    It goes by a word's count and not by the rows that have it. That classifies as well, and every
    trained model has it.
    """
    vocabulary = model.vocabulary
    if vocabulary.counts is None or not (model.training or vocabulary.has_frequencies):
        raise InputError(
            "weighting 'idf' needs the words' counts, and these vectors were imported without "
            "them; set weighting to 'uniform'"
        )
    counts = np.append(np.maximum(vocabulary.counts, 1), 1)
    return np.asarray(np.log1p(counts.sum() / counts))


def check_alignable(size: int, earlier: Embedding) -> None:
    """Refuses to align vectors of that size to a model of another size."""
    if size != (other := earlier.vectors.shape[1]):
        raise InputError(f"a model of {size} dimensions cannot be aligned to one of {other}")


def align(model: Embedding, earlier: Embedding) -> Embedding:
    """Rotates a model so that the shared words' directions come closest to `earlier`'s.

    This is the orthogonal Procrustes map. Output vectors rotate too, so every cosine, score and
    loss within the model stays as it was.
    """
    if model.in_storage:
        raise InputError("a model that stays in storage, as a sharded one does, cannot be aligned")
    size = model.vectors.shape[1]
    check_alignable(size, earlier)
    same_kind = model.vocabulary.is_text == earlier.vocabulary.is_text
    theirs = earlier.vocabulary.ids(model.vocabulary.words) if same_kind else np.empty(0, np.int32)
    shared = np.flatnonzero(theirs >= 0)
    if len(shared) < size:
        raise InputError(
            f"the models share {len(shared):,} words; aligning {size} dimensions needs at least "
            "as many"
        )
    overlap = np.zeros((size, size))
    for rows in np.array_split(shared, -(-len(shared) // _BLOCK_ROWS)):
        overlap += unit_rows(model.vectors[rows]).T @ unit_rows(earlier.vectors[theirs[rows]])
    left, _, right = np.linalg.svd(overlap)
    rotation: Floats = (left @ right).astype(np.float32)

    return _rotate(model, rotation)


def _rotate(model: Embedding, rotation: Floats) -> Embedding:
    def rotated(matrix: Matrix | None) -> Floats | None:
        return None if matrix is None else matrix[:] @ rotation

    subwords, features, score = model.subwords, model.features, model.score

    return replace(
        model,
        vectors=model.vectors[:] @ rotation,
        tree_weights=rotated(model.tree_weights),
        negative_weights=rotated(model.negative_weights),
        subwords=subwords and replace(subwords, vectors=subwords.vectors[:] @ rotation),
        features=features and replace(features, vectors=features.vectors[:] @ rotation),
        score=score and replace(score, smoothed_vectors=rotated(score.smoothed_vectors)),
        word_model=model.word_model and _rotate(model.word_model, rotation),
    )
