"""ef ls"""

import sys

import click

from ef_cli import options
from ef_cli.messages import warn_of_damage
from ef_cli.terminal import counted, dim, inline, note, show, show_json, suggest, when
from ef_query import CheckpointPage, SessionPage


@click.command("ls")
@click.argument("session", required=False)
@options.project_option
@click.option("-n", "--limit", type=int, default=50, help="Items on a page. Default: 50.")
@options.cursor_option
@options.store_option
@options.json_option
def ls_command(
    session: str | None, project: str | None, limit: int, cursor: str | None, store: str | None, as_json: bool
) -> None:
    """List the sessions, or one session's checkpoints.

    \b
    Example:
      ef ls
      ef ls 0199a3
    """
    reader = options.open_reader(store, project=project)
    page: SessionPage | CheckpointPage
    if session is None:
        page = reader.sessions(limit=limit, cursor=cursor)
    else:
        page = reader.checkpoints(session, limit=limit, cursor=cursor)
    warn_of_damage(page.degraded)
    if as_json:
        show_json(page)
    else:
        if isinstance(page, SessionPage):
            _show_sessions(page)
        else:
            _show_checkpoints(page)
        if page.next_cursor:
            given = options.repeated(project=project, limit=limit, cursor=page.next_cursor)
            suggest("More", "ls", *given, *(["--", session] if session else []))
    sys.exit(1 if page.degraded else 0)


def _show_sessions(page: SessionPage) -> None:
    for info in page.sessions:
        facts = [when(info.time), counted(info.rows, "row"), info.dialect, info.relation, info.project]
        show(f"{click.style(inline(info.session), fg='cyan')}  {dim(inline('  '.join(filter(None, facts))))}")
        if info.title:
            show(f"    {inline(info.title)}")
    if page.sessions:
        suggest("Checkpoints", "ls", "--", page.sessions[0].session)
    else:
        note("No sessions; `ef import` adds some.")


def _show_checkpoints(page: CheckpointPage) -> None:
    for info in page.checkpoints:
        facts = f"{info.mode:9}  {when(info.time)}  {counted(info.messages, 'row'):>12}"
        show(f"{click.style(inline(info.ref), fg='cyan')}  {inline(facts)}  {dim(info.logical_hash[:12])}")
    if page.checkpoints:
        suggest("Read", "recall", page.checkpoints[0].ref)
