import math

import numpy as np
import pytest

from sparkw2v.errors import InputError
from sparkw2v.topics.model import customers_of, is_legal
from sparkw2v.topics.words import WordLists
from tests.topics.helpers import (
    HELD_OUT,
    ROWS,
    K,
    assert_same_topics,
    encoded,
    fit_topics,
    planted_topics,
)

BY_PLANTED_TOPIC = WordLists(backoff={word: word[:2] for row in ROWS for word in row})


def fit_past_local_optima(*arguments, **params):
    """About one chain in six merges two planted topics, and which one depends on the CPU."""
    for seed in (2, 3, 4):
        model = fit_topics(*arguments, seed=seed, **params)
        if all(len(sources) == 1 for sources in planted_topics(model)):
            break
    return model


@pytest.fixture(scope="module")
def model():
    return fit_past_local_optima(maxIter=80)


def perplexity(model):
    likelihood, tokens = model.completion(*encoded(model, HELD_OUT), 20, 1)
    return math.exp(-likelihood / tokens)


def likelihoods_of(model):
    return [sweep["logLikelihood"] for sweep in model.training["sweeps"]]


def test_planted_topics_are_recovered(model):
    assert sorted(planted_topics(model), key=min) == [{topic} for topic in range(K)]
    likelihoods = likelihoods_of(model)
    assert likelihoods[-1] > likelihoods[1] + 0.5
    assert model.counts.samples == 10 and model.sizes.sum() == pytest.approx(16_000, abs=K)


def test_sixteen_partitions_do_as_well_as_one(model):
    many = fit_past_local_optima(maxIter=80, numPartitions=16, threads=1)
    assert perplexity(many) == pytest.approx(perplexity(model), rel=0.02)


def test_new_documents_get_their_topics(model):
    mixtures = model.mixtures(*encoded(model, HELD_OUT), 20, 1)
    np.testing.assert_allclose(mixtures.sum(1), 1)
    found = [min(planted_topics(model)[topic]) for topic in mixtures.argmax(1)]
    assert found == [number % K for number in range(len(HELD_OUT))]


def test_a_mixture_depends_on_known_words_alone(model):
    rows = [[], ["unseen"], HELD_OUT[0], ["unseen", *HELD_OUT[0]], HELD_OUT[1]]
    mixtures = model.mixtures(*encoded(model, rows), 20, 1)
    for row, mixture in zip(rows, mixtures, strict=True):
        np.testing.assert_array_equal(model.mixtures(*encoded(model, [row]), 20, 1)[0], mixture)
    np.testing.assert_array_equal(mixtures[[0, 2]], mixtures[[1, 3]])
    np.testing.assert_allclose(mixtures[0], 1 / K, atol=0.06)


@pytest.mark.parametrize("shared", [True, False])
def test_word_chances_are_those_that_the_kernel_samples_from(shared):
    """For a document of one word, the posterior is the base times the word's chances."""
    lists = WordLists(backoff={f"t{t}w{w}": f"w{w % 4}" for t in range(K) for w in range(25)})
    model = fit_topics(lists=lists, sharedTopics=shared, sharedWords=shared, resampleInterval=0)
    chances = model.chances(np.arange(len(model.vocabulary)))
    np.testing.assert_allclose(chances.sum(0), 1)
    base, mixture = model.mixtures(np.array([40], np.int32), np.array([0, 1]), 200_000, 1)
    posterior = base * chances[40] / (base @ chances[40])
    np.testing.assert_allclose(mixture, (0.5 * posterior + 1.5 * base) / 2, atol=0.002)


@pytest.mark.parametrize("lists", [None, BY_PLANTED_TOPIC])
@pytest.mark.parametrize("count", [3, 60, 1000])
def test_best_words_are_the_likeliest(lists, count):
    model = fit_topics(ROWS[:40], lists, k=30)
    every = model.chances(np.arange(len(model.vocabulary))).T
    rows, chances = model.best_words(count)
    np.testing.assert_array_equal(chances, -np.sort(-every)[:, :count])
    np.testing.assert_array_equal(chances, np.take_along_axis(every, rows, 1))
    assert all(len(set(own)) == len(own) for own in rows)


def test_best_documents_are_quoted_with_their_stop_words():
    rows = [[], *(["the", *row] for row in ROWS)]
    model = fit_past_local_optima(rows, WordLists(["the"]), maxIter=60, numPartitions=3)
    assert "the" not in model.vocabulary.words.to_pylist()
    for (topic,), examples in zip(planted_topics(model), model.training["examples"], strict=True):
        assert len(examples) == 3
        for example in examples:
            assert example["text"] == " ".join(rows[example["row"]][:40])
            assert (example["row"] - 1) % K == topic and example["share"] > 0.9


def test_counts_are_legal_after_every_sweep():
    def check(model):
        assert is_legal(model.terms, model.counts)
        counts = customers_of(model.counts.cells).sum(1)[: len(model.vocabulary)]
        np.testing.assert_array_equal(counts, model.vocabulary.counts)

    model = fit_topics(ROWS[:60], BY_PLANTED_TOPIC, check, machines=3, numPartitions=12, samples=1)
    assert len(model.priors.words) == 2
    assert model.training["sweeps"][-1]["cells"] == model.counts.cells.nnz


@pytest.mark.parametrize("lists", [None, BY_PLANTED_TOPIC])
def test_threads_and_machines_change_nothing_and_the_seed_does(lists):
    model = fit_topics(lists=lists, numPartitions=5)
    for machines, threads in ((1, 1), (2, 2), (5, 1)):
        other = fit_topics(lists=lists, numPartitions=5, machines=machines, threads=threads)
        assert_same_topics(model, other)
        assert likelihoods_of(model) == likelihoods_of(other)
    assert model.priors != fit_topics(lists=lists, numPartitions=5, seed=2).priors


def test_priors_move_every_ten_sweeps_and_a_zero_discount_stays():
    seen = []
    fit_topics(watcher=lambda model: seen.append(model.priors), maxIter=21)
    assert seen[0] == ((0.5, 1), (0.5, 1), ((0.5, 1),))
    assert [n + 1 for n in range(1, 21) if seen[n] != seen[n - 1]] == [10, 20]
    documents, shared, (words,) = fit_topics(discount=0, sharedTopics=False).priors
    assert (documents.discount, shared, words.discount) == (0, None, 0) and words.strength != 1


def test_the_cutoff_brings_rarer_words_in():
    model = fit_topics(cutoffStart=30, cutoffEnd=26, cutoffInterval=2, numPartitions=2)
    cutoffs, counts = [30, 30, 29, 29, 28, 28, 27, 27, 26, 26, 26, 26], model.vocabulary.counts
    sampled = [sweep["tokens"] for sweep in model.training["sweeps"]]
    assert sampled == [counts[counts >= cutoff].sum() for cutoff in cutoffs]
    assert sampled[0] < sampled[-1] < counts.sum()
    with pytest.warns(match="falls only to 89"):
        fit_topics(cutoffStart=100)


def test_the_cap_samples_the_whole_of_a_long_document():
    rows = [["early"] * 500 + ["late"] * 500] * 20 + [["short"] * 3]
    model = fit_topics(rows, maxDocTerms=10, samples=1)
    early, late, short = customers_of(model.counts.cells).sum(1)
    assert (early + late, short) == (200, 3) and 70 < early < 130


def test_more_topics_and_partitions_than_documents():
    with pytest.warns(match="k = 50 is more than the 2 documents"):
        model = fit_topics([["a", "b", None], None, [], ["a"]], k=50, numPartitions=8)
    np.testing.assert_allclose(model.chances(np.arange(2)).sum(0), 1)
    assert model.training["documents"] == 2 and [] in model.training["examples"]


def test_integer_tokens_take_stop_words_and_back_off():
    model = fit_topics([[1, 2, 3, 3]] * 9, WordLists(["3"], {"2": "1"}))
    assert model.vocabulary.words.to_pylist() == [1, 2] and model.terms.starts == (0, 2, 3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k": 1}, "k must be a whole number from 2"),
        ({"discount": 1}, "discount must be"),
        ({"cutoffEnd": 3}, "the cutoff can only fall"),
        ({"cutoffStart": 10**6, "cutoffEnd": 10**6}, "no word reaches the last sweep's cutoff"),
        ({"earlyStoppingPatience": 2}, "needs held-out documents"),
        ({"validationFraction": 1e-9}, "holds out no document"),
        ({"dropTop": 150}, "leave none of the 150 words"),
        ({"memory": 1000}, "lower k or maxVocabSize"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_refusals(params, message):
    with pytest.raises(InputError, match=message):
        fit_topics(**params)
