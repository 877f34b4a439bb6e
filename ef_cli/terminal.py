"""Printing. Whatever came from a history passes `safe` or `inline`, so it cannot drive the terminal."""

import contextlib
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pydantic import BaseModel

# C0 and C1 controls but tab and newline, and the marks that reorder text on a line.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: str) -> str:
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text.replace("\r\n", "\n"))


def inline(text: str) -> str:
    """For a name: a line break in it could forge a line of ours."""
    return safe(text).replace("\n", "\\n")


def dim(text: str) -> str:
    return click.style(text, dim=True)


def show(text: str = "") -> None:
    """Data, to stdout. Styles are dropped unless it is a terminal."""
    click.echo(text)


def note(text: str) -> None:
    """All else, to stderr."""
    click.echo(safe(text), err=True)


def suggest(label: str, *words: str) -> None:
    """The next command to type, quoted for the shell, on the store that this one was given."""
    context = click.get_current_context()
    store = context.params.get("store") or context.obj
    note(f"{label}: {inline(shlex.join(['ef', *(['--store', store] if store else []), *words]))}")


def show_json(model: "BaseModel") -> None:
    text = _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", model.model_dump_json())
    sys.stdout.buffer.write(f"{text}\n".encode())


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}Z"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """A callback for done and total, or None where stderr is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
