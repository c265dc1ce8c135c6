# SPDX-License-Identifier: BSD-2-Clause
"""The README's chart: a panel of bars for each headline workload, each on its own linear scale."""

from xml.sax.saxutils import escape

from results import Run, Workload, show, three_digits

HEADLINES = ("hit-one", "hit-1k", "hit-100k", "threads-shared", "miss-scattered", "map-cached")
COLOURS = {"regcache": "#0b62d6", "ucx": "#7d8793", "ompi": "#b9c0c9"}
INK, FAINT = "#1f2328", "#59636e"
MARGIN, HEADER, FOOTER = 24, 72, 26
PANEL_WIDTH, PANEL_TITLE, PANEL_GAP, COLUMNS = 410, 22, 20, 2
LABEL_WIDTH, BAR_WIDTH, BAR_HEIGHT, BAR_PITCH = 110, 208, 16, 22
# A bar this many times longer than the next is cut short, or the others could not be compared.
CUT_AT = 4.0


def text(x: float, y: float, words: str, style: str = f'fill="{INK}"') -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(words)}</text>'


def bars_of(workload: Workload) -> dict[str, float]:
    return {subject: value for subject in COLOURS if (value := workload.median(subject))}


def panel(run: Run, workload: Workload, x: float, y: float) -> list[str]:
    bars = bars_of(workload)
    title = workload.about.replace("Threads:", f"{workload.threads} threads:")
    parts = [text(x, y + 12, title, f'fill="{INK}" font-weight="600"')]
    if ratio := workload.ratio("ucx"):
        style = f'fill="{FAINT}" text-anchor="end"'
        words = f"{three_digits(ratio)}× UCX's speed"
        parts.append(text(x + PANEL_WIDTH - 32, y + 12, words, style))

    ordered = sorted(bars.values())
    cut = len(ordered) > 2 and ordered[-1] > CUT_AT * ordered[-2]
    full = ordered[-2] * 1.5 if cut else ordered[-1]
    left = x + LABEL_WIDTH
    for row, (subject, value) in enumerate(bars.items()):
        top = y + PANEL_TITLE + row * BAR_PITCH
        width = round(max(1.0, BAR_WIDTH * min(1.0, value / full)), 1)
        label = "regcache" if subject == "regcache" else run.versions[subject]
        parts += [
            text(x, top + 12.5, label, f'fill="{FAINT}"'),
            f'<rect x="{left}" y="{top}" width="{width}" height="{BAR_HEIGHT}" rx="2" '
            f'fill="{COLOURS[subject]}"/>',
            text(left + width + 6, top + 12.5, show(value, workload.unit).replace("us", "µs")),
        ]
        if value > full:
            parts.append(
                f'<path d="M{left + width - 26} {top + BAR_HEIGHT + 1}l7 -18m7 0l-7 18" '
                'stroke="#fff" stroke-width="3"/>'
            )
    return parts


def render(run: Run) -> str:
    """Draws the headline workloads that were run; failing those, every timed one."""
    timed = [each for each in run.workloads.values() if each.unit == "ns" and bars_of(each)]
    shown = [each for each in timed if each.name in HEADLINES] or timed
    pitch = PANEL_TITLE + PANEL_GAP + BAR_PITCH * max((len(bars_of(w)) for w in shown), default=0)
    width = 2 * MARGIN + COLUMNS * PANEL_WIDTH - 24
    height = HEADER + pitch * -(-len(shown) // COLUMNS) + FOOTER
    title = "Time for a get and a put (shorter is better)"
    method = "Medians from one run, with a backend that does nothing. Each panel has its own scale."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13">',
        f"<title>{title}</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        text(MARGIN, 32, title, f'fill="{INK}" font-size="17" font-weight="600"'),
        text(MARGIN, 52, method, f'fill="{FAINT}"'),
        text(MARGIN, height - 16, run.machine(), f'fill="{FAINT}" font-size="11"'),
    ]
    for index, workload in enumerate(shown):
        row, column = divmod(index, COLUMNS)
        parts += panel(run, workload, MARGIN + column * PANEL_WIDTH, HEADER + row * pitch)
    return "\n".join([*parts, "</svg>\n"])
