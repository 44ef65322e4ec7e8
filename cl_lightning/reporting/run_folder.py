"""The files of one run."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from cl_lightning.errors import UserError
from cl_lightning.reporting.text import csv_text
from cl_lightning.runtime.files import locked, write_text

RUN_FORMAT = 1
_HISTORY_COLUMNS = {"samples", "accuracy", "tracked_accuracy"}


class RunFolder:
    """`config.yaml`, `last.ckpt`, `metrics.csv`, `events.jsonl`, `results.json` and `plots/`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.yaml"
        self.checkpoint = self.path / "last.ckpt"
        self.results_file = self.path / "results.json"
        self.held_out = self.path / "held_out.pt"
        self.plots = self.path / "plots"

    @classmethod
    def containing(cls, path: str | os.PathLike[str]) -> "RunFolder":
        """The run at `path`, which may also name its checkpoint."""
        return cls(Path(path).parent if Path(path).name == "last.ckpt" else path)

    @classmethod
    def existing(cls, path: str | os.PathLike[str]) -> "RunFolder":
        """As `containing`, but refuses what is not a run folder."""
        run = cls.containing(path)
        if not run.config_file.is_file():
            inner = sorted(run.path.glob("*/config.yaml"))
            hint = f"such as {inner[0].parent}" if inner else "one with a config.yaml in it"
            raise UserError(f"{path} is not a run folder. Give the folder of a single run, {hint}.")
        return run

    @classmethod
    def below(cls, folder: str | os.PathLike[str]) -> list["RunFolder"]:
        """The runs with results in `folder`, at any depth."""
        return [cls(file.parent) for file in sorted(Path(folder).rglob("results.json"))]

    @property
    def has_progress(self) -> bool:
        return self.checkpoint.exists() or self.results_file.exists()

    def read_config(self) -> dict[str, Any]:
        return self._read(self.config_file, lambda text: OmegaConf.to_container(OmegaConf.create(text)))

    def read_results(self) -> dict[str, Any]:
        return self._read(self.results_file, json.loads)

    def read_history(self) -> list[dict[str, float | None]]:
        """The rows of `metrics.csv`, with flags as 0 or 1; none if there is no such file."""
        file, words = self.path / "metrics.csv", {"": None, "True": 1.0, "False": 0.0}
        try:
            rows = list(csv.DictReader(io.StringIO(file.read_text(encoding="utf-8-sig")), strict=True))
            history = [
                {key: words[text] if text in words else float(text) for key, text in row.items()}
                for row in rows
            ]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, TypeError, csv.Error):
            history = [{}]
        if not all(row.keys() >= _HISTORY_COLUMNS for row in history):
            raise UserError(
                f"{file} is damaged, or was saved by another program. Restore a copy, or delete it."
            )
        return history

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config_file, OmegaConf.to_yaml({"format": RUN_FORMAT, **config}))

    def write_results(self, results: dict[str, Any]) -> None:
        text = json.dumps({"format": RUN_FORMAT, **results}, indent=1, allow_nan=False, ensure_ascii=False)
        write_text(self.results_file, text + "\n")

    def write_history(self, history: list[dict[str, Any]], events: list[dict[str, Any]]) -> None:
        if history:
            write_text(self.path / "metrics.csv", csv_text([history[0], *(row.values() for row in history)]))
        if events:
            lines = (json.dumps(event, ensure_ascii=False) + "\n" for event in events)
            write_text(self.path / "events.jsonl", "".join(lines))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder, and keep any other process from training into it."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(
                f"Cannot create {self.path}: {error.strerror}. Choose another output_dir."
            ) from None
        with locked(self.path) as free:
            if not free:
                raise UserError(
                    f"Another process is training in {self.path}. Wait, or use another output_dir."
                )
            yield

    def _read(self, file: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
        try:
            content = parse(file.read_text(encoding="utf-8-sig"))
            newer = content["format"] > RUN_FORMAT
        except OSError as error:
            raise UserError(f"Cannot read {file}: {error.strerror}.") from None
        except Exception:  # the parsers, and the look-up, fail in many ways
            raise UserError(
                f"{file} is damaged, or was not written by cl_lightning. Restore a copy."
            ) from None
        if newer:
            raise UserError(
                f"{file} has run format {content['format']}, and this release reads formats up to "
                f"{RUN_FORMAT}. Upgrade cl_lightning."
            )
        return content
