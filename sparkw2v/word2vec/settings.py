"""Every setting, declared once. The Params, the flags and the config keys come from here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sparkw2v.base.naming import named
from sparkw2v.base.settings_schema import Checked, declarations, same_setting, setting
from sparkw2v.errors import InputError

AUTOMATIC = "maxIter", "sample"
"""The settings that a preset may leave as None, to be chosen by the corpus."""

_LEAST_SAMPLE = 1e-5
_LEAST_INFERENCE_EPOCHS = 10
MAX_VECTOR_SIZE = 65_536
MOST_TRANSITIONS = 10_000
_INT32 = 2**31 - 1
_LONGEST_NGRAM = 100
_WIDEST_ON_GPU = 1024


@dataclass(frozen=True)
class Preset:
    """Settings by Param name, and how long to train with them."""

    params: dict[str, Any]
    uses_per_word: int
    """How often the whole fit should meet an average word."""
    fewest_epochs: int
    most_epochs: int
    fewest_uses: int = 0
    """A sparse corpus gets more than `most_epochs`, if it takes them to reach this."""
    weighting: str = "uniform"
    """How the Model's `transform` weighs a row's tokens."""

    def chosen(self, words: int, tokens: int) -> dict[str, Any]:
        """Returns the `AUTOMATIC` settings for a corpus of that many distinct words and tokens.

        Subsampling starts at the average word's share, so that a small vocabulary keeps some text.
        """
        per_epoch = max(tokens / words, 1)
        most = max(self.most_epochs, round(self.fewest_uses / per_epoch))
        return {
            "maxIter": min(max(round(self.uses_per_word / per_epoch), self.fewest_epochs), most),
            "sample": max(1 / words, _LEAST_SAMPLE),
        }


PRESETS = {
    "text": Preset(
        {"negative": 5, "sample": 1e-3},
        uses_per_word=1200,
        fewest_epochs=1,
        most_epochs=50,
        fewest_uses=600,
    ),
    # Rare words name a document's subject, and a wide window learns subjects in place of syntax.
    "documents": Preset(
        {
            **{"vectorSize": 300, "minCount": 1, "maxVocabSize": 500_000, "windowSize": 40},
            **{"stepSize": 0.03, "negative": 5, "sample": None},
        },
        uses_per_word=350,
        fewest_epochs=1,
        most_epochs=50,
        weighting="idf",
    ),
    "sessions": Preset(
        {
            **{"vectorSize": 128, "minCount": 1, "stepSize": 0.05, "windowSize": 6},
            **{"negative": 15, "negativeExponent": 0.5, "transitions": 500},
        },
        uses_per_word=3000,
        fewest_epochs=5,
        most_epochs=25,
        fewest_uses=330,
    ),
    # Every node gets a vector, and hubs are not subsampled.
    "graphs": Preset(
        {"vectorSize": 128, "minCount": 1, "stepSize": 0.008, "negative": 5},
        uses_per_word=8000,
        fewest_epochs=1,
        most_epochs=50,
    ),
}


def preset_params(name: Any) -> dict[str, Any]:
    """Returns what a preset sets, with automatic epochs, or nothing if there is no such preset."""
    preset = PRESETS.get(name) if isinstance(name, str) else None
    return {**preset.params, "maxIter": None} if preset else {}


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """None means automatic, or off. The first eight are MLlib's."""

    trains_documents: ClassVar[bool] = False

    vector_size: int = setting(100, int, "dimensions of each vector", least=1, most=MAX_VECTOR_SIZE)
    min_count: int = setting(
        5, int, "times a token must appear to enter the vocabulary", least=0, most=2**63 - 1
    )
    num_partitions: int | None = setting(
        None,
        int,
        "replicas or shards; automatic: enough to use every core, or fewer for a small corpus",
        least=1,
        most=10_000,
    )
    step_size: float = setting(
        0.025, float, "base learning rate; a short fit starts up to 1.4 times higher", above=0
    )
    max_iter: int | None = setting(
        1, int, "epochs; a preset chooses them by the corpus", least=0, most=1_000_000
    )
    window_size: int = setting(5, int, "context tokens on each side", least=1, most=_INT32)
    max_sentence_length: int = setting(
        1000, int, "longer rows are cut into sentences of this many tokens", least=1, most=_INT32
    )
    seed: int = setting(1, int, "random seed", least=-(2**63), most=2**63 - 1)

    preset: str | None = setting(
        None,
        str,
        "settings and epochs that suit a kind of data; any setting that is given beats it",
        choices=tuple(PRESETS),
    )
    architecture: str = setting(
        "skipgram",
        str,
        "predict a word from each neighbour (skipgram) or from their mean (cbow)",
        choices=("skipgram", "cbow"),
    )
    negative: int = setting(0, int, "negative samples per target", least=0, most=10_000)
    hs: bool | None = setting(
        None, bool, "train hierarchical softmax; automatic: on when negative is 0"
    )
    sample: float | None = setting(
        0.0, float, "subsample words above this share of the corpus; 0 is off", least=0, most=1
    )
    negative_exponent: float = setting(
        0.75, float, "negatives are drawn in proportion to count to this power"
    )
    max_vocab_size: int | None = setting(
        None, int, "keep only this many of the most frequent words", least=1, most=_INT32
    )
    window_type: str = setting(
        "random",
        str,
        "draw each window's radius from 1 to windowSize (random), use it all (fixed), "
        "or take the whole row (row)",
        choices=("random", "fixed", "row"),
    )
    window_side: str = setting(
        "both",
        str,
        "a token predicts its neighbours on both sides, or only those that come after it",
        choices=("both", "after"),
    )
    cbow_gradient: str = setting(
        "word2vec",
        str,
        "give each context word the whole gradient (word2vec), or its true share (exact), "
        "which wants about three times the stepSize",
        choices=("word2vec", "exact"),
    )
    step_schedule: str = setting(
        "linear",
        str,
        "let the learning rate fall almost to zero (linear), or keep it (constant)",
        choices=("linear", "constant"),
    )
    min_n: int = setting(3, int, "characters in the shortest n-gram", least=1, most=_LONGEST_NGRAM)
    max_n: int = setting(
        0, int, "characters in the longest n-gram; 0 is no subwords", least=0, most=_LONGEST_NGRAM
    )
    buckets: int = setting(
        2_000_000, int, "n-grams are hashed into this many", least=1, most=_INT32
    )
    features: str | None = setting(
        None, str, "a table with tokens in its first column, and their features in the others"
    )
    transitions: int = setting(
        0,
        int,
        "followers that are counted for each item, for recommend; each takes 16 bytes",
        least=0,
        most=MOST_TRANSITIONS,
    )
    tree_dir: str | None = setting(
        None, str, "folder of tree_point and tree_code files, in place of Huffman's tree"
    )
    initial_model: str | None = setting(None, str, "a model to go on training from")
    freeze_initial: bool = setting(
        False, bool, "keep the initial model's vectors as they are, and train only new words"
    )
    recount: bool = setting(
        False,
        bool,
        "count tokens in this corpus alone, for one that includes the initial model's data",
    )
    validation_fraction: float = setting(
        0.0, float, "share of the rows held out for the validation loss", least=0, most=0.5
    )
    validation_interval: int | None = setting(
        None,
        int,
        "rounds between validations; automatic: each epoch, and more often while that is cheap",
        least=1,
        most=_INT32,
    )
    early_stopping_patience: int | None = setting(
        None,
        int,
        "stop after this many validations with no new best, and keep the best round",
        least=1,
        most=_INT32,
    )
    num_threads: int | None = setting(
        None,
        int,
        "lock-free threads on each replica; automatic: an executor's cores, or all without Spark",
        least=1,
        most=1024,
    )
    device: str = setting(
        "cpu", str, "train on the processor (cpu) or on NVIDIA GPUs (cuda)", choices=("cpu", "cuda")
    )
    merge: str = setting(
        "damped",
        str,
        "how replicas' changes combine; sum and average are there for comparison",
        choices=("damped", "sum", "average"),
    )
    rounds_per_epoch: int | None = setting(
        None, int, "merges in an epoch; automatic: more in the first epoch", least=1, most=100_000
    )
    checkpoint_dir: str | None = setting(
        None, str, "folder for checkpoints; a fit resumes from the one that it finds there"
    )
    checkpoint_interval: int | None = setting(
        None,
        int,
        "rounds between checkpoints; automatic: as often as takes a tenth of the time",
        least=1,
        most=_INT32,
    )
    scratch_dir: str | None = setting(
        None,
        str,
        "folder that all executors reach: for a model that stays off the driver until it is saved, "
        "and for weights in transit",
    )
    execution: str = setting(
        "replicated",
        str,
        "each partition trains a copy of the model (replicated), or some of its columns (sharded)",
        choices=("replicated", "sharded"),
    )
    model_placement: str | None = setting(
        None,
        str,
        "where replicas' changes are merged and the model lives; automatic: by its size, and "
        "the cluster's cores and memory",
        choices=("driver", "executors"),
    )
    frame_size: int | None = setting(
        None,
        int,
        "tokens that shards score at once; automatic: up to 2,048, by the size of the vocabulary",
        least=1,
        most=1 << 18,
    )
    shard_port: int | None = setting(
        None,
        int,
        "shards and owners listen on the first free port from here; automatic: any free port",
        least=1,
        most=65_535,
    )
    shard_timeout: float = setting(
        900.0,
        float,
        "seconds that a shard or owner waits for a silent one before the stage fails",
        above=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        hs, negative, execution, device = map(named, ("hs", "negative", "execution", "device"))
        if not self.uses_tree and not self.negative:
            raise InputError(
                f"{hs} is off and {negative} is 0, so nothing would train; set one of them"
            )
        if self.sharded and (self.num_partitions or 1) > self.vector_size:
            raise InputError(
                f"{self.num_partitions} shards cannot share {self.vector_size} columns; lower "
                f"{named('numPartitions')}"
            )
        if 0 < self.max_n < self.min_n:
            raise InputError(
                f"{named('maxN')} is {self.max_n}, which is below {named('minN')} = {self.min_n}"
            )
        if self.trains_documents:
            self.check_takes_bags("document vectors")
        if self.max_n:
            self.check_takes_bags(f"subwords ({named('maxN')})")
        if self.features:
            self.check_takes_bags("features")
        if self.device == "cuda" and self.sharded:
            raise InputError(
                f"{execution} 'sharded' does not run on {device} 'cuda'; set {execution} to "
                f"'replicated', or {device} to 'cpu'"
            )
        if self.device == "cuda" and self.vector_size > _WIDEST_ON_GPU:
            raise InputError(
                f"{device} 'cuda' takes a {named('vectorSize')} of at most {_WIDEST_ON_GPU:,}, not "
                f"{self.vector_size:,}; lower it, or set {device} to 'cpu'"
            )

    def _defaults(self) -> dict[str, Any]:
        return super()._defaults() | preset_params(self.preset)

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        return super().from_params({**preset_params(params.get("preset")), **params})

    def to_params(self) -> dict[str, Any]:
        """Leaves out what the preset chooses, and so will choose again."""
        params = super().to_params().items()
        return {name: value for name, value in params if value is not None or name not in AUTOMATIC}

    def for_corpus(self, words: int, tokens: int) -> Self:
        """Returns the settings with the preset's choices for a corpus of that size."""
        chosen = PRESETS[self.preset].chosen(words, tokens) if self.preset else {}
        return self.from_params(chosen | self.to_params())

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings that a preset may choose, by Param name."""
        return dict(zip(AUTOMATIC, (self.max_iter, self.sample), strict=True))

    @property
    def sample_threshold(self) -> float:
        assert self.sample is not None, "a preset's choice is known once the corpus is counted"
        return self.sample

    @property
    def epochs(self) -> int:
        assert self.max_iter is not None, "a preset's choice is known once the corpus is counted"
        return self.max_iter

    def check_takes_bags(self, what: str) -> None:
        """Refuses inputs of several rows where the kernel does not compose them."""
        execution, device = named("execution"), named("device")
        if self.sharded:
            raise InputError(
                f"{execution} 'sharded' does not train {what}; set {execution} to 'replicated', "
                f"with {named('modelPlacement')} 'executors' for a large model"
            )
        if self.device == "cuda":
            raise InputError(f"{device} 'cuda' does not train {what}; set {device} to 'cpu'")

    @property
    def words_are_inputs(self) -> bool:
        return True

    @property
    def learns_score(self) -> bool:
        """Whether the fit counts its sessions, and learns the weights of `recommend`'s score."""
        return bool(self.transitions or self.preset == "sessions") and not self.trains_documents

    @property
    def uses_tree(self) -> bool:
        return not self.negative if self.hs is None else self.hs

    @property
    def window(self) -> int:
        return self.max_sentence_length if self.window_type == "row" else self.window_size

    @property
    def sharded(self) -> bool:
        return self.execution == "sharded"

    @property
    def cbow(self) -> bool:
        return self.architecture == "cbow"

    def warn_of_idle_settings(self, validating: bool) -> None:
        may_snapshot = self.scratch_dir and self.model_placement != "driver"
        idle = {
            "negativeExponent": not self.negative and f"{named('negative')} is 0",
            "cbowGradient": not self.cbow and f"{named('architecture')} is skipgram",
            "windowSize": self.window_type == "row" and f"{named('windowType')} is row",
            **dict.fromkeys(("minN", "buckets"), not self.max_n and f"{named('maxN')} is 0"),
            "numThreads": self.device == "cuda" and f"{named('device')} is cuda",
            "transitions": self.trains_documents and "the vectors are of documents",
            "treeDir": not self.uses_tree and f"{named('hs')} is off",
            "validationInterval": not validating and "nothing is held out",
            "merge": (self.sharded and f"{named('execution')} is sharded")
            or (self.num_partitions == 1 and f"{named('numPartitions')} is 1"),
            "frameSize": not self.sharded and f"{named('execution')} is replicated",
            "modelPlacement": self.sharded and f"{named('execution')} is sharded",
            **dict.fromkeys(
                ("shardPort", "shardTimeout"),
                not self.sharded
                and self.model_placement == "driver"
                and f"{named('modelPlacement')} is driver",
            ),
            "checkpointInterval": not (self.checkpoint_dir or self.sharded or may_snapshot)
            and f"{named('checkpointDir')} is not set",
        }
        self.warn_of_idle(idle)


DECLARED = declarations(Settings)
"""By Param name."""


@dataclass(frozen=True, kw_only=True)
class DocumentSettings(Settings):
    """With the architecture skipgram a document predicts its words (DBOW), and with cbow it joins
    the mean of each window (DM)."""

    trains_documents: ClassVar[bool] = True

    max_iter: int | None = same_setting(Settings, "max_iter", default=10)
    negative: int = same_setting(Settings, "negative", default=5)
    sample: float | None = same_setting(Settings, "sample", default=1e-3)
    train_words: bool = setting(
        False, bool, "in DBOW, train the words' vectors by skip-gram too; cbow always trains them"
    )
    inference_iter: int | None = setting(
        None,
        int,
        "epochs in which a new document's vector is inferred; automatic: maxIter, and at least 10",
        least=1,
        most=1_000_000,
    )

    @property
    def words_are_inputs(self) -> bool:
        return self.train_words or self.cbow

    @property
    def inference_epochs(self) -> int:
        return self.inference_iter or max(self.epochs, _LEAST_INFERENCE_EPOCHS)

    def warn_of_idle_settings(self, validating: bool) -> None:
        super().warn_of_idle_settings(validating)
        of_words = ("windowSize", "windowType", "windowSide", "maxN")
        self.warn_of_idle(
            dict.fromkeys(of_words, not self.words_are_inputs and f"{named('trainWords')} is off")
        )


DOCUMENT_DECLARED = declarations(DocumentSettings)
"""By Param name."""
