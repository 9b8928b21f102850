"""Results as one HTML file that needs no script and no network."""

import math
from html import escape
from pathlib import Path

from bench.results import OURS, Line, Results, Workload, format_cell, format_ratio

STYLE = """
:root { color-scheme: light dark; --ours: #2a78d6; --peer: #9aa0a6; --loss: #d9662b; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h3 { margin: 2rem 0 0 }
p { margin: .3rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-top: .5rem }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #8884 }
th:first-child { text-align: left; padding-left: 0; font-weight: normal }
svg { display: block; max-width: 100%; height: auto; font-size: 13px; fill: currentColor }
line { stroke: currentColor }
"""
SVG_STYLE = ("<style>svg { --ours: #2a78d6; --loss: #d9662b; background: white; "
             "font: 13px sans-serif } line { stroke: black }</style>")
LABEL_WIDTH, PLOT_WIDTH, VALUE_WIDTH, ROW_HEIGHT = 200, 480, 160, 22
RATIO_LIMIT = 16  # the overview's axis runs from its inverse to this


def bar(row: int, label: str, start: float, end: float, colour: str, text: str) -> str:
    """`start` and `end` are shares of the plot's width."""
    top = row * ROW_HEIGHT
    return (f'<text x="{LABEL_WIDTH - 8}" y="{top + 15}" text-anchor="end">{escape(label)}</text>'
            f'<rect x="{LABEL_WIDTH + PLOT_WIDTH * min(start, end):.1f}" y="{top + 3}" height="16" '
            f'width="{PLOT_WIDTH * abs(end - start):.1f}" fill="var(--{colour})"/>'
            f'<text x="{LABEL_WIDTH + PLOT_WIDTH + 8}" y="{top + 15}">{escape(text)}</text>')


def rule(start: float, end: float, top: float, bottom: float) -> str:
    return (f'<line x1="{LABEL_WIDTH + PLOT_WIDTH * start:.1f}" y1="{top}" '
            f'x2="{LABEL_WIDTH + PLOT_WIDTH * end:.1f}" y2="{bottom}"/>')


def chart(title: str, rows: int, shapes: list[str]) -> str:
    width, height = LABEL_WIDTH + PLOT_WIDTH + VALUE_WIDTH, rows * ROW_HEIGHT
    return (f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{escape(title)}" '
            f'width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}">{"".join(shapes)}</svg>')


def ratio_shapes(results: Results) -> list[str]:
    """A bar for each rate, and then their axis."""
    shapes: list[str] = []
    for workload in results.workloads:
        rate = workload.lines.get("rate")
        ratio = rate.ratio(results.reference) if rate else None
        if ratio:
            end = 0.5 + max(-1.0, min(1.0, math.log(ratio, RATIO_LIMIT))) / 2
            shapes.append(bar(len(shapes), workload.name, 0.5, end,
                              "ours" if ratio >= 1 else "loss", f"{ratio:.2f}×"))
    return [*shapes, rule(0.5, 0.5, 0, len(shapes) * ROW_HEIGHT)]


def ratio_title(results: Results) -> str:
    return f"The rate of {OURS} over that of {results.reference}"


def overview(results: Results) -> str:
    title, shapes = ratio_title(results), ratio_shapes(results)
    if len(shapes) == 1:
        return ""
    return (f"<h2>{escape(title)}</h2><p>The scale is logarithmic; losses point left.</p>"
            + chart(title, len(shapes) - 1, shapes))


def write_svg(results: Results, path: Path) -> None:
    """The overview alone."""
    shapes = ratio_shapes(results)
    path.write_text(chart(ratio_title(results), len(shapes) - 1, [SVG_STYLE, *shapes]) + "\n",
                    encoding="utf-8")


def line_chart(line: Line) -> str:
    """A bar for each system's median, with a whisker over its runs."""
    top = max(max(runs) for runs in line.runs.values()) or 1.0
    shapes = []
    for row, (system, runs) in enumerate(line.runs.items()):
        middle = (row + 0.5) * ROW_HEIGHT
        shapes += [bar(row, system, 0, line.median(system) / top,
                       "ours" if system == OURS else "peer",
                       f"{format_cell(line, system)} {line.metric.unit}"),
                   rule(min(runs) / top, max(runs) / top, middle, middle)]
    return chart(line.metric.name, len(line.runs), shapes)


def section(results: Results, workload: Workload) -> str:
    lines = list(workload.lines.values())
    systems = list(lines[0].runs)
    rows = ["".join(f"<th>{escape(name)}</th>" for name in ["", *systems, "ratio"])]
    for line in lines:
        cells = [*(format_cell(line, s) for s in systems), format_ratio(line, results.reference)]
        better = "higher" if line.metric.higher_is_better else "lower"
        rows.append(f"<th>{escape(line.metric.name)} ({escape(line.metric.unit)}; {better} is "
                    f"better)</th>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells))
    return (f"<h3>{escape(workload.name)}</h3><p>{escape(workload.description)}</p>"
            f"{line_chart(lines[0])}<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>")


def write_html(results: Results, path: Path) -> None:
    title = escape(f"{OURS}: {results.suite} benchmark")
    path.write_text("\n".join([
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{STYLE}</style><h1>{title}</h1>",
        *(f"<p>{escape(note)}</p>" for note in results.preamble()),
        overview(results),
        "<h2>Workloads</h2>",
        *(section(results, workload) for workload in results.workloads if workload.lines),
        "</html>\n",
    ]), encoding="utf-8")
