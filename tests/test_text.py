import json
import shutil
import sys

import numpy as np
import pytest
import torch

from cl_lightning import Trainer, UserError, text
from cl_lightning.errors import DataWarning
from cl_lightning.learners import SLDA
from cl_lightning.networks.features import build_features
from cl_lightning.scenarios import Scenario
from cl_lightning.text import text_encoder

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "where", "is", "my", "card", "new", "the", "fox"]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def save_text_model(folder, seed):
    sentence_transformers = pytest.importorskip("sentence_transformers")
    import transformers

    torch.manual_seed(seed)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **TINY)).save_pretrained(folder)
    transformers.BertTokenizer({word: place for place, word in enumerate(WORDS)}).save_pretrained(folder)
    model = sentence_transformers.SentenceTransformer(str(folder), device="cpu")
    model.save(str(folder.with_name("model")), create_model_card=False)
    shutil.rmtree(folder)
    text._load.cache_clear()
    return folder.with_name("model"), model


def test_hashed_vectors_have_unit_length_and_ignore_spelling_that_looks_the_same():
    vectors = text_encoder("hashed").encode(["café card", " cafe\u0301 card\n", "", "other words", "\ud800"])
    assert vectors.dtype == np.float32
    assert np.array_equal(vectors[0], vectors[1])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1, 0, 1, 1])


def test_without_the_extra_auto_says_that_it_hashes_and_a_named_model_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    text._load.cache_clear()
    with pytest.warns(DataWarning, match=r"hashed character n-grams.*cl_lightning\[text\]"):
        assert text_encoder().name == "hashed"
    with pytest.raises(UserError, match=r"cl_lightning\[text\]"):
        text_encoder("all-mpnet-base-v2")


def test_a_model_in_a_folder_gives_its_own_vectors_and_is_refused_once_it_has_changed(tmp_path):
    folder, model = save_text_model(tmp_path / "bert", seed=0)
    texts = ["my card", "where is my new card", "the fox", "my card"]
    saved = json.loads(json.dumps(text_encoder(folder).describe()))
    assert np.allclose(
        text_encoder(saved).encode(texts), model.encode(texts, normalize_embeddings=True), atol=1e-6
    )
    save_text_model(tmp_path / "bert", seed=1)
    with pytest.raises(UserError, match="has changed"):
        text_encoder(saved).encode(texts)
    with pytest.raises(UserError, match="Cannot load the model"):
        text_encoder(tmp_path / "absent")


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    folder, _ = save_text_model(tmp_path / "bert", seed=0)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: pass\n")
    modules = json.loads((folder / "modules.json").read_text())
    modules[-1]["type"] = "own.Own"
    (folder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(UserError, match="needs code of its own"):
        text_encoder(folder)
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Own", "AutoModel": "own.Own"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="needs code of its own"):
        build_features(f"hf:{folder}", (3, 8, 8))
    assert not (tmp_path / "ran").exists()


def test_an_image_model_gives_its_class_token_and_never_a_random_pooling_layer(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ViTConfig(image_size=16, patch_size=8, **TINY)
    model = transformers.ViTModel(config, add_pooling_layer=False).eval()
    model.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(tmp_path)
    images = torch.rand(3, 3, 16, 16)
    features = build_features(f"hf:{tmp_path}", (3, 16, 16))
    assert torch.allclose(features(images), model(2 * images - 1).last_hidden_state[:, 0], atol=1e-5)
    assert build_features({"name": str(tmp_path), "side": 32}, (9, 9))(torch.rand(2, 9, 9)).shape == (2, 16)


@pytest.mark.parametrize(
    "scenario_of", [lambda task, **k: Scenario.from_tasks([task], **k), Scenario.from_iterable]
)
def test_a_learner_takes_texts_from_python_and_keeps_to_its_text_model(scenario_of, tmp_path):
    def fit(learner, scenario):
        trainer = Trainer(
            accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False
        )
        trainer.fit(learner, datamodule=scenario)
        return trainer

    monday = [(f"{word} number {n}", word) for n in range(8) for word in ("refund", "password")]
    fit(SLDA(), scenario_of(monday, test=monday, text_model="hashed")).save_checkpoint(tmp_path / "a.ckpt")
    learner = SLDA.load_from_checkpoint(tmp_path / "a.ckpt")
    fit(learner, scenario_of([(f"delivery number {n}", "delivery") for n in range(8)]))
    words = ["refund", "password", "delivery"]
    assert learner.predict([f"{word} number 9" for word in words]) == words
    with pytest.raises(UserError, match=r"pass \[x\]"):
        learner.predict("a refund")
    learner.inputs.schema["text"]["fingerprint"] = [0.0] * 8
    with pytest.raises(UserError, match="encoded by another model"):
        fit(learner, scenario_of(monday, text_model="hashed"))
