"""Write docs/glossary.md from the meanings that the terminal and the report give."""

from pathlib import Path

from earspan.results.terms import TERMS

PAGE = Path(__file__).parents[1] / "docs" / "glossary.md"
OPENING = """# Glossary

What does a word in a table mean? The terminal and the report explain those that they use, and
these are all of them. `scripts/write_glossary.py` writes this page.

| Word | Meaning |
| --- | --- |
"""


def glossary():
    terms = sorted(TERMS.items())
    return OPENING + "".join(f"| {term} | {meaning} |\n" for term, meaning in terms)


if __name__ == "__main__":
    PAGE.write_text(glossary(), encoding="utf-8")
