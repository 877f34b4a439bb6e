"""ef hook. To its host, exit 2 means "block" and other failures are noise, so it always exits 0."""

import json
import os
import select
import sys
import threading
from typing import Any

import click

from ef_cli.terminal import inline, note

DEADLINE_SECONDS = 25  # under the timeout that `ef setup` registers. An import that is cut short resumes
INPUT_SECONDS = 2


class _NeverFails(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            note(f"ef hook: {inline(error.message)}")
            ctx.exit(0)


@click.command("hook", cls=_NeverFails)
@click.option("--store", metavar="PATH", help="The archive. Default: $EF_STORE, else your data folder.")
def hook_command(store: str | None) -> None:
    """Archive the transcript that a host's hook event names, read as JSON from stdin.

    After a compaction it prints a note for the agent. `ef setup` registers it.

    \b
    Example:
      echo '{"transcript_path": "session.jsonl"}' | ef hook
    """
    watchdog = threading.Timer(DEADLINE_SECONDS, os._exit, [0])
    watchdog.daemon = True
    watchdog.start()
    try:
        _handle(_read_event(), store)
    except Exception as error:
        note(f"ef hook: {inline(str(error))}")
    finally:
        watchdog.cancel()


def _handle(event: Any, path: str | None) -> None:
    from ef_cli.hosts import hook
    from ef_cli.options import open_store

    if not isinstance(event, dict):
        raise ValueError("the input is not a JSON object")
    store = open_store(path)
    sessions = [*hook.archive(store, event), str(event.get("session_id"))]
    if hook.follows_compaction(event) and (reply := hook.note_after_compaction(store, sessions[0])):
        print(json.dumps(reply))


def _read_event() -> Any:
    """A host that leaves stdin open must not be kept waiting."""
    blocks = []
    while select.select([sys.stdin], [], [], INPUT_SECONDS)[0] and (block := os.read(0, 1 << 20)):
        blocks.append(block)
    return json.loads(b"".join(blocks))
