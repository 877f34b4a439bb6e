"""The options that commands share, and the objects that they name."""

import contextlib
import os

import click

from ef_query import Reader
from ef_store import NotFound, Store

store_option = click.option(
    "--store", metavar="PATH", help="The archive. Default: $EF_STORE, else your data folder."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
session_option = click.option(
    "--session", metavar="ID", help="Only this session: its id, or a unique prefix."
)
project_option = click.option("--project", metavar="NAME", help="Only this project: its whole name, or `.`.")
cursor_option = click.option("--cursor", metavar="C", help="Go on from the previous page.")


def open_store(path: str | None) -> Store:
    """`--store` may come before the command's name or after it."""
    return Store(path or click.get_current_context().obj)


def open_reader(path: str | None, session: str | None = None, project: str | None = None) -> Reader:
    store = open_store(path)
    return Reader(store, session=session and whole_id(store, session), project=project_named(project))


def project_named(name: str | None) -> str | None:
    return os.path.abspath(name) if name and name.split("/")[0] in (".", "..") else name


def whole_id(store: Store, session: str) -> str:
    """A name that matches nothing is kept, so that the command reports it in its own way."""
    with contextlib.suppress(NotFound):
        return Reader(store).session_id(session)
    return session


def repeated(**options: object) -> list[str]:
    """The options that were given, as words for the next command."""
    words = []
    for name, value in options.items():
        if value is not None and value is not False:
            words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}"))
    return words
