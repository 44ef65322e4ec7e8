import math

import pytest
import torch

from cl_lightning import UserError
from cl_lightning.contract import InputSpec
from cl_lightning.learners import CoPE, Learner
from cl_lightning.networks.preprocessing import Standardisation, build_preprocessing
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import assert_same_state
from support import blobs, fit, inputs_of

NAN = math.nan


def columns():
    x = torch.randn(200, 5, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 1e25, 1, 0, 1])
    x += torch.tensor([1e4, 0, 0, 0.1, 0])
    x[::3, 2], x[:50, 4] = NAN, NAN
    return x


def test_running_statistics_equal_those_of_all_samples():
    x, scaling = columns(), Standardisation(5)
    for batch in x.split(7):
        scaling.observe(batch)
    mean = x.double().nanmean(0)
    deviation = (x.double() - mean).square().nanmean(0).sqrt()
    expected = ((x - mean) / deviation).nan_to_num()
    expected[:, 3] = 0
    torch.testing.assert_close(scaling(x), expected.float(), atol=5e-3, rtol=0)


def test_a_fixed_scale_never_changes_an_earlier_output():
    x, scaling, outputs = columns(), Standardisation(5, adaptive=False), []
    x[100:, 3] += torch.arange(100)
    for batch in x.split(10):
        scaling.observe(batch)
        outputs.append(scaling(batch))
    assert torch.equal(scaling(x), torch.cat(outputs))
    assert (scaling(x).std(0) > 0.5).all()


def test_a_row_becomes_numbers_flags_and_one_hot_categories():
    spec = InputSpec(
        (2,), "float", {"columns": [{"name": "kind", "categories": ["a"], "slots": 2}, {"name": "x"}]}
    )
    preprocess = build_preprocessing(spec)
    preprocess.observe(torch.tensor([[0, 1.0], [0, 5]]))
    encoded = preprocess(torch.tensor([[0, 7], [1, NAN], [NAN, 3], [2, 3]]))
    assert encoded.tolist() == [[2, 0, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0], [0, 0, 1, 0]]
    assert preprocess.output_spec(spec).shape == (4,)


def test_frozen_features_are_stored_as_exemplars_and_resume_exactly(tmp_path):
    samples = blobs("abc")

    def trained(*callbacks, **options):
        learner = CoPE(
            features={"name": "random_projection", "size": 32}, hidden_sizes=[16], momentum=0.5, iterations=5
        )
        return fit(learner, Scenario.from_tasks([samples]), *callbacks, **options)

    whole = trained()
    assert whole.memory.get(whole.memory.slots())[0].shape == (60, 32)
    assert whole.predict(inputs_of(samples)) == [label for _, label in samples]
    trained(Checkpointer(tmp_path), max_steps=2)
    resumed = trained(Checkpointer(tmp_path), ckpt_path=tmp_path / "last.ckpt")
    assert_same_state(resumed.state_dict(), whole.state_dict())
    loaded = Learner.load_from_checkpoint(tmp_path / "last.ckpt")
    assert torch.equal(loaded.scores(inputs_of(samples)), whole.scores(inputs_of(samples)))
    with pytest.raises(UserError, match="Set features to null"):
        fit(CoPE(features="identity", augment=["flip"]), Scenario.from_tasks([samples]))
