"""Scores a model on held-out sessions or events, for `sparkw2v evaluate`."""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain

import pyarrow as pa

from sparkw2v.cli.evaluation_options import score_result
from sparkw2v.cli.options import Result
from sparkw2v.corpus.readers.files import local_splits, read_locally
from sparkw2v.corpus.readers.inputs import Inputs
from sparkw2v.local.comparison import baselines_of, compare
from sparkw2v.word2vec.evaluation import ranking
from sparkw2v.word2vec.evaluation.cases import last_items
from sparkw2v.word2vec.evaluation.comparison import PROTOCOLS, RECENT, best_sellers
from sparkw2v.word2vec.evaluation.words import Score
from sparkw2v.word2vec.model import Embedding
from sparkw2v.word2vec.recommending.recommender import Overrides, check_has_items

log = logging.getLogger(__name__)

_TITLES = {
    "recommend": "recommend, from the history",
    "counting": "counting, from the history",
    "recommendFromLast": "recommend, from the last item",
    "countingFromLast": "counting, from the last item",
    "bestSellers": "recent best-sellers",
}
_COMPARED = {"model": "model", "counts": "logs of counts", "best_sellers": "recent best-sellers"}
_MEASURES = "hit_rate", "mrr", "ndcg", "precision", "recall", "coverage"


def add_recommending_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--protocol",
        choices=PROTOCOLS,
        help="show every measure, for returning users' later items (date), for each item of a "
        "session (prefixes), or for its last; needs --training",
    )
    parser.add_argument(
        "--repeats",
        action=argparse.BooleanOptionalAction,
        help="offer a history's own items (default: as the fit learnt; not by date)",
    )
    parser.add_argument(
        "--decay",
        type=float,
        metavar="X",
        help="each older item's weight against the next (default: as the fit learnt; 1 by date)",
    )


def score_sessions(model: Embedding, later: Inputs, arguments: argparse.Namespace) -> list[Result]:
    """Scores under `--protocol` if there is one, and otherwise each session's last item."""
    check_has_items(model)
    overrides, top = Overrides(arguments.repeats, arguments.decay), arguments.top
    earlier = _batches(replace(later, paths=tuple(arguments.training or ())))
    if arguments.protocol:
        found = compare(model, earlier, _batches(later), top, arguments.protocol, overrides)
        return _compared(found, top)
    rankers = {"neighbours": ranking.by_neighbours(model, arguments.score)}
    if (counts := model.vocabulary.counts) is not None:
        rankers["popularity"] = ranking.by_model(best_sellers(model.vocabulary, counts))
    models = {"recommend": model} if arguments.training or counts is not None else {}
    if arguments.training:
        counted = baselines_of(earlier)
        models["counting"] = counted["counts"]
        rankers["bestSellers"] = ranking.by_model(counted["best_sellers"], overrides)
    else:
        log.info("popularity is easy to beat; to compare with counting, add --training FILE")
    for name, each in models.items():
        rankers[name] = ranking.by_model(each, overrides)
        rankers[f"{name}FromLast"] = rankers[name]._replace(from_last=True)
    cases = map(last_items, read_locally(later))
    return _of_last_items(ranking.rankings(rankers, cases, top), " ".join(later.paths), top)


def _batches(inputs: Inputs) -> Iterator[pa.Array]:
    yield from chain.from_iterable(local_splits(inputs.for_baselines(RECENT)))


def _compared(found: dict[str, ranking.Ranking], top: int) -> list[Result]:
    results: list[Result] = []
    names = "".join(f"{measure.replace('_', ' '):>11}" for measure in _MEASURES)
    header = f"{found['model'].cases:,} cases, at {top}".ljust(24) + f"{names}\n"
    for name, each in found.items():
        line = _COMPARED[name].ljust(24) + "".join(f"{getattr(each, m):11.2%}" for m in _MEASURES)
        results.append(({"recommender": name, "top": top, **asdict(each)}, header + line))
        header = ""
    return results


def _of_last_items(found: dict[str, ranking.Ranking], files: str, top: int) -> list[Result]:
    """Gives a result for each measure of the last item's neighbours. The other rankers' scores are
    further keys of its record, and a table under the last line."""
    own, results = found.pop("neighbours"), []
    for measure, style in (("hit_rate", ".1%"), ("ndcg", ".3f")):
        values = {name: getattr(each, measure) for name, each in found.items()}
        score = Score(getattr(own, measure), own.known, own.cases)
        shown = f"at {top} {score.value:{style}}"
        if "popularity" in values:
            shown += f", by popularity {values['popularity']:{style}}"
        record, line = score_result(files, measure.replace("_", " "), score, shown)
        results.append(({**record, "top": top, "popularity": None, **values}, line))
    if rows := [(title, found[name]) for name, title in _TITLES.items() if name in found]:
        line += f"\n  {f'at {top}':<30}hit rate   ndcg    mrr"
        for title, each in rows:
            line += f"\n  {title:<30}{each.hit_rate:8.1%}  {each.ndcg:.3f}  {each.mrr:.3f}"
        results[-1] = results[-1][0], line
    return results
