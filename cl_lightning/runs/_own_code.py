"""A fingerprint of the user's own classes, so that runs from before and after an edit are told apart."""

import ast
import hashlib
import inspect
import textwrap
from contextlib import suppress

from cl_lightning._arguments import is_our_module
from cl_lightning.evaluation import Evaluator
from cl_lightning.learners import Learner
from cl_lightning.scenarios import Scenario

_INHERITED = {*Learner.__mro__, *Scenario.__mro__, *Evaluator.__mro__}


def fingerprint(*classes: type) -> str | None:
    """Of the classes and their bases, without comments and layout; None if all of them are ours."""
    sources = []
    for base in (base for cls in classes for base in cls.__mro__):
        if not is_our_module(base.__module__) and base not in _INHERITED:
            with suppress(OSError, TypeError, SyntaxError):  # a class made at run time has no source
                sources.append(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(base)))))
    return hashlib.sha256("\n".join(sources).encode()).hexdigest()[:8] if sources else None
