"""Plain tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

WIDTH = 100


def console() -> Console:
    """Prints users' names as they are."""
    return Console(
        markup=False,
        emoji=False,
        highlight=False,
        width=min(Console().width, WIDTH) if Console().is_terminal else WIDTH,
    )


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(
        title=title,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console().print(table)
