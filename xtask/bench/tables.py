"""Prints Markdown tables, a row at a time."""


def print_header(*names: str) -> None:
    """All columns but the first hold numbers."""
    print_row(*names)
    print_row("---", *["--:"] * (len(names) - 1))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
