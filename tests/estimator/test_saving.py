import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch

from cl_lightning import Classifier, UserError
from cl_lightning.estimator import _images, _saving
from tickets import mixed_table


@pytest.fixture
def saved(tmp_path):
    X, y = mixed_table(40, "plan")
    model = Classifier("hashed", "propose", 500).fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])
    model.save(tmp_path / "model")
    return model, tmp_path / "model", X, y


def test_a_loaded_model_answers_and_goes_on_like_the_saved_one(saved):
    model, folder, X, _ = saved
    loaded = Classifier.load(folder)
    assert loaded.get_params() == model.get_params()
    pd.testing.assert_frame_equal(loaded.history_, model.history_)
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert np.allclose(loaded.undo().predict_proba(X), model.undo().predict_proba(X), atol=1e-9)


def test_a_forgotten_sample_is_nowhere_in_the_save(saved):
    model, folder, X, _ = saved
    secret = X[:1].assign(note="Zoe Quillfeather wrote this", plan="zanzibar", amount=123456.789)
    model.partial_fit(secret, ["yes"], ids=["customer-77"]).partial_fit(X[1:2], ["no"], ids=["customer-77"])
    traces = [b"Quillfeather", b"zanzibar", b"customer-77", np.float64(123456.789).tobytes()]
    model.save(folder)
    assert all(trace in (folder / "classifier.npz").read_bytes() for trace in traces)
    model.forget("customer-77").save(folder)
    assert not [trace for trace in traces for path in folder.iterdir() if trace in path.read_bytes()]


def test_damage_is_refused_and_never_changes_an_answer(saved):
    model, folder, X, _ = saved
    file, refused = folder / "classifier.npz", 0
    content = file.read_bytes()
    places = [*np.linspace(0, len(content) - 1, 12, dtype=int), *range(len(content) - 120, len(content), 9)]
    flipped = [content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :] for at in places]
    for damaged in [b"", content[:-30], *flipped]:
        file.write_bytes(damaged)
        try:
            assert np.array_equal(Classifier.load(folder).predict_proba(X), model.predict_proba(X))
        except UserError as error:
            refused += "is damaged" in str(error)
    assert refused >= 12


def test_a_newer_format_and_a_pickle_are_refused(saved, monkeypatch):
    model, folder, *_ = saved
    np.save(pickled := io.BytesIO(), np.array([{}]), allow_pickle=True)
    with zipfile.ZipFile(folder / "classifier.npz", "a") as archive:
        archive.writestr("extra.npy", pickled.getvalue())
    with pytest.raises(UserError, match="not a saved classifier"):
        Classifier.load(folder)
    with monkeypatch.context() as patch:
        patch.setattr(_saving, "FORMAT", 3)
        model.save(folder)
    with pytest.raises(UserError, match=r"has format 3.*Upgrade"):
        Classifier.load(folder)


@pytest.mark.parametrize("name", ["classifier.npz", "classifier.html"])
def test_a_file_that_no_save_wrote_is_not_replaced(saved, name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match="would be replaced"):
        saved[0].save(tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_save_names_its_backbone_and_refuses_a_changed_one(tmp_path):
    timm = pytest.importorskip("timm")
    weights, images = tmp_path / "weights.pth", np.random.default_rng(0).random((6, 16, 16, 3))
    torch.save(timm.create_model("test_resnet").state_dict(), weights)
    features = {"name": "timm:test_resnet", "side": 32, "weights": str(weights)}
    model = Classifier(features).fit(images, [0, 1] * 3)
    model.save(tmp_path / "model")
    layer = _images.backbone_of(model._fitted.encoding.backbone).network.conv1[0].weight
    assert layer[0, 0, 0, 0].numpy().tobytes() not in (tmp_path / "model/classifier.npz").read_bytes()
    _images._build.cache_clear()
    assert np.array_equal(
        Classifier.load(tmp_path / "model").predict_proba(images), model.predict_proba(images)
    )
    torch.save(timm.create_model("test_resnet").state_dict(), weights)
    _images._build.cache_clear()
    with pytest.raises(UserError, match="has changed"):
        Classifier.load(tmp_path / "model").predict(images)
