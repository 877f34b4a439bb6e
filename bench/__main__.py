"""Run every measure, beside its peer, and print one table."""

import json
import os
import platform
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from bench import corpus, growth, importing, searching
from bench.measure import Figure
from bench.peers import Fts5

PARTS = ("corpus", "tenfold", "bundles", "prepare", "gigabyte")


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--megabytes", default=100.0, help="The size of the history generated if no folder is given.")
@click.option("--needles", default=30, help="Of each kind.")
@click.option("--seed", default=1)
@click.option(
    "--only", multiple=True, type=click.Choice(PARTS), help="Default: all, which needs 5 GB of disk."
)
@click.option("--json", "as_json", is_flag=True)
def main(
    folder: Path | None, megabytes: float, needles: int, seed: int, only: tuple[str, ...], as_json: bool
) -> None:
    """Measure Epistemic Fold beside SQLite FTS5 and ripgrep, on the histories in FOLDER."""
    if not shutil.which("rg") or not shutil.which("zstd"):
        raise click.UsageError("the peers `rg` and `zstd` must be on the PATH")
    click.echo(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}",
        err=True,
    )
    with tempfile.TemporaryDirectory(prefix="ef-bench-") as scratch:
        work = Path(scratch)
        folder = folder or corpus.generate(work / "generated", int(megabytes * 1e6), seed)
        if not as_json:
            click.echo("| Measure | Ours | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|")
        for figure in _figures(folder, work, needles, seed, only or PARTS):
            click.echo(json.dumps({**figure._asdict(), "met": figure.met}) if as_json else figure.row())


def _figures(folder: Path, work: Path, needles: int, seed: int, parts: tuple[str, ...]) -> Iterator[Figure]:
    store = work / "store"
    imported = importing.run_import(folder, store)
    trial = searching.Trial(store, needles, seed)
    if "corpus" in parts:
        peer = Fts5(work / "peer.db", [text for _, text in trial.scan.rows])
        yield from importing.figures(imported, peer, folder, store)
        yield from trial.beside_fts5(peer, folder)
        yield trial.whole_process()
    if "tenfold" in parts:
        larger = corpus.multiply(store, work / "tenfold", 10)
        yield importing.memory("ten times the corpus", importing.run_import(larger, work / "larger"))
        yield from trial.at_ten_times(work / "larger", larger)
        shutil.rmtree(work / "larger")
        shutil.rmtree(larger)
    if "bundles" in parts:
        yield from growth.many_bundles(work)
    if "prepare" in parts:
        yield from growth.idle_prepare(store, work)
    if "gigabyte" in parts:
        huge = corpus.one_transcript(store, work / "huge.jsonl", 10**9)
        yield importing.memory("one 1 GB transcript", importing.run_import(huge, work / "huge"))


main()
