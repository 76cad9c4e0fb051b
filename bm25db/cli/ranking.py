"""Commands that measure and improve the ranking."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from bm25db.cli.flags import PAGE, Database, Json, existing, from_json, pairs, search_flags, typed
from bm25db.cli.output import note, progress_bar, safe, show_json, show_table
from bm25db.errors import OptionError
from bm25db.evaluation.collection import load_collection
from bm25db.evaluation.compare import Comparison
from bm25db.evaluation.tuning import Tuning
from bm25db.query.options import SCORING

Dataset = Annotated[Path, Argument(help="A BEIR folder, or a TREC qrels file.")]
Split = Annotated[str, Option(help="Which judgments of a BEIR folder.")]
Queries = Annotated[Path | None, Option(help="The queries for a qrels file.")]
Metric = Annotated[str, Option(help="ndcg@K, precision@K, recall@K, map or mrr.")]
_SIDE = "Search options, as in 'k1=0.9 mode=hybrid', or as JSON."
_DECLARED = "if not what the model declares."
_SHOWN_QUERIES = 5


@search_flags(without=PAGE)
def evaluate(
    db: Database,
    dataset: Dataset,
    split: Split = "test",
    queries: Queries = None,
    k: Annotated[int, Option("--k", "-k", help="The cut-off of nDCG, precision and recall.")] = 10,
    depth: Annotated[int, Option(help="Hits for each query.")] = 1000,
    per_query: Annotated[bool, Option("--per-query", help="Show each query's metrics too.")] = False,
    run: Annotated[Path | None, Option(help="Write the hits to this TREC run file.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Measure the ranking on judged queries."""
    with existing(db) as index:
        result = index.evaluate(load_collection(dataset, split=split, queries=queries), k=k, depth=depth, **options)
    if run:
        result.write_run(run)
    if as_json:
        show_json(result.means | ({"per_query": result.per_query} if per_query else {}))
    else:
        rows = {**(result.per_query if per_query else {}), f"mean of {len(result.per_query)}": result.means}
        show_table([("query", *result.means), *((query, *values.values()) for query, values in rows.items())])


def compare(
    db: Database,
    dataset: Dataset,
    candidate: Annotated[str, Option(help=_SIDE)],
    baseline: Annotated[str, Option(help=f"{_SIDE} The defaults, unless given.")] = "",
    split: Split = "test",
    queries: Queries = None,
    metric: Metric = "ndcg@10",
    as_json: Json = False,
) -> None:
    """Test whether one configuration ranks better than another."""
    collection = load_collection(dataset, split=split, queries=queries)
    with existing(db) as index:
        result = index.compare(collection, _options_in(baseline), _options_in(candidate), metric=metric)
    if as_json:
        show_json(asdict(result) | {"significant": result.significant})
        return
    print(_verdict(metric, result))
    for label, changes in ("helped", result.helped), ("hurt", result.hurt):
        print(f"{len(changes)} queries {label}")
        show_table(("", f"{change:+.3f}", id, collection.queries[id][:90]) for id, change in changes[:_SHOWN_QUERIES])


def _options_in(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        return dict(from_json(text, "a configuration"))
    try:
        given = {name.replace("-", "_"): value for name, value in (item.split("=", 1) for item in shlex.split(text))}
    except ValueError:
        raise OptionError(f"a configuration reads like 'k1=0.9 fields=title=2,text', not {text!r}") from None
    return {name: pairs([value]) if name == "fields" else typed(value) for name, value in given.items()}


def _verdict(metric: str, result: Comparison) -> str:
    low, high = result.interval
    return (
        f"{metric}: {result.baseline:.4f} -> {result.candidate:.4f}, {result.difference:+.4f} "
        f"(95% interval {low:+.4f} to {high:+.4f}, p = {result.p_value:.4f}): "
        + ("significant" if result.significant else "within noise")
    )


def tune(
    db: Database,
    dataset: Dataset,
    split: Split = "train",
    queries: Queries = None,
    metric: Metric = "ndcg@10",
    save: Annotated[bool, Option("--save", help="Store the winner as the index's default.")] = False,
    as_json: Json = False,
) -> None:
    """Search for better k1, b and field weights, with cross-validation."""
    with existing(db) as index:
        with progress_bar("Tuning") as report:
            result = index.tune(load_collection(dataset, split=split, queries=queries), metric=metric, progress=report)
        if save:
            index.configure(**result.best)
    if as_json:
        show_json(asdict(result) | {"within_noise": result.within_noise, "saved": save})
        return
    _show_heat_map(result)
    weights = ",".join(f"{name}={weight:g}" for name, weight in result.best["fields"].items())
    print(safe(f"Best: --k1 {result.best['k1']:g} --b {result.best['b']:g} --fields {weights}" + ", saved" * save))
    print("On held-out queries,", _verdict(metric, result.comparison))


def _show_heat_map(result: Tuning) -> None:
    values = [value for row in result.grid.values() for value in row.values()]
    print("k1 \\ b" + "".join(f"{b:>8g}" for b in next(iter(result.grid.values()))))
    for k1, row in result.grid.items():
        heats = ((value - min(values)) / (max(values) - min(values) or 1) for value in row.values())
        cells = (
            typer.style(
                f" {'░▒▓█'[min(3, int(4 * heat))]}{value:.4f}",
                fg=16,
                bg=(255, 255 - int(140 * heat), 230 - int(230 * heat)),
            )
            for value, heat in zip(row.values(), heats, strict=True)
        )
        typer.echo(f"{k1:>6g}" + "".join(cells))


def embed(
    db: Database,
    model: Annotated[str | None, Option(help="An ONNX model's name on the Hugging Face Hub, or its folder.")] = None,
    fields: Annotated[list[str] | None, Option(help="The keys to embed, if not all searched ones.")] = None,
    query_prompt: Annotated[str | None, Option(help=f"What goes before a query, as in 'query: ', {_DECLARED}")] = None,
    document_prompt: Annotated[str | None, Option(help=f"What goes before a document, {_DECLARED}")] = None,
    pooling: Annotated[str | None, Option(help=f"mean, cls, max or lasttoken, {_DECLARED}")] = None,
    replace: Annotated[bool, Option("--replace", help="Discard vectors that were made in another way.")] = False,
    threads: Annotated[int | None, Option(help="How many threads run the model, if not one for each core.")] = None,
) -> None:
    """Store vectors for semantic and hybrid search. Resumes where it stopped."""
    with existing(db) as index, progress_bar("Embedding") as report:
        count = index.embed(
            model,
            fields=list(pairs(fields) or ()) or None,
            query_prompt=query_prompt,
            document_prompt=document_prompt,
            pooling=pooling,
            replace=replace,
            threads=threads,
            progress=report,
        )
    print(f"{count:,} embedded")


@search_flags(only=(*SCORING, "candidates"))
def train(
    db: Database,
    dataset: Annotated[Path | None, Argument(help="A BEIR folder or TREC qrels. Without it, the log is used.")] = None,
    split: Split = "train",
    queries: Queries = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Learn a ranker for --rerank learned. It is installed only if it gains on held-out queries."""
    collection = load_collection(dataset, split=split, queries=queries) if dataset else None
    with existing(db) as index, progress_bar("Training") as report:
        result = index.train(collection, progress=report, **options)
    if as_json:
        show_json(asdict(result))
        return
    show_table([("feature", "importance"), *(pair for pair in result.importances.items() if pair[1])])
    print(f"On {result.queries:,} held-out queries,", _verdict("ndcg@10", result.comparison))
    print("The ranker is installed." if result.installed else "The ranker gains nothing, so it is not installed.")


def log(
    db: Database,
    enable: Annotated[bool | None, Option("--enable/--disable", help="Start or stop logging searches.")] = None,
    days: Annotated[float, Option(help="With --enable, how long requests are kept.")] = 90,
    requests: Annotated[int, Option(help="With --enable, how many are kept.")] = 100_000,
    erase: Annotated[bool, Option("--erase", help="Erase what is logged.")] = False,
) -> None:
    """Print the feature log as JSON Lines, or switch or erase it."""
    with existing(db) as index:
        if enable:
            index.log.enable(days, requests)
        elif enable is False:
            index.log.disable()
        if erase:
            index.log.erase()
        if enable is None and not erase:
            for entry in index.log:
                show_json(entry)
            if not index.stats()["log"]:
                note("The log is off; --enable starts it.")


def feedback(
    db: Database,
    request_id: str,
    id: str,
    grade: Annotated[int | None, Option(help="How relevant the hit is, from 0, in place of a click.")] = None,
) -> None:
    """Record a click on a hit of a logged search."""
    with existing(db) as index:
        index.log.feedback(request_id, id, grade=grade)
