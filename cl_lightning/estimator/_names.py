"""The files of a classifier's folder. The command line imports this, so it must stay light."""

import os
from pathlib import Path

MODEL_FILE = "classifier.npz"
PAGE_FILE = "classifier.html"


def holds_classifier(folder: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(folder).expanduser() / MODEL_FILE)
