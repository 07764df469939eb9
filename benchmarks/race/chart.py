"""The four headline figures as bars."""

_NAMES = {"agentflow": "agentflow", "dbos": "DBOS", "langgraph": "LangGraph"}
_PANELS = {
    "steps": ("Steps a second (more is better)", lambda figure: f"{figure:,.0f}"),
    "runs": ("Runs a second (more is better)", lambda figure: f"{figure:,.0f}"),
    "resume": ("Decision to next step (less is better)", lambda figure: f"{figure:.1f} ms"),
    "storage": ("Storage (less is better)", lambda figure: f"{figure / 1e6:.2f} MB"),
}
_WIDTH, _HEIGHT, _LONGEST_BAR, _LINE = 370, 120, 190, 26


def draw(rows):
    parts = ['<rect width="100%" height="100%" fill="#fff"/>']
    for index, (work, (title, written)) in enumerate(_PANELS.items()):
        left, top = 16 + index % 2 * _WIDTH, 24 + index // 2 * _HEIGHT
        figures = {name: rows[work][name] for name in _NAMES if name in rows[work]}
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{title}</text>')
        for line, (name, figure) in enumerate(figures.items(), 1):
            y, length = top + line * _LINE, round(_LONGEST_BAR * figure / max(figures.values()))
            colour = "#1f5fbf" if name == "agentflow" else "#9aa3af"
            parts += [
                f'<text x="{left}" y="{y}">{_NAMES[name]}</text>',
                f'<rect x="{left + 85}" y="{y - 14}" width="{length}" height="18" fill="{colour}"/>',
                f'<text x="{left + 91 + length}" y="{y}">{written(figure)}</text>',
            ]
    size = f'width="{2 * _WIDTH + 16}" height="{2 * _HEIGHT + 4}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1b1f24">'
    return "\n".join([head, *parts, "</svg>\n"])
