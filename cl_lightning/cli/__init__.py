"""The command line: the only code that imports Hydra. Nothing here imports torch until a job starts."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from cl_lightning import __version__
from cl_lightning.errors import DataWarning, UserError, suggestion

COMMANDS = {
    "evaluate": "score a run's latest checkpoint, also while the run is going",
    "report": "gather run folders into tables, paired differences and one HTML page",
    "predict": "label an image, a folder of images or the rows of a table, as CSV",
    "export": "write a run's model as ONNX, with its preprocessing and labels",
}
"""Each has a module of its name in this package, with a `main(arguments)`."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input ends the process with one message and exit code 1."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    first = arguments[0] if arguments else "-"
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # so that `cl-lightning` finds the user's modules as `python -m` does
    with exit_on_user_error(), _plain_data_warnings():
        if first in COMMANDS:
            import_module(f"{__name__}.{first}").main(arguments[1:])
        elif {"-h", "--help"} & set(arguments):
            print(import_module(f"{__name__}._help").help_text())
        elif first == "--version":
            print(f"cl_lightning {__version__}")
        elif first.isidentifier():
            raise UserError(
                f"There is no command {first!r}.{suggestion(first, COMMANDS)} The commands are "
                f"{', '.join(COMMANDS)}; to train, give only key=value settings. See --help."
            )
        else:
            import_module(f"{__name__}._train").main(arguments)


@contextmanager
def _plain_data_warnings() -> Iterator[None]:
    """Show warnings about the user's data as one line, without the place in our code."""
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if issubclass(category, DataWarning):
            print(f"warning: {message}", file=sys.stderr)
        else:
            usual(message, category, *args, **kwargs)

    warnings.filterwarnings("always", category=DataWarning, append=True)
    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = usual


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        raise SystemExit(130) from None
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
