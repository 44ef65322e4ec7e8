"""Preparing the command line for Hydra, and putting Hydra's complaints in plain words."""

import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException

from cl_lightning.config.resolve import as_literal
from cl_lightning.errors import UserError, suggestion

_SETTING = re.compile(r"([+~]*[\w./@]+)=(.*)", re.DOTALL)
_PATH_KEY = re.compile(
    r"(^|\.)(resume|init_from|best_of|\w*_dir|dir|\w*path)$|^scenario\.(test|label|task|time|time_format)$"
)
_NAME_LISTS = ("rename", "remove", "scenario.ignore", "scenario.categorical")


def quote_values(arguments: Sequence[str]) -> list[str]:
    """Let paths and free text through as typed: Hydra's grammar rejects `=`, brackets and most scripts."""
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    quoted = []
    for argument in arguments:
        match = _SETTING.fullmatch(argument)
        if match and match[1] in _NAME_LISTS and match[2] != "null":
            argument = f"{match[1]}={_quote_names(*match.groups())}"
        elif match and not match[2].startswith(("'", '"', "[", "{", "${")):
            key, value = match.groups()
            is_path = _PATH_KEY.search(key) and value != "null" and not (sweeping and key.endswith("path"))
            if is_path or not _parses(argument):
                argument = f"{key}={QuotedString(value, Quote.single).with_quotes()}"
        quoted.append(argument)
    return quoted


def _quote_names(key: str, value: str) -> str:
    """`[a,b]`, or for rename `{a:b,c:d}`, as lists of quoted text: Hydra would make 1.1 of 1.10."""
    text = value[1:-1] if value[:1] + value[-1:] in ("[]", "{}") else value
    pairs = key == "rename"
    name = rf"""\s*("[^"]+"|'[^']+'|[^,{":" * pairs}\s][^,{":" * pairs}]*?)\s*"""
    item = re.compile(rf"{name}:{name}(?:,|$)" if pairs else rf"{name}(?:,|$)")
    items, start = [], 0
    while text[start:].strip():
        if not (found := item.match(text, start)):
            form = "{old:new,other:new}" if pairs else "[one,other]"
            raise UserError(
                f"Write {key}='{form}', with double quotes around a name that holds a comma or colon."
            )
        names = [name[1:-1] if name[0] == name[-1] in "'\"" else name for name in found.groups()]
        quoted = ",".join(QuotedString(as_literal(name), Quote.single).with_quotes() for name in names)
        items.append(f"[{quoted}]" if pairs else quoted)
        start = found.end()
    return f"[{','.join(items)}]"


def with_first_choices(arguments: Sequence[str]) -> list[str]:
    """Put `learner=a` before `learner=a,b`, and likewise for the scenario.

    Hydra checks a sweep's fixed keys against the default choice, which may lack those of the chosen ones.
    """
    extended = []
    for argument in arguments:
        if swept := re.fullmatch(r"((?:learner|scenario)=\w+),[\w,]+", argument):
            extended.append(swept[1])
        extended.append(argument)
    return extended


def without_first_choices(overrides: Sequence[str]) -> list[str]:
    """The jobs' overrides, as they were before `with_first_choices`."""
    pairs = zip(overrides, [*overrides[1:], ""], strict=False)
    return [override for override, following in pairs if not following.startswith(f"{override},")]


def value_of(key: str, arguments: Sequence[str]) -> str | None:
    """The value that the command line gives to `key`."""
    given = [argument for argument in arguments if argument.startswith(f"{key}=")]
    value = OverridesParser.create().parse_overrides(given)[-1].value() if given else None
    return None if value is None else str(getattr(value, "text", value))


def explain(error: Exception, known_keys: Sequence[str]) -> str:
    """One message for an error from composing the config."""
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        options = [option for option in error.options if not option.startswith("_")]
        return (
            f"There is no {group} {choice!r}.{suggestion(choice, options)} Choose from: {', '.join(options)}."
        )
    if match := re.match(r"Could not override '([^']+)'", text):
        key = match[1]
        if key == "scenario.path":
            return "scenario.path is for your own files. Add scenario=folder for images, or scenario=table."
        section = key.rpartition(".")[0]
        siblings = {
            known.split(".")[key.count(".")] for known in known_keys if known.startswith(f"{section}.")
        }
        names = sorted(siblings if section and siblings else {known.split(".")[0] for known in known_keys})
        listed = ", ".join(name for name in names if not name.startswith("_"))
        where = f"The keys of {section} are" if section and siblings else "The keys are"
        return f"There is no key {key!r}.{suggestion(key, known_keys)} {where}: {listed}."
    if text.startswith("Ambiguous value"):
        return f"{text.splitlines()[0]}. Add -m to sweep over the values, or write a list as [a,b]."
    lines = [
        line.strip()
        for line in text.splitlines()
        if line.strip() and not line.startswith(("See http", " " * 4))
    ]
    override = f"Cannot read {error.override!r} as key=value: " if hasattr(error, "override") else ""
    return f"{override}{' '.join(lines[:3]) or type(error).__name__} (see --help)"


def _parses(argument: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        return False
    return True
