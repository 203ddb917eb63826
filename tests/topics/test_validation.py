import math

import pytest

from sparkw2v.topics.settings import TopicSettings
from sparkw2v.topics.validation import choose_last_sweep
from tests.topics.helpers import HELD_OUT, assert_same_topics, encoded, fit_topics

VALIDATING = {"validationFraction": 0.2, "validationInterval": 3, "numPartitions": 2}
STOPPING = VALIDATING | {"earlyStoppingPatience": 2, "maxIter": 500}


@pytest.fixture(scope="module")
def stopped():
    return fit_topics(**STOPPING)


def perplexities(model):
    key, sweeps = "validationPerplexity", model.training["sweeps"]
    return {sweep["sweep"]: sweep[key] for sweep in sweeps if key in sweep}


def test_held_out_documents_are_scored_and_never_trained(stopped):
    documents, found = stopped.training["documents"], perplexities(stopped)
    assert 290 < documents < 350 and stopped.training["sweeps"][-1]["tokens"] == 40 * documents
    assert list(found) == list(range(3, len(stopped.training["sweeps"]) + 1, 3))
    likelihood, tokens = stopped.completion(*encoded(stopped, HELD_OUT), 40, 1)
    first, *_, last = found.values()
    assert first > 1.2 * last and last == pytest.approx(math.exp(-likelihood / tokens), rel=0.1)


def test_a_fit_that_stops_early_is_a_shorter_fit(stopped):
    sweeps = len(stopped.training["sweeps"])
    shorter = fit_topics(**VALIDATING, maxIter=sweeps, machines=2, threads=1)
    assert sweeps < 200 and stopped.counts.samples > 1
    assert_same_topics(stopped, shorter)
    assert perplexities(stopped) == perplexities(shorter)
    assert (stopped.training["stoppedEarly"], shorter.training["stoppedEarly"]) == (True, False)


def test_a_resumed_fit_stops_where_it_would_have(stopped, tmp_path):
    def interrupt(model):
        if len(model.training["sweeps"]) == len(stopped.training["sweeps"]) - 2:
            raise KeyboardInterrupt

    params = STOPPING | {"checkpointDir": str(tmp_path), "checkpointInterval": 1}
    with pytest.raises(KeyboardInterrupt):
        fit_topics(watcher=interrupt, **params)
    assert_same_topics(fit_topics(**params), stopped)
    assert_same_topics(fit_topics(**params | {"maxIter": 900}), stopped)


@pytest.mark.parametrize(
    ("values", "more", "last"),
    [
        ([9, 8, 8.5, 7, 7.5], {}, 100),
        ([9, 8, 8.5, 7, 7.5, 7, 1], {}, 8),
        ([9, 8, 8.5, 7, 7.5, 7], {"max_iter": 7}, 7),
        ([1, 2, 3, 4, 5, 6], {"cutoff_start": 3}, 8),  # the cutoff ends in the fourth sweep
    ],
)
def test_patience_counts_from_the_best(values, more, last):
    given = {"max_iter": 100, "validation_fraction": 0.1, "early_stopping_patience": 2} | more
    history = [{"validationPerplexity": value} for value in values]
    assert choose_last_sweep(TopicSettings(**given), history) == last
