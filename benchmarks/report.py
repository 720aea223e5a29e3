"""The results as reStructuredText."""

import textwrap
from collections import Counter

from benchmarks.results import Figure, Results, Timing
from benchmarks.tools import NAMES


def render(results: Results) -> str:
    verdicts = Counter(figure.verdict for figure in results.figures if figure.target)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
    trial = f"Inputs are scaled by {results.scale:g}, and the targets are for full size." if results.scale != 1 else ""
    sections = [
        _paragraph(f"Hardware: {results.hardware}."),
        _paragraph(f"Rounds: {results.rounds}. Seed: {results.seed}. The run took {results.seconds:.0f} s. {trial}"),
        _bullets("Tools:", [f"{name}, {method}." for name, method in results.tools.items()]),
        _bullets("Skipped:", [f"{name}: {reason}." for name, reason in results.skipped.items()]),
        _timings(results.timings),
        _table(
            f"Targets: {tally or 'none'}. A ratio is one of speed, so more is better, unless it says cost.",
            ["Row", "Figure", "Measured", "Target", "Result"],
            [_figure(figure) for figure in results.figures],
        ),
        _bullets("Failed:", results.failures),
    ]
    return "\n\n".join(section for section in sections if section)


def _timings(timings: list[Timing]) -> str:
    tools = [name for name in NAMES if any(timing.tool == name for timing in timings)]
    medians: dict[tuple[str, str], dict[str, float]] = {}
    for timing in timings:
        medians.setdefault((timing.row, timing.work), {})[timing.tool] = timing.median
    rows = [[*work, *(_median(by_tool, tool) for tool in tools)] for work, by_tool in medians.items()]
    return _table("Median seconds, with the fastest in bold.", ["Row", "Work", *tools], rows)


def _median(by_tool: dict[str, float], tool: str) -> str:
    if tool not in by_tool:
        return ""
    wins = len(by_tool) > 1 and by_tool[tool] == min(by_tool.values())
    return f"**{_number(by_tool[tool])}**" if wins else _number(by_tool[tool])


def _figure(figure: Figure) -> list[str]:
    unit = figure.unit if figure.unit in ("x", "%") else f" {figure.unit}"
    measured = "" if figure.value is None else f"{_number(figure.value)}{unit}"
    target = f"{figure.target.comparison} {figure.target.bound:,g}{unit}" if figure.target else ""
    lacking = f" (no {', '.join(figure.lacking)})" if figure.lacking else ""
    return [figure.row, figure.what, measured, target, figure.verdict + lacking]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _table(caption: str, heading: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    rule = ["=" * width for width in widths]
    lines = [
        "  ".join(map(str.ljust, cells, widths, strict=True)).rstrip() for cells in (rule, heading, rule, *rows, rule)
    ]
    return "\n".join([_paragraph(caption), "", *lines])


def _bullets(caption: str, items: list[str]) -> str:
    return "\n".join([caption, "", *(_paragraph(f"- {item}", indent="  ") for item in items)]) if items else ""


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)
