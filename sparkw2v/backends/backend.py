"""The one way to have a model trained, whether in this process or on Spark."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import pyarrow as pa

from sparkw2v.base.naming import named
from sparkw2v.corpus import encoded_folder
from sparkw2v.corpus.encoded_folder import EncodedCorpus, holds_encoded_corpus
from sparkw2v.corpus.local import Corpus
from sparkw2v.corpus.phrases.learning import PhraseCorpus, choose_phrases, learn_phrases
from sparkw2v.corpus.phrases.phrasing import Phrasing
from sparkw2v.corpus.phrases.settings import PhraseSettings
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.corpus.row_weights import takes_no_weights
from sparkw2v.corpus.vocabulary import Vocabulary
from sparkw2v.errors import InputError
from sparkw2v.storage.folder import Folder, Scratch, new_name
from sparkw2v.storage.location import Location
from sparkw2v.storage.parts import PartWriter, write_here
from sparkw2v.topics.settings import TopicSettings
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.fit_inputs import FitInputs
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import Settings, preset_params
from sparkw2v.word2vec.training.backend import Word2VecBackend
from sparkw2v.word2vec.training.fit import EXECUTIONS, explain

if TYPE_CHECKING:  # these load SciPy, which other commands start without
    from sparkw2v.topics.model import Topics
    from sparkw2v.topics.plan import TopicBackend
    from sparkw2v.topics.words import WordLists


AnyCorpus = TypeVar("AnyCorpus", bound=Corpus)


class Backend(Word2VecBackend, Generic[AnyCorpus]):
    """Opens corpora and folders, and trains on them. Training closes the corpus.

    A subclass is a `TopicBackend` too. That is no base class, as importing it would load SciPy.
    """

    @abstractmethod
    def open_folder(self, path: str | Location) -> Folder:
        """Opens a folder at a path or URI that the user gave."""

    @abstractmethod
    def open_corpus(self, source: Inputs | EncodedCorpus) -> AnyCorpus:
        """Opens input files, or what `encode` wrote. Nothing is read yet."""

    @abstractmethod
    def validation_batches(self, inputs: Inputs) -> Iterator[pa.Array]:
        """Reads a validation set into this process, as batches of token lists."""

    def train_word2vec(
        self,
        settings: Settings,
        corpus: AnyCorpus,
        inputs: FitInputs | None = None,
        phrases: PhraseSettings | Phrasing | None = None,
    ) -> Embedding:
        """Trains word vectors. It first joins any phrases: those given, or else the initial
        model's, or else those that it finds with the settings `phrases`."""
        inputs = inputs or FitInputs()
        inputs.check(settings)
        with self._working_on(corpus), self._prepare_for(settings):
            wanted = choose_phrases(phrases, inputs.initial.phrases if inputs.initial else None)
            if wanted is None:
                return self._fit(settings, corpus, inputs)
            batches = iter(inputs.validation or ())
            first = list(islice(batches, 1))  # so that a missing file is noticed at once
            phrasing = self._join_phrases(corpus, wanted)
            if inputs.validation is not None:
                joined = map(phrasing.joined_rows, chain(first, batches))
                inputs = replace(inputs, validation=joined)
            return replace(self._fit(settings, corpus, inputs), phrases=phrasing)

    def explain_word2vec(
        self,
        settings: Settings,
        corpus: AnyCorpus,
        inputs: FitInputs,
        phrases: PhraseSettings | Phrasing | None = None,
    ) -> str:
        """Reads the corpus as `train_word2vec` does, and only describes the plan."""
        inputs.check(settings)
        with self._working_on(corpus), self._prepare_for(settings):
            wanted = choose_phrases(phrases, inputs.initial.phrases if inputs.initial else None)
            if wanted is not None:
                self._join_phrases(corpus, wanted)
            return "\n".join(explain(self, corpus, settings, inputs))

    def train_topics(
        self,
        settings: TopicSettings,
        corpus: AnyCorpus,
        lists: "WordLists | None" = None,
        bar: bool = False,
        watcher: "Callable[[Topics], object] | None" = None,
        phrases: PhraseSettings | Phrasing | None = None,
    ) -> "Topics":
        """Fits topics, after joining any `phrases`. `watcher` gets the model after each sweep,
        wherever the first sampler runs."""
        from sparkw2v.topics.fit import fit as fit_topics

        with self._working_on(corpus):
            self._check_takes_topics()
            folder = self.open_folder(settings.checkpoint_dir) if settings.checkpoint_dir else None
            phrasing = self._join_phrases(corpus, phrases) if phrases else None
            model = fit_topics(
                cast("TopicBackend", self), corpus, settings, lists, folder, bar, watcher
            )
            return replace(model, phrases=phrasing)

    def train_phrases(self, settings: PhraseSettings, corpus: AnyCorpus) -> Phrasing:
        """Finds phrases, and trains nothing on them."""
        with self._working_on(corpus):
            return learn_phrases(self._phrase_corpus(corpus), settings)

    def encode(self, settings: Settings, inputs: Inputs, output: Folder, overwrite: bool) -> None:
        """Counts and encodes a corpus, and stores it in `output`."""
        if inputs.is_weighted:
            raise takes_no_weights("an encoded corpus")
        origin = encoded_folder.origin_of(inputs, settings.to_params(), self.open_folder)
        with self._working_on(corpus := self.open_corpus(inputs)):
            counts = corpus.count(settings.min_count, settings.max_vocab_size)
            vocabulary = Vocabulary.select(counts, settings.min_count, settings.max_vocab_size)
            with encoded_folder.writing(output, vocabulary, counts, origin, overwrite) as chunks:
                self._write_chunks(corpus, vocabulary, output, chunks)

    def driver_room(self) -> int | None:
        """Returns the bytes beyond which a model that is loaded here had better stay in storage."""
        return None

    def part_writer(self, output: Folder) -> PartWriter:
        """Returns the writer of a model in storage, or refuses a folder that it cannot use."""
        return write_here

    def _working_on(self, corpus: AnyCorpus) -> AbstractContextManager[Any]:
        return closing(corpus)

    def _fit(self, settings: Settings, corpus: AnyCorpus, inputs: FitInputs) -> Embedding:
        """Fits a model, and copies it out if it lies in the checkpoint, which users are told to
        delete. One that is saved to its `output` at once needs no copy."""
        fit = partial(EXECUTIONS[settings.execution], self, corpus, settings, inputs)
        if not settings.checkpoint_dir or inputs.output:
            return fit()
        checkpoint = self.open_folder(settings.checkpoint_dir).location
        result_folder = cache(partial(self._result_folder, settings, checkpoint))
        if settings.sharded:  # so that a refusal comes before the training
            result_folder()
        model = fit()
        if not (model.location and checkpoint.holds(model.location)):
            return model
        (folder := result_folder()).make_private()
        scratch = Scratch((shared := self.for_tasks(folder)).remove)
        model_folder.save(model, folder, write_parts=self.part_writer(folder))
        if model.scratch:
            model.scratch.release()
        return replace(model_folder.load(folder, for_tasks=lambda: shared)[0], scratch=scratch)

    def _result_folder(self, settings: Settings, checkpoint: Location) -> Folder:
        """Names a new scratch folder or, where there can be none, one beside the checkpoint."""
        path = settings.scratch_dir or self._temporary_path()
        parent = self.open_folder(path).location if path else checkpoint
        place = checkpoint + f".{new_name()}" if checkpoint.holds(parent) else parent / new_name()
        folder = self.open_folder(place)
        try:
            folder.check_writable()
        except InputError as error:
            raise InputError(
                f"the model needs a place outside {named('checkpointDir')}, but {error}; set "
                f"{named('scratchDir')} to one that all executors reach"
            ) from None
        return folder

    @abstractmethod
    def _temporary_path(self) -> str | None:
        """Returns this machine's temporary folder, if all workers run here."""

    def _join_phrases(self, corpus: AnyCorpus, phrases: PhraseSettings | Phrasing) -> Phrasing:
        """Joins in the corpus the phrases that are given, or those that the settings find there."""
        text = self._phrase_corpus(corpus)
        if isinstance(phrases, Phrasing):
            text.rewrite(phrases.joined_chunk)
            return phrases
        phrasing = learn_phrases(text, phrases)
        text.rewrite(phrasing.passes[-1].joined)
        return phrasing

    @abstractmethod
    def _phrase_corpus(self, corpus: AnyCorpus) -> PhraseCorpus:
        """Refuses an encoded corpus, which has lost its rare words."""

    @abstractmethod
    def _prepare_for(self, settings: Settings) -> AbstractContextManager[object]:
        """Says at once what a fit of word2vec would lack, such as a GPU, and holds it meanwhile."""

    def _check_takes_topics(self) -> None:
        """Says at once what a fit of topics would lack."""

    @abstractmethod
    def _write_chunks(
        self, corpus: AnyCorpus, vocabulary: Vocabulary, output: Folder, name: str
    ) -> None: ...


@dataclass(frozen=True)
class Source:
    """A corpus that is yet to be opened, and how its text is read."""

    open: Callable[[], Corpus]
    folding: dict[str, bool]
    merge_params: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """Adds to the user's params those that an encoded corpus has fixed."""
    phrases: PhraseSettings | Phrasing | None = None
    """The phrases to join, or how to find them."""
    is_weighted: bool = False

    @classmethod
    def of_files(
        cls, backend: Backend[Any], inputs: Inputs, phrases: PhraseSettings | None = None
    ) -> "Source":
        """Takes input files, or the folder that `encode` wrote."""
        folders = [backend.open_folder(path) for path in inputs.paths]
        encoded = [folder for folder in folders if holds_encoded_corpus(folder)]
        if not encoded:
            return cls(
                partial(backend.open_corpus, inputs),
                inputs.folding,
                phrases=phrases,
                is_weighted=inputs.is_weighted,
            )
        if len(folders) > 1:
            raise InputError(f"{encoded[0].path} is an encoded corpus, and must be the only INPUT")
        corpus = EncodedCorpus(encoded[0])
        corpus.check_reading(inputs)
        return cls(
            partial(backend.open_corpus, corpus),
            corpus.folding,
            partial(_merge_params, corpus),
            phrases,
        )


def train_embedding(
    backend: Backend[Any], source: Source, settings: Settings, given: FitInputs
) -> Embedding:
    """Trains vectors of words or documents, and records in them how the text was read."""
    if source.is_weighted and (settings.sharded or settings.trains_documents):
        raise takes_no_weights(f"{named('execution')} 'sharded'" if settings.sharded else "Doc2Vec")
    if given.initial:
        _warn_of_other_folding(given.initial, source.folding)
    model = backend.train_word2vec(settings, source.open(), _folded(given, source), source.phrases)
    model.training.update(source.folding)
    return replace(model, phrases=model.phrases and model.phrases.read_with(source.folding))


def explain_embedding(
    backend: Backend[Any], source: Source, settings: Settings, given: FitInputs
) -> str:
    """Describes the plan that `train_embedding` would follow."""
    return backend.explain_word2vec(settings, source.open(), _folded(given, source), source.phrases)


def _folded(given: FitInputs, source: Source) -> FitInputs:
    if given.features and source.folding.get("lowercase"):
        return replace(given, features=given.features.in_lower_case())
    return given


def train_topic_model(
    backend: Backend[Any], source: Source, params: Mapping[str, Any], lists: "WordLists", bar: bool
) -> "Topics":
    """Fits topics with the settings that the user gave, and records how the text was read."""
    if source.is_weighted:
        raise takes_no_weights("a topic model")
    settings = TopicSettings.from_params(source.merge_params(dict(params)))
    lists = lists.in_lower_case() if source.folding["lowercase"] else lists
    model = backend.train_topics(settings, source.open(), lists, bar, phrases=source.phrases)
    model.training.update(source.folding)
    return replace(model, phrases=model.phrases and model.phrases.read_with(source.folding))


def _merge_params(corpus: EncodedCorpus, params: dict[str, Any]) -> dict[str, Any]:
    """Adds an encoded corpus's settings, unless it has lost words that a preset would keep."""
    wanted, stored = preset_params(params.get("preset")).get("minCount"), corpus.params["minCount"]
    if wanted is not None and wanted < stored and "minCount" not in params:
        raise InputError(
            f"{corpus.folder.path} has lost the words that came under {stored} times, which the "
            f"preset {params['preset']!r} keeps; encode again with that preset, or set "
            f"{named('minCount')} to {stored}"
        )
    return corpus.merge_params(params)


def _warn_of_other_folding(initial: Embedding, folding: dict[str, bool]) -> None:
    for name, now in folding.items():
        if initial.training.get(name, now) != now:
            warnings.warn(
                f"the initial model's text was read {'without' if now else 'with'} "
                f"{named(name)}, and this is not, so one word may become several",
                stacklevel=1,
            )
