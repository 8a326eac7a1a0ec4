"""Write docs/model-types.md by taking every type through earspan. It takes about six minutes."""

import re
import sys
import warnings
from pathlib import Path

import transformers

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from every_type import FRAME_MS, TYPES, outcome  # noqa: E402

OPENING = """# Hugging Face model types

`scripts/write_model_types.py` writes this page. It takes each of the {types} types that
transformers {version} has a feature extractor for, on a small configuration with random weights.
{loaded} load by name and give windows at the frame rate that their architecture has. A real
checkpoint may have other strides. Some need a package for their features, such as librosa or
torchaudio, which the error names.

## Types that load

| Type | Output's frames (ms) | Time stamp (ms) | Input (s) | Writes text |
| --- | ---: | ---: | ---: | --- |
"""


def loaded_row(name, model, result):
    frame = 1000 * result.curves(result.layers[-1]).frame_seconds
    assert abs(frame - FRAME_MS[name]) < 0.01, name
    length, text = f"{model.block:g}" if model.block else "any", "yes" if model.recogniser else ""
    return f"| `{name}` | {frame:.4g} | {1000 * model.offset:g} | {length} | {text} |\n"


def refused_row(name, error):
    reason = re.sub(r"^.*cannot load: |\. (Give your own|Install it).*$", "", error)
    if reason.startswith("Cannot load"):
        reason = "not tried: no small configuration of it was found"
    return f"| `{name}` | {reason[0].upper()}{reason[1:]} |\n"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    loaded, refused = [], []
    for name in TYPES:
        model, found = outcome(name)
        if model:
            loaded.append(loaded_row(name, model, found))
        else:
            refused.append(refused_row(name, found))
    opening = OPENING.format(types=len(TYPES), version=transformers.__version__, loaded=len(loaded))
    rest = "\n## The rest\n\n| Type | Why not |\n| --- | --- |\n"
    page = "".join([opening, *loaded, rest, *refused])
    (ROOT / "docs" / "model-types.md").write_text(page, encoding="utf-8")
