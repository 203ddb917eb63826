"""What a fit may be given beside its corpus and its settings, and how that is read."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from sparkw2v.base.naming import named
from sparkw2v.base.settings_schema import declarations
from sparkw2v.corpus.readers.delimited.layout import USUAL_LAYOUT, Layout
from sparkw2v.errors import InputError
from sparkw2v.storage.checks import short_repr
from sparkw2v.storage.folder import Folder
from sparkw2v.word2vec import model_folder
from sparkw2v.word2vec.exchange import mllib
from sparkw2v.word2vec.exchange.tree_files import read_tree
from sparkw2v.word2vec.features import FeatureTable
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.settings import Settings
from sparkw2v.word2vec.trees import Tree

# What the weights mean, which words get one, and the step that suited them. How long to train is
# the new fit's own choice.
_INHERITED = (
    *("preset", "minCount", "stepSize", "transitions"),
    *("architecture", "negative", "hs", "negativeExponent", "sample", "cbowGradient"),
    *("windowSize", "windowType", "windowSide", "maxSentenceLength", "trainWords"),
)


@dataclass(frozen=True)
class FitInputs:
    """The optional inputs of a fit, and who hears of its progress."""

    initial: Embedding | None = None
    """A model to go on from."""
    frozen_words: Sequence[Any] = ()
    tree: Tree | None = None
    validation: Iterable[pa.Array] | None = None
    """Batches of token lists."""
    callback: Callable[[dict[str, Any]], object] | None = None
    """Gets the record of each round."""
    bar: bool = False
    """Whether a terminal or a notebook gets a progress bar."""
    output: Folder | None = None
    """Where the model will be saved, so that too little room is found before training."""
    features: FeatureTable | None = None

    @property
    def initial_words(self) -> Embedding | None:
        """The initial model, or its words' part if it is one of documents."""
        return self.initial and self.initial.word_part

    def validates(self, settings: Settings) -> bool:
        """Says whether any text is held out."""
        return bool(settings.validation_fraction) or self.validation is not None

    def check(self, settings: Settings) -> None:
        """Refuses at once what would otherwise be refused after the corpus was read."""
        initial = self.initial_words
        if not (self.callback is None or callable(self.callback)):
            raise InputError(f"callback must be a function, not {short_repr(self.callback)}")
        if self.features or (initial and initial.features):
            settings.check_takes_bags("features")
        if self.features and not settings.words_are_inputs:
            warnings.warn(f"features has no effect when {named('trainWords')} is off", stacklevel=2)
        if settings.max_n and initial and initial.subwords:
            buckets = initial.subwords.ngrams.buckets
            if buckets != settings.buckets:
                raise InputError(
                    f"the initial model has {buckets:,} buckets; leave {named('buckets')} unset"
                )
        if initial is not None and settings.sharded:
            raise InputError(
                f"sharded execution cannot go on from an {named('initialModel')}; use replicated"
            )
        if initial is None and (settings.freeze_initial or self.frozen_words):
            raise InputError(f"only the words of an {named('initialModel')} can be frozen; set it")
        if initial is not None and initial.vectors.shape[1] != settings.vector_size:
            raise InputError(
                f"{named('vectorSize')} is {settings.vector_size}, but the initial model has "
                f"{initial.vectors.shape[1]} dimensions; leave {named('vectorSize')} unset"
            )
        if initial is not None and initial.tree is not None and self.tree is not None:
            raise InputError(f"the initial model has a tree of its own; drop {named('treeDir')}")
        if self.validation is not None and settings.validation_fraction:
            raise InputError(f"give a validation set or a {named('validationFraction')}, not both")
        if settings.early_stopping_patience and not self.validates(settings):
            raise InputError(
                f"{named('earlyStoppingPatience')} needs a {named('validationFraction')} or a "
                "validation set"
            )


@runtime_checkable
class Trained(Protocol):
    """A user's handle on a model, from which a fit can go on."""

    _embedding: Embedding

    def _with_output_weights(self) -> Embedding: ...


def embedding_to_align_to(earlier: object) -> Embedding:
    if not isinstance(earlier, Trained):
        raise InputError(f"earlier must be a model, not {short_repr(earlier)}; load it first")
    return earlier._embedding


def load_either(
    folder: Folder, for_tasks: Callable[[], Folder] | None = None, room: int | None = None
) -> tuple[Embedding, dict[str, Any] | None]:
    """Loads a model that we saved or that MLlib did, with the estimator's uid and params."""
    if mllib.holds_mllib_model(folder):
        return mllib.load(folder)
    return model_folder.load(folder, for_tasks=for_tasks, room=room)


def load_initial(
    params: Mapping[str, Any], open_folder: Callable[[str], Folder], room: int | None = None
) -> Embedding | None:
    """Reads any initial model of the params: a path, `Vectors`, or a Spark Model. One that was left
    in storage stays there, as does one that would crowd `room` bytes."""
    if (path := params.get("initialModel")) is None:
        return None
    if isinstance(path, Trained):
        return path._with_output_weights()
    if not isinstance(path, str):
        raise InputError(
            f"{named('initialModel')} must be a model of ours or its folder, not a "
            f"{type(path).__name__}; write gensim's with wv.save_word2vec_format(path), and give "
            'Vectors.load(path, "word2vec-text")'
        )
    folder = open_folder(path)
    return load_either(folder, lambda: folder, room)[0]


def folding_of(initial: Embedding | None) -> dict[str, bool]:
    """Returns the options that folded an initial model's text, which new text needs too."""
    spelling = initial.spelling if initial else None
    return {name: True for name, was_on in spelling.folding.items() if was_on} if spelling else {}


def reading_options_of(initial: Embedding | None) -> dict[str, Any]:
    """Returns an initial model's folding and preset, which say how new input is read."""
    preset = initial.params.get("preset") if initial else None
    return {**folding_of(initial), **({"preset": preset} if preset else {})}


def settings_and_inputs(
    params: Mapping[str, Any],
    open_folder: Callable[[str], Folder],
    initial: Embedding | None = None,
    kind: type[Settings] = Settings,
    layout: Layout = USUAL_LAYOUT,
    read_frame: Callable[[Any], FeatureTable] = FeatureTable.of_frame,
) -> tuple[Settings, FitInputs]:
    """Turns the user's params into settings, and reads the tree and the features that they give.

    The fit takes its settings from any `initial` model, unless it is told others, by name or by
    another preset. Features that are not a path go to `read_frame`.
    """
    objects = {
        name: params[name]
        for name in ("initialModel", "features")
        if not isinstance(params.get(name, ""), str)
    }
    params = {name: value for name, value in params.items() if name not in objects}
    if initial is not None:
        names = initial.params.keys() & _INHERITED & declarations(kind).keys()
        inherited = {name: initial.params[name] for name in names}
        if (preset := params.get("preset")) and preset != inherited.get("preset"):
            inherited = {}
        if subwords := initial.word_part.subwords:
            inherited |= subwords.ngrams.to_params()
        params = {**inherited, "vectorSize": initial.vectors.shape[1], **params}
    settings, tree, features = kind.from_params(params), None, None
    if settings.tree_dir and settings.uses_tree:
        tree = read_tree(open_folder(settings.tree_dir))
    if settings.features:
        features = FeatureTable.read(open_folder(settings.features).location.arrow_uri, layout)
    elif "features" in objects:
        settings.check_takes_bags("features")
        features = read_frame(objects["features"])
    return settings, FitInputs(initial, tree=tree, features=features)
