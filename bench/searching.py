"""Search, in process and as a command. A wrong answer of ours stops the run."""

import compileall
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import click

import ef_cli
import ef_query
import ef_store
from bench import needles
from bench.measure import EF, Figure, milliseconds, percentile, process_milliseconds
from bench.peers import HITS, Fts5, Scan, ripgrep_milliseconds
from ef_query import Reader
from ef_store import Store

REPEATS = 3
PROCESS_RUNS = 21
BARE_PYTHON = "import tantivy, pydantic, zstandard, click\nclass M(pydantic.BaseModel):\n    x: int"


class Trial:
    def __init__(self, store: Path, count: int, seed: int) -> None:
        self._store = store
        self.scan = Scan(store)
        self._kinds = needles.draw([text for _, text in self.scan.rows], count, seed)
        self._needles = [needle for found in self._kinds.values() for needle in found]

    def beside_fts5(self, peer: Fts5, folder: Path) -> Iterator[Figure]:
        first, ours = self._time_ours(self._store, self.scan)
        their_first = {needle: milliseconds(partial(peer.newest, needle)) for needle in self._needles}
        theirs = {
            n: median(milliseconds(partial(peer.newest, n)) for _ in range(REPEATS)) for n in self._needles
        }
        wrong = sum(peer.newest(needle) != self.scan.newest(needle) for needle in self._needles)
        click.echo(f"{len(self._needles)} needles; answers unlike the scan's: ours 0, FTS5 {wrong}", err=True)
        for name, a, b, targets in (
            ("warm", ours, theirs, (0.5, 1)),
            ("first", first, their_first, (None, None)),
        ):
            for label, share, target in zip(("median", "95th percentile"), (0.5, 0.95), targets, strict=True):
                pair = (percentile(list(times.values()), share) for times in (a, b))
                yield Figure(f"{name} search, {label}", next(pair), next(pair), "ms", "FTS5", target)
        for kind, found in self._kinds.items():
            pair = (median(times[needle] for needle in found) for times in (ours, theirs))
            yield Figure(f"warm median, {kind}", next(pair), next(pair), "ms", "FTS5")
        yield Figure("warm search, median", median(ours.values()), self._ripgrep(folder), "ms", "ripgrep")

    def at_ten_times(self, store: Path, folder: Path) -> Iterator[Figure]:
        before = self._time_ours(self._store, self.scan)
        after = self._time_ours(store, Scan(store))
        (first, warm), (first_now, warm_now) = (
            [median(times.values()) for times in run] for run in (before, after)
        )
        yield Figure("ten times the corpus, warm median", warm_now, warm, "ms", "the corpus", 3)
        yield Figure("ten times the corpus, first median", first_now, first, "ms", "the corpus")
        yield Figure(
            "ten times the corpus, warm median", warm_now, self._ripgrep(folder), "ms", "ripgrep", 1 / 30
        )

    def whole_process(self) -> Figure:
        for package in (ef_cli, ef_query, ef_store):  # as installing does; the yardstick's packages are
            compileall.compile_dir(package.__path__[0], quiet=1)
        ours, bare = [], []
        for needle in self._some_needles(PROCESS_RUNS):
            ours.append(process_milliseconds([*EF, "search", "--store", self._store, "-F", "--", needle]))
            bare.append(process_milliseconds([sys.executable, "-c", BARE_PYTHON]))
        return Figure("`ef search`, whole process", median(ours), median(bare), "ms", "bare Python", 1.5)

    def _time_ours(self, store: Path, scan: Scan) -> tuple[dict[str, float], dict[str, float]]:
        """Each needle's first search in this process, and then the median of its repeats."""
        search = partial(Reader(Store(store)).search, limit=HITS, literal=True)
        search("warm up")
        first = {needle: milliseconds(partial(search, needle)) for needle in self._needles}
        warm = {n: median(milliseconds(partial(search, n)) for _ in range(REPEATS)) for n in self._needles}
        for needle in self._needles:
            answer = [hit.ref for hit in search(needle).hits if hit.kind == "raw"]
            if answer != [scan.rows[row][0] for row in scan.newest(needle)]:
                raise click.ClickException(f"our answer for {needle!r} differs from the scan's")
        return first, warm

    def _ripgrep(self, folder: Path) -> float:
        return median(ripgrep_milliseconds(needle, folder) for needle in self._some_needles(PROCESS_RUNS))

    def _some_needles(self, count: int) -> list[str]:
        return self._needles[:: max(1, len(self._needles) // count)]
