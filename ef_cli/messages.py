"""How hits, messages and damage look on a terminal."""

import click

from ef_cli.terminal import dim, inline, note, safe, show, when
from ef_query.results import Damage, Hit, Message


def heading(item: Hit | Message) -> str:
    labels = [
        item.role,
        item.tool,
        "error" if item.error else None,
        item.kind if item.kind not in ("raw", item.role) else None,
        "abandoned" if item.abandoned else None,
    ]
    colour = "red" if item.error else "green"
    described = click.style(inline(" ".join(filter(None, labels))), fg=colour)
    return f"{click.style(inline(item.ref), fg='cyan')}  {described}"


def show_hit(hit: Hit) -> None:
    for message in hit.before:
        _show_neighbour(message)
    project = f"  {inline(hit.project)}" if hit.project else ""
    show(f"{heading(hit)}  {dim(f'{when(hit.time)}  {inline(hit.session)}{project}')}")
    pieces, at = [], 0
    for start, end in hit.highlights:
        pieces += [
            safe(hit.excerpt[at:start]),
            click.style(safe(hit.excerpt[start:end]), fg="red", bold=True),
        ]
        at = end
    show(indented("".join([*pieces, safe(hit.excerpt[at:])])))
    for message in hit.after:
        _show_neighbour(message)


def indented(text: str) -> str:
    """Archived lines never start at the margin, where ours do."""
    return "\n".join(f"    {line}" for line in text.split("\n") if line.strip())


def warn_of_damage(degraded: list[Damage]) -> None:
    for damage in degraded:
        name = f"cp:{damage.checkpoint_id}" if damage.checkpoint_id else damage.path
        note(
            inline(
                f"ef: could not read {name} ({damage.kind}: {damage.reason}); `ef verify` names the repair"
            )
        )


def _show_neighbour(message: Message) -> None:
    show(f"  {heading(message)}")
    show(dim(indented(safe(message.text) + ("…" if len(message.text) < message.characters else ""))))
