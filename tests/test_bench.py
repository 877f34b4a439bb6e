"""The benchmark runs and checks its answers. What it measures is never asserted."""

import json
import shutil
import subprocess
import sys

import click
import pytest
from helpers import ROOT

from bench.searching import Trial


def test_it_runs_on_a_small_generated_history():
    if not (shutil.which("rg") and shutil.which("zstd")):
        pytest.skip("ripgrep or zstd is not installed")
    options = ["--megabytes", "0.4", "--needles", "1", "--only", "corpus", "--only", "prepare", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "bench", *options], capture_output=True, text=True, cwd=ROOT, check=True
    )
    names = {json.loads(line)["name"] for line in done.stdout.splitlines()}
    assert {
        "import, until searchable",
        "warm median, two Han characters",
        "`prepare`, between folds",
    } <= names
    assert "7 needles" in done.stderr


def test_a_wrong_answer_stops_it(story, tmp_path):
    trial = Trial(story.path, 3, seed=1)
    story.forget("decimal-migration")
    with pytest.raises(click.ClickException, match="differs from the scan"):
        list(trial.at_ten_times(story.path, tmp_path))
