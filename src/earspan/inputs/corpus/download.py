"""Getting a LibriSpeech split."""

import tempfile
from pathlib import Path

import pooch

from earspan.errors import EarspanError
from earspan.inputs.quieting import quieted
from earspan.results.storage import StrPath, as_path, check_writable

SITE = "https://www.openslr.org/resources/12"
MD5 = {
    "dev-clean": "42e2234ba48799c1f50f24a7926300a1",
    "dev-other": "c8d0bcc9cca99d4f8b62fcc847357931",
    "test-clean": "32fa31d27d2e1cad72775fee3f4849a9",
    "test-other": "fb5a50374b501bb3bac4815ee91d3135",
    "train-clean-100": "2a93770f6d5c6c964bc36631d331a522",
    "train-clean-360": "c0e676e450a7ff2f54aeade5171606fa",
    "train-other-500": "d1a0fd59409feb2c614ce4d30c387708",
}


def download_librispeech(
    split: str, folder: StrPath, *, site: str | None = None, progress: bool = True
) -> Path:
    """Download a split, check its checksum, and unpack it as `folder`/LibriSpeech/`split`.

    That folder appears only when complete, and is left alone if it exists.
    """
    if split not in MD5:
        raise EarspanError(f"LibriSpeech has no split '{split}'. It has {', '.join(MD5)}.")
    target = as_path(folder) / "LibriSpeech" / split
    if target.is_dir() and any(target.iterdir()):
        return target
    check_writable([target.parent / "README.TXT"], overwrite=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    url = f"{(site or SITE).rstrip('/')}/{split}.tar.gz"
    with (
        tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as draft,
        quieted(pooch.get_logger()),
    ):
        try:
            unpack = pooch.Untar(extract_dir=".")
            pooch.retrieve(url, f"md5:{MD5[split]}", "archive", draft, unpack, None, progress)
            # The licence and the lists of speakers and chapters come with every split.
            for entry in Path(draft, "LibriSpeech").iterdir():
                if entry.name == split or not (target.parent / entry.name).exists():
                    entry.replace(target.parent / entry.name)
        except (OSError, ValueError) as error:
            raise EarspanError(f"Cannot download {url}: {error}") from error
    return target
