"""Pages: fixed squares of a grid. Heights are prepared and cached by page, whichever files hold them."""

from collections.abc import Iterator
from itertools import product

from cook.sources.grid import Window

PAGE = 256
SECTION = 16 * PAGE  # Samples across a square of pages that are indexed together.

Page = tuple[int, int]  # Row and column, in pages from sample (0, 0).
Section = tuple[int, int]  # Likewise, in sections.


def window_of(page: Page) -> Window:
    top, left = page[0] * PAGE, page[1] * PAGE
    return Window(top, top + PAGE, left, left + PAGE)


def corners_of(page: Page) -> Window:
    """The samples of a page's cells: its own, and the first row and column of the next pages."""
    top, bottom, left, right = window_of(page)
    return Window(top, bottom + 1, left, right + 1)


def span(window: Window) -> Window:
    """The pages that `window` meets, as a window of pages."""
    if window.empty:
        return Window(0, 0, 0, 0)
    top, bottom, left, right = map(int, window)
    return Window(top // PAGE, -(-bottom // PAGE), left // PAGE, -(-right // PAGE))


def page_aligned(window: Window) -> Window:
    """The samples of the pages that `window` meets."""
    return Window._make(side * PAGE for side in span(window))


def pages_within(window: Window) -> Window:
    """The pages that lie wholly in `window`, as a window of pages; it may be `empty`."""
    top, bottom, left, right = map(int, window)
    return Window(-(-top // PAGE), bottom // PAGE, -(-left // PAGE), right // PAGE)


def pages_in(window: Window) -> Iterator[Page]:
    """The pages that `window` meets, row by row."""
    top, bottom, left, right = span(window)
    return product(range(top, bottom), range(left, right))


def section_window(section: Section) -> Window:
    top, left = section[0] * SECTION, section[1] * SECTION
    return Window(top, top + SECTION, left, left + SECTION)


def sections_in(window: Window) -> Iterator[Section]:
    """The sections that `window` meets, row by row."""
    top, bottom, left, right = window
    return product(range(top // SECTION, -(-bottom // SECTION)), range(left // SECTION, -(-right // SECTION)))


def hull(windows: list[Window]) -> Window:
    """The smallest window that holds all of `windows`."""
    if len(windows) < 2:
        return windows[0] if windows else Window(0, 0, 0, 0)
    tops, bottoms, lefts, rights = zip(*windows, strict=True)
    return Window(min(tops), max(bottoms), min(lefts), max(rights))


def moved(window: Window, rows: int, columns: int) -> Window:
    return Window(window.top + rows, window.bottom + rows, window.left + columns, window.right + columns)


def joined(windows: list[Window]) -> list[Window]:
    """The same samples in fewer windows: those that line up and overlap are made one."""
    for _ in range(2):  # Along rows; then, transposed, along columns.
        windows = [Window(left, right, top, bottom) for top, bottom, left, right in joined_in_rows(windows)]
    return sorted(windows)


def joined_in_rows(windows: list[Window]) -> list[Window]:
    """The same samples, with windows that have the same rows and overlap made one."""
    runs: list[Window] = []
    for window in sorted(windows):
        if runs and runs[-1][:2] == window[:2] and window.left < runs[-1].right:
            runs[-1] = hull([runs[-1], window])
        else:
            runs.append(window)
    return runs
