"""Write docs/api.md from the public functions' signatures and docstrings."""

import inspect
from pathlib import Path

import earspan
from earspan.analyses.attention.alignment_result import WithAlignmentHeads
from earspan.registry import ANALYSES, load
from earspan.results.result import Result

PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def signature(name, function):
    found = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def entry(name):
    value = getattr(earspan, name)
    text, _, arguments = inspect.getdoc(value).partition("\n\nArgs:\n")
    lines = arguments.replace("\n        ", " ").splitlines()
    listed = "".join("\n- `{}`: {}".format(*line.strip().split(": ", 1)) for line in lines)
    shown = inspect.isfunction(value) or name == "WordSelection"
    call = f"`{signature(name, value)}`\n\n" if shown else ""
    return f"### {name}\n\n{call}{text.replace('>>> ', '    ')}\n{listed}".rstrip() + "\n"


def members(kind):
    rows = []
    for name, value in vars(kind).items():
        documented = inspect.isfunction(value) or isinstance(value, property)
        if documented and name[0] != "_" and value.__doc__:
            call = name if isinstance(value, property) else signature(name, value)
            rows.append(f"- `{call}`: {' '.join(value.__doc__.split())}\n")
    return f"### {kind.__name__}\n\n{inspect.getdoc(kind)}\n\n{''.join(rows)}"


def reference():
    kinds = [Result, WithAlignmentHeads, *(load(ANALYSES[x].result) for x in sorted(ANALYSES))]
    names = sorted(set(earspan.__all__) - {kind.__name__ for kind in kinds}, key=str.lower)
    opening = (
        "# API reference\n\n`scripts/write_api_reference.py` writes this page from the source.\n"
    )
    return "\n".join(
        [opening, "## In `earspan`\n", *map(entry, names), "## Results\n", *map(members, kinds)]
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
