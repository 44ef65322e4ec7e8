"""The user's labels, and the class index that each one has inside a learner."""

from collections.abc import Iterable, Mapping, Sequence

from cl_lightning.contract import Label
from cl_lightning.errors import UserError, suggestion


class Vocabulary:
    """Append-only: an index never changes its meaning, and that of a removed label is not used again."""

    def __init__(self, labels: Iterable[Label | None] = ()) -> None:
        self.labels = list(labels)
        """By class index; None where the label was removed."""
        self.index = {label: index for index, label in enumerate(self.labels) if label is not None}

    def unknown(self, labels: Sequence[Label]) -> list[Label]:
        """Those of `labels` that have no index yet, each once, in order of arrival."""
        return [label for label in dict.fromkeys(labels) if label not in self.index]

    def add(self, label: Label) -> int:
        self.index[label] = len(self.labels)
        self.labels.append(label)
        return self.index[label]

    def rename(self, names: Mapping[Label, Label]) -> None:
        """Give the index of each key to its value. If any is refused, nothing changes."""
        labels = list(self.labels)
        for label, new in names.items():
            labels[self._index_of(label)] = new
        for label, new in names.items():
            if not str(new).strip():
                raise UserError(f'Cannot rename {label!r} to nothing, which means "unknown". Give it a name.')
            if labels.count(new) > 1:
                raise UserError(
                    f"Cannot rename {label!r} to {new!r}, as that would merge two labels, which this learner "
                    f"keeps apart. Remove {label!r}, and train on its samples as {new!r}."
                )
        self.labels, self.index = labels, Vocabulary(labels).index

    def remove(self, label: Label) -> int:
        """Leave the index of `label` without a label, and return it."""
        index = self._index_of(label)
        self.labels[index] = None
        del self.index[label]
        return index

    def _index_of(self, label: Label) -> int:
        if label not in self.index:
            raise UserError(
                f"The learner has no label {label!r}.{suggestion(label, self.index)} "
                f"Its labels are {list(self.index)}."
            )
        return self.index[label]
