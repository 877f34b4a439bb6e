"""The command group, and the one place where an error becomes a message and an exit code."""

import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from ef_cli.terminal import inline, note

_MODULES = {
    "import": "importing",
    "search": "search",
    "recall": "recall",
    "ls": "listing",
    "export": "recall",
    "verify": "upkeep",
    "reindex": "upkeep",
    "forget": "upkeep",
    "fold": "folding",
    "status": "folding",
    "mcp": "hosts",
    "hook": "hook",
    "setup": "hosts",
    "serve": "hosts",
}
_EXTRAS = {"mcp": "mcp", "tomlkit": "mcp", "starlette": "web", "uvicorn": "web", "jinja2": "web"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        # Modules are never garbage, and looking through them is a tenth of a search's time.
        gc.disable()
        module = importlib.import_module(f"ef_cli.commands.{_MODULES[cmd_name]}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:  # the reader has what it wanted
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except KeyboardInterrupt:
            ctx.exit(130)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            ctx.exit(_report(error))


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option("--store", metavar="PATH", help="The archive. Default: $EF_STORE, else your data folder.")
@click.version_option(package_name="epistemic-fold")
@click.pass_context
def ef(ctx: click.Context, store: str | None) -> None:
    """An exact, searchable archive of AI agents' history.

    \b
    Example:
      ef import
      ef search '"connection reset" role:tool | around 2'

    \b
    Exit codes: 0 success; 1 no exact match, missing ref or damage found;
    2 bad usage; 3 failure.
    """
    ctx.obj = store


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    ef(prog_name="ef")


def _report(error: Exception) -> int:
    from ef_query import QueryError
    from ef_store import EfError

    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        note(f"ef: this command needs an extra: pip install 'epistemic-fold[{_EXTRAS[error.name]}]'")
        return 3
    if not isinstance(error, EfError | OSError):
        import traceback

        note("".join(traceback.format_exception(error)))  # a fault of ours; exit 1 would read as "no match"
        return 3
    note(f"ef: {inline(str(error))}")
    if isinstance(error, QueryError) and error.column:
        start = max(0, error.column - 60)
        before = inline(error.query[start : error.column - 1])
        note(f"  {before}{inline(error.query[error.column - 1 :][:40])}\n  {' ' * len(before)}^")
    return error.exit_code if isinstance(error, EfError) else 3
