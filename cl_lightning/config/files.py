"""Where the YAML files are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent

# Inside the package once installed, and beside it in a checkout.
# Hydra's `pkg://` would fail where a checkout shadows an install.
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def options_of(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF_DIR / group).glob("*.yaml"))
