"""Rows of figures as Markdown."""

Row = dict[str, str]


def markdown(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    columns.sort(key=lambda name: name == "Target")
    lines = [
        columns,
        ["---"] * len(columns),
        *([row.get(name, "") for name in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**not met**'}"
