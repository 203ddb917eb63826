"""Declares every setting of the topic model, once."""

import warnings
from dataclasses import dataclass

from sparkw2v.base.naming import named
from sparkw2v.base.settings_schema import Checked, declarations, setting
from sparkw2v.errors import InputError

LEAST_STRENGTH, MOST_STRENGTH, MOST_DISCOUNT = 0.01, 1e9, 0.99
_INT32, _INT64 = 2**31 - 1, 2**63 - 1


@dataclass(frozen=True, kw_only=True)
class TopicSettings(Checked):
    """The settings of a topic model's fit. None means automatic, or off."""

    k: int = setting(10, int, "topics", least=2, most=0x7FFF)
    max_iter: int = setting(200, int, "sweeps over the corpus", least=1, most=1_000_000)
    seed: int = setting(1, int, "random seed", least=-(2**63), most=_INT64)
    num_partitions: int | None = setting(
        None,
        int,
        "samplers that run at once; automatic: the task slots, or fewer for a small corpus",
        least=1,
        most=10_000,
    )
    min_count: int = setting(
        5, int, "times a token must appear to enter the vocabulary", least=0, most=_INT64
    )
    max_vocab_size: int | None = setting(
        None, int, "keep only this many of the most frequent words", least=1, most=_INT32
    )
    stop_words: str | None = setting(
        None, str, "words to drop: english, a file of them, or english,FILE for both"
    )
    drop_top: int = setting(
        0, int, "also drop this many of the most frequent words", least=0, most=_INT32
    )
    discount: float = setting(
        0.5, float, "every process's discount at first; 0 stays 0", least=0, most=MOST_DISCOUNT
    )
    strength: float = setting(
        1.0, float, "every process's strength at first", least=LEAST_STRENGTH, most=MOST_STRENGTH
    )
    resample_interval: int = setting(
        10,
        int,
        "sweeps between draws of the discounts and strengths; 0 keeps them fixed",
        least=0,
        most=_INT32,
    )
    shared_topics: bool = setting(
        True, bool, "learn the documents' base over topics; otherwise it is uniform"
    )
    shared_words: bool = setting(
        True, bool, "learn the topics' base over words; otherwise it is uniform"
    )
    backoff_file: str | None = setting(
        None, str, "file of lines with a term, a tab and a coarser term to back off to"
    )
    cutoff_start: int = setting(
        0, int, "at first, sample only words with at least this count", least=0, most=_INT64
    )
    cutoff_end: int = setting(0, int, "the count at which the cutoff stops", least=0, most=_INT64)
    cutoff_interval: int = setting(
        1, int, "sweeps before the cutoff falls by one", least=1, most=_INT32
    )
    max_doc_terms: int | None = setting(
        None,
        int,
        "train on a random sample of this many tokens of a longer document",
        least=1,
        most=_INT32,
    )
    samples: int = setting(
        10,
        int,
        "states from the last quarter of the sweeps that the model averages",
        least=1,
        most=1000,
    )
    inference_iter: int = setting(
        40, int, "sweeps over a new document to find its topics", least=1, most=1_000_000
    )
    validation_fraction: float = setting(
        0.0,
        float,
        "share of the documents held out for the validation perplexity",
        least=0,
        most=0.5,
    )
    validation_interval: int = setting(10, int, "sweeps between validations", least=1, most=_INT32)
    early_stopping_patience: int | None = setting(
        None,
        int,
        "after this many validations with no new best, make only the sweeps that are averaged",
        least=1,
        most=_INT32,
    )
    checkpoint_dir: str | None = setting(
        None, str, "folder for checkpoints; a fit resumes from the one that it finds there"
    )
    checkpoint_interval: int | None = setting(
        None,
        int,
        "sweeps between checkpoints; automatic: as often as takes a tenth of the time",
        least=1,
        most=_INT32,
    )
    shard_port: int | None = setting(
        None,
        int,
        "on Spark, samplers listen on the first free port from here; automatic: any free port",
        least=1,
        most=65_535,
    )
    shard_timeout: float = setting(
        900.0,
        float,
        "seconds that a sampler waits for a silent one before the stage fails",
        above=0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.early_stopping_patience and not self.validation_fraction:
            raise InputError(
                f"{named('earlyStoppingPatience')} needs held-out documents; set "
                f"{named('validationFraction')}"
            )
        if self.cutoff_end > self.cutoff_start:
            raise InputError(
                f"the cutoff can only fall, but {named('cutoffEnd')} = {self.cutoff_end} is above "
                f"{named('cutoffStart')} = {self.cutoff_start}; raise {named('cutoffStart')}, or "
                f"use {named('minCount')}"
            )

    def cutoff(self, sweep: int) -> int:
        """Returns the least count of a word that this sweep samples. Sweeps count from 1."""
        return max(self.cutoff_start - (sweep - 1) // self.cutoff_interval, self.cutoff_end)

    def resamples_after(self, sweep: int) -> bool:
        """Says whether the priors are drawn again after this sweep."""
        return bool(self.resample_interval) and sweep % self.resample_interval == 0

    def validates_after(self, sweep: int) -> bool:
        """Says whether the held-out documents are scored after this sweep."""
        return bool(self.validation_fraction) and sweep % self.validation_interval == 0

    def warn_of_idle_settings(self) -> None:
        """Warns of settings that have no effect, and of a cutoff that never reaches its end."""
        self.warn_of_idle(
            {
                "cutoffInterval": self.cutoff_start == self.cutoff_end and "the cutoff is fixed",
                "validationInterval": not self.validation_fraction
                and f"{named('validationFraction')} is not set",
                "validationFraction": self.max_iter < self.validation_interval
                and f"{named('maxIter')} is below {named('validationInterval')}",
                "checkpointInterval": not self.checkpoint_dir
                and f"{named('checkpointDir')} is not set",
            }
        )
        if (last := self.cutoff(self.max_iter)) > max(self.cutoff_end, self.min_count):
            warnings.warn(
                f"the cutoff falls only to {last} in {self.max_iter} sweeps, so rarer words are "
                f"never sampled; lower {named('cutoffStart')} or {named('cutoffInterval')}, or "
                f"raise {named('maxIter')}",
                stacklevel=2,
            )


DECLARED = declarations(TopicSettings)
"""The declaration of each setting, by Param name."""
