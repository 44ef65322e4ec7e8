"""A file's labels against those that are known."""

import warnings

import pytest

from cl_lightning import UserError
from cl_lightning.data.intake import check_labels
from cl_lightning.errors import DataWarning


def test_another_spelling_of_a_known_label_is_that_label_unless_the_user_says_otherwise():
    labels, known = ["Billing", "1.0", "TRUE", "new"], ["billing", "1", "True"]
    with pytest.warns(DataWarning, match="'Billing'.* read as the known 'billing'"):
        assert check_labels(labels, known, "t.csv") == [*known, "new"]
    with pytest.warns(DataWarning, match="differ only in"):
        assert check_labels(labels, known, "t.csv", max_labels=10) == labels


@pytest.mark.parametrize("cells", [["a#b", "b#a"], ["a, b", "b;a"], ["['a', 'b']", "['b', 'a']"]])
def test_several_labels_in_a_cell_are_named_and_their_order_does_not_count(cells):
    with pytest.warns(DataWarning, match="several labels"):
        assert check_labels(cells, ["a", "b"], "t.csv") == [cells[0]] * 2


def test_names_with_marks_and_many_new_names_are_ordinary():
    labels = [
        "AC/DC",
        "C#",
        "C",
        "C++",
        "A+",
        "A",
        *(f"kind {letter}" for letter in "abcdefghijklmnopqrstuv"),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert check_labels(labels, ["known"], "t.csv") == labels


@pytest.mark.parametrize("labels", [[f"{n}.5" for n in range(30)] * 9, [f"T{n}" for n in range(30)]])
def test_measurements_and_ids_are_refused_in_a_later_file_too(labels):
    with pytest.raises(UserError, match=r"30 new values.*max_labels"):
        check_labels(labels, ["a", "b"], "t.csv")


def test_a_known_label_in_another_encoding_is_refused():
    with pytest.raises(UserError, match="known label 'año' in another encoding"):
        check_labels(["año".encode("cp1252").decode("cp1250")], ["año"], "t.csv")
