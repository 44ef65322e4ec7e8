"""A ledger's state as plain data and numeric arrays, so that saving it needs no pickle."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from cl_lightning.errors import UserError
from cl_lightning.ledger._arrays import objects
from cl_lightning.ledger._calibration import Calibration
from cl_lightning.ledger._head import Head
from cl_lightning.ledger._inputs import Inputs
from cl_lightning.ledger._journal import Edit, Finding, Journal, Update
from cl_lightning.ledger._rows import Rows
from cl_lightning.ledger._settings import Settings
from cl_lightning.ledger._state import Earlier, State
from cl_lightning.ledger._store import COLUMNS, Store, keys_of

FORMAT = 1

ROWS_WORTH_SUMS = 50_000
"""From this many rows the Gram matrix is saved too, as the first update after loading would be slow."""

_RECORDS = {kind.__name__: kind for kind in (Inputs, Settings, Calibration, Edit, Finding)}


def save(
    options: dict[str, Any], state: State, weights: np.ndarray | None, head: Head | None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    store, journal = state.store, state.journal
    arrays = {f"vectors_{place}": block for place, block in enumerate(store.rows.vectors)}
    arrays |= {"numbers": store.rows.numbers, **{name: getattr(store, name) for name in COLUMNS}}
    if weights is not None:
        arrays["weights"] = weights
    if head is not None:
        if store.changes_since(head.base).size:
            head.rebase(store)
        assert head.gram is not None
        arrays |= {"gram": head.gram.T[np.triu_indices(len(head.gram))], "sums": head.sums}

    pools: dict[str, list[np.ndarray]] = {"float64": [], "int64": [], "int32": []}
    sizes = dict.fromkeys(pools, 0)

    def plain(value: Any) -> Any:
        """Small arrays go end to end into one array for each dtype."""
        if isinstance(value, np.ndarray):
            pool, start = value.dtype.name, sizes[value.dtype.name]
            pools[pool].append(value)
            sizes[pool] += len(value)
            return {"array": [pool, start, sizes[pool]]}
        if type(value).__name__ in _RECORDS:
            return {type(value).__name__: {f.name: plain(getattr(value, f.name)) for f in fields(value)}}
        return [plain(item) for item in value] if isinstance(value, tuple) else value

    meta = {
        "format": FORMAT,
        "options": options,
        "blocks": len(store.rows.vectors),
        "ids": store.ids.tolist(),
        "categories": store.rows.categories.T.tolist(),
        "notes": store.rows.notes.tolist(),
        "next_serial": state.next_serial,
        "has_own_ids": state.has_own_ids,
        "updates": [plain(tuple(vars(update).values())) for update in journal.updates],
        **{name: plain(getattr(journal, name)) for name in ("edits", "findings")},
        **{name: plain(getattr(state, name)) for name in ("names", "settings", "calibration", "earlier")},
    }
    return meta, arrays | {name: np.concatenate([np.empty(0, name), *parts]) for name, parts in pools.items()}


def load(
    meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], State, np.ndarray | None, Head | None]:
    if meta["format"] > FORMAT:
        raise UserError(
            f"This ledger was saved in format {meta['format']}, and this version of cl_lightning reads up to "
            f"format {FORMAT}. Upgrade cl_lightning."
        )
    arrays = dict(arrays)  # an open .npz file would read an array each time it is named

    def rebuilt(value: Any) -> Any:
        if not isinstance(value, dict):
            return tuple(map(rebuilt, value)) if isinstance(value, list) else value
        ((kind, content),) = value.items()
        if kind == "array":
            pool, start, end = content
            return arrays[pool][start:end].copy()
        return _RECORDS[kind](**{name: rebuilt(item) for name, item in content.items()})

    ids = objects(meta["ids"])
    categories = np.array(meta["categories"], object).reshape(len(meta["categories"]), len(ids)).T
    blocks = [arrays[f"vectors_{place}"] for place in range(meta["blocks"])]
    rows = Rows.of_parts([*blocks, arrays["numbers"], categories, objects(meta["notes"])])
    store = Store(rows, ids, keys_of(ids), **{name: arrays[name] for name in COLUMNS}, room=None)
    updates = tuple(Update(*values) for values in rebuilt(meta["updates"]))
    state = State(
        store,
        Journal(updates, rebuilt(meta["edits"]), rebuilt(meta["findings"])),
        earlier=tuple(Earlier(*values) for values in rebuilt(meta["earlier"])),
        **{
            name: rebuilt(meta[name])
            for name in ("names", "next_serial", "has_own_ids", "settings", "calibration")
        },
    )
    head = None
    if "gram" in arrays and state.settings is not None:
        head = Head(state.settings, store)
        head.base, head.sums = store, arrays["sums"]
        head.gram = np.zeros((state.settings.size,) * 2, order="F")
        head.gram.T[np.triu_indices(len(head.gram))] = arrays["gram"]
    return dict(meta["options"]), state, arrays.get("weights"), head
