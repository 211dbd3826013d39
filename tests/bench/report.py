"""Turns comparisons into the table and the plot of docs/performance.md."""

import html
import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from support import direct
from support.gpu import gpu_arch


def p99(times):
    """The nearest rank, which for fewer than 100 times is the longest."""
    return sorted(times)[math.ceil(len(times) * 0.99) - 1]


@dataclass
class Row:
    """The ratios are of our time to the peer's. A row with no times could not be measured."""

    work: str
    peer: str
    aim: float | None
    ours: list = field(default_factory=list)
    theirs: list = field(default_factory=list)
    middles: tuple | None = None  # in place of the medians

    def figures(self):
        """Our time and the peer's, at the median and at the 99th percentile."""
        middles = self.middles or (median(self.ours), median(self.theirs))
        return middles, (p99(self.ours), p99(self.theirs))

    def ratio(self):
        ours, theirs = self.figures()[0]
        return ours / theirs

    def misses_aim(self):
        return self.aim is not None and round(self.ratio(), 2) > round(self.aim, 2)


def duration(microseconds):
    scale, unit = next(
        u for u in ((1e6, "s"), (1e3, "ms"), (0, "µs")) if microseconds >= u[0] * 0.9995
    )
    return f"{microseconds / (scale or 1):#.3g}".rstrip(".") + f" {unit}"


def times(ratio):
    return f"{ratio:.2f}x" if ratio >= 0.05 else f"1/{1 / ratio:,.0f}"


def table_row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def table_heading(*cells):
    return f"{table_row(*cells)}\n{'|---' * len(cells)}|"


def print_row(*cells):
    print(table_row(*cells), flush=True)


def print_heading(*cells):
    print(table_heading(*cells))


HEADING = table_heading(
    "Work", "Beside", "Median, and the peer's", "99th percentile, and the peer's", "Aim", "Met"
)


def line(row):
    cells, met = ["not measured: no GPU", ""], ""
    if row.theirs:
        cells = [f"{duration(a)}, {duration(b)}: **{times(a / b)}**" for a, b in row.figures()]
        cells[1] = cells[1].replace("*", "")
        met = "**no**" if row.misses_aim() else "yes" if row.aim else ""
    aim = f"{row.aim:.3g}x" if row.aim else ""
    return table_row(row.work, row.peer, *cells, aim, met)


def plot(rows):
    """SVG: a bar for each ratio, out from 1x on a logarithmic scale, and a tick at each aim."""
    rows = [row for row in rows if row.theirs]
    left, step, top, reach = 470, 26, 34, 4
    bottom = top + step * len(rows)

    def x(ratio):
        return round(left + 50 * (reach + max(-reach, min(2, math.log2(ratio)))))

    def text(at, y, anchor, words):
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    parts = [text(10, 20, "start", "cubind's time over its peer's; black ticks are the aims")]
    for power in range(-reach, 3):
        at = x(2**power)
        parts += [f'<path d="M{at} {top}V{bottom}" stroke="{"#ddd" if power else "#777"}"/>']
        parts += [
            text(at, bottom + 16, "middle", f"1/{2**-power}" if power < 0 else f"{2**power}x")
        ]
    for i, row in enumerate(rows):
        lost = row.misses_aim() if row.aim else row.ratio() > 1
        y, colour = top + step * i + step // 2, "#d55e00" if lost else "#0072b2"
        parts += [text(left - 12, y + 4, "end", f"{row.work} / {row.peer}".replace("`", ""))]
        parts += [f'<path d="M{x(1)} {y}H{x(row.ratio())}" stroke="{colour}" stroke-width="14"/>']
        parts += [text(x(4) + 50, y + 4, "end", times(row.ratio()))]
        if row.aim:
            parts += [f'<path d="M{x(row.aim)} {y - 10}v20" stroke="#000" stroke-width="2"/>']
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{x(4) + 60}" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def machine():
    model = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    major, minor = direct.release()
    gpu = f"an sm_{gpu_arch()} GPU" if gpu_arch() else "no GPU"
    cores = f"{len(os.sched_getaffinity(0))} cores ({model or os.uname().machine})"
    return f"{cores}, NVRTC {major}.{minor} and {gpu}"


def replace_table(page, script, table):
    text, count = re.subn(
        rf"(?s)(<!-- {script} -->\n).*?(\n<!-- end -->)",
        lambda found: found[1] + table + "\n" + found[2],
        page.read_text(),
    )
    assert count == 1, f"{page} has no place for the table"
    page.write_text(text)


def write_docs(docs, rows, where):
    (docs / "performance.svg").write_text(plot(rows))
    table = "\n".join([f"On {where}:\n", HEADING, *map(line, rows)])
    replace_table(docs / "performance.md", "bench_speed.py", table)
