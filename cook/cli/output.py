"""Tables on stdout; progress and warnings on stderr."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

_SECONDS_BETWEEN_LOG_LINES = 5.0


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print right-aligned columns; integers get separators, and floats four digits."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def complain(kind: str, messages: Iterable[str]) -> None:
    """Print errors, warnings or notes."""
    for message in messages:
        print(f"{kind}: {message}", file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of (task, done, total) that draws a bar on a terminal, and writes lines to a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            only = bar.add_task("reading", total=None)
            yield lambda task, done, total: bar.update(
                only, description=escape(task), completed=done, total=total
            )
    else:
        yield log_progress()


def log_progress() -> Callable[[str, int, int], None]:
    last = time.monotonic()

    def write_line(task: str, done: int, total: int) -> None:
        nonlocal last
        if done == total or time.monotonic() - last >= _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            print(f"{task}: {done:,} of {total:,}", file=sys.stderr)

    return write_line
