"""The lines about an audit that `check` and `plan` both print."""

from collections.abc import Sequence

MAX_PRINTED_WARNINGS = 25


def format_warnings(warnings: Sequence[str]) -> list[str]:
    """Return an indented line for each warning, or for the first ones and a count of the rest."""
    lines = [f"  warning: {warning}" for warning in warnings[:MAX_PRINTED_WARNINGS]]
    if remaining_count := len(warnings) - len(lines):
        lines.append(f"  warning: and {remaining_count:,} more, which --json and --report list")
    return lines
