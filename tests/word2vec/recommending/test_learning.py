"""What a fit on sessions learns, stores and updates."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sparkw2v import Vectors, evaluate_recommendations
from sparkw2v.errors import InputError
from tests.helpers import assert_same_bits, total
from tests.shops import DAY, assert_same_score, events, train, visits

ROWS, LATER = visits(4000), visits(500, seed=1)


@pytest.fixture(scope="module")
def shop():
    return train(ROWS)


def share_seen(vectors, **options):
    offers = ({item for item, _ in vectors.recommend(row, **options)} for row in LATER[:100])
    return np.mean([bool(offered & {*row}) for offered, row in zip(offers, LATER, strict=False)])


def test_the_score_learns_which_way_visitors_go(shop):
    blend = shop._embedding.score.blend
    assert blend.after > 2 * max(blend.before, 0)
    ahead = [shop.recommend([f"s3-{place}"], 1)[0][0] == f"s3-{place + 1}" for place in range(19)]
    assert np.mean(ahead) > 0.7


def test_the_decay_is_as_slow_as_older_items_are_telling():
    random = np.random.default_rng(0)
    links, walks = random.integers(400, size=(400, 30)), [random.integers(400, size=6000)]
    for _ in range(7):
        walks.append(links[walks[-1], random.integers(30, size=6000)])
    shelves = random.integers(40, size=(6000, 1)) * 10 + random.integers(10, size=(6000, 8))
    strays = np.where(
        random.random(shelves.shape) < 0.5, random.integers(400, size=(6000, 8)), shelves
    )
    short, long = (
        train(rows)._embedding.score.blend.decay for rows in (np.transpose(walks), strays)
    )
    assert short <= 0.35 and long >= 0.7


def test_the_vectors_fill_in_where_counts_are_silent():
    sparse = [row[:2] for row in ROWS[:1200]]
    found = evaluate_recommendations(train(sparse, max_iter=60), sparse, LATER)["hit_rate"]
    assert found["model"] > found["counts"] + 0.05 > found["best_sellers"] + 0.3


def test_repeats_are_offered_as_far_as_the_log_has_them(shop):
    with_one = train([*ROWS, ["s0-0", "s0-1", "s0-0"]])
    returning = train(visits(4000, returning=0.5))
    assert share_seen(shop) == share_seen(with_one) == share_seen(returning, repeats=False) == 0
    assert share_seen(returning) > 0.9 < share_seen(shop, repeats=True)
    assert "s0-1" in dict(shop.recommend(["s0-1"], 20, repeats=True))


@pytest.mark.parametrize(
    "changes",
    [{"transitions": 0}, {"negative": 0}, {"execution": "sharded", "num_partitions": 2}],
    ids=str,
)
def test_other_models_learn_a_score_of_the_parts_that_they_have(changes):
    model = train(ROWS, **changes)
    assert model._embedding.score is not None
    assert evaluate_recommendations(model, ROWS, LATER)["hit_rate"]["model"] > 0.85


def test_every_epoch_trains_all_but_the_held_sessions(shop):
    training = shop._embedding.training
    assert 0 < training["heldOutTokens"] < 0.12 * training["tokens"]
    assert total(shop._embedding, "tokens") == 6 * (training["tokens"] - training["heldOutTokens"])


def test_a_stopped_fit_resumes_to_the_same_score(tmp_path):
    def stop(record):
        if record["round"] == 3:
            raise KeyboardInterrupt

    rounds = {"rounds_per_epoch": 1}
    saving = {"checkpoint_dir": tmp_path, "checkpoint_interval": 1, **rounds}
    with pytest.raises(KeyboardInterrupt):
        train(ROWS, callback=stop, **saving)
    resumed, whole = train(ROWS, **saving)._embedding, train(ROWS, **rounds)._embedding
    assert_same_bits(resumed, whole)
    assert_same_score(resumed, whole)


def test_the_score_outlasts_saving_mapping_and_aligning(shop, tmp_path):
    shop.save(tmp_path / "model")
    shop.export(tmp_path / "mapped", "mapped")
    mapped = Vectors.load(tmp_path / "mapped", "mapped")
    mapped.save(tmp_path / "again")
    assert not mapped._embedding.score.transitions.strength.flags.writeable
    loaded = [Vectors.load(tmp_path / name) for name in ("model", "again")]
    for other in (*loaded, mapped, Vectors.load(tmp_path / "model", outputs=False)):
        assert_same_score(other._embedding, shop._embedding)
        assert other.recommend(LATER[0]) == shop.recommend(LATER[0])
    rotated = shop.aligned_to(train(ROWS, seed=5))
    assert dict(rotated.recommend(LATER[0])) == pytest.approx(dict(shop.recommend(LATER[0])), 1e-4)
    first = Vectors.load(tmp_path / "model", limit=300)
    assert first.recommend(first.words[:2]) == shop.recommend(first.words[:2], among=first.words)


@pytest.mark.parametrize("change", [{"decay": 2}, {"vectors": 0}, {"after": "1"}, {"seen": None}])
def test_a_damaged_score_is_refused(shop, tmp_path, change):
    shop.save(tmp_path / "model")
    manifest = json.loads((file := tmp_path / "model/manifest.json").read_text())
    file.write_text(json.dumps(manifest | {"score": manifest["score"] | change}))
    with pytest.raises(InputError, match=r"cannot read .*manifest"):
        Vectors.load(tmp_path / "model")


def test_followers_that_are_no_items_are_refused(shop, tmp_path):
    score = shop._embedding.score
    wrong = replace(score.transitions, follower=score.transitions.follower + 600)
    damaged = Vectors(replace(shop._embedding, score=replace(score, transitions=wrong)))
    damaged.save(tmp_path / "model")
    with pytest.raises(InputError, match="name an item that the model lacks"):
        Vectors.load(tmp_path / "model")
    with pytest.raises(ValueError, match="outside the vocabulary"):
        damaged.recommend(LATER[0])


@pytest.mark.filterwarnings("ignore:the corpus lacks much")
@pytest.mark.parametrize("recount", [False, True])
def test_transitions_follow_a_daily_update(shop, recount):
    today = [["s1-1", "new"]] * 60 + LATER
    data = ROWS + today if recount else today
    updated = train(data, initial_model=shop, max_iter=2, recount=recount)
    assert updated.recommend(["s1-1"], 1)[0][0] == "new"
    assert updated._embedding.score.blend == shop._embedding.score.blend
    fresh = train(ROWS + today, max_iter=0)
    ours, theirs = (model._embedding.score.transitions for model in (updated, fresh))
    assert ours.sessions[[updated.get_index(w) for w in fresh.words]].tolist() == [*theirs.sessions]
    assert np.sort(ours.after) == pytest.approx(np.sort(theirs.after), abs=1e-3)


def test_what_has_stopped_selling_fades():
    old = [["s0-0", "gone"]] * 300
    new = [
        row for at, row in enumerate(ROWS) for row in [row, ["s0-0", "now"]][: 1 + (at % 50 == 0)]
    ]
    log = events(old + new)
    timeless, fading = train(log), train(log, half_life=10 * DAY)
    assert timeless.recommend(["s0-0"], 1)[0][0] == timeless.recommend([], 2)[1][0] == "gone"
    assert fading.recommend(["s0-0"], 1)[0][0] == "now"
    assert "gone" not in dict(fading.recommend(["s0-0"], 5)) | dict(fading.recommend([], 100))
