import pytest
import torch

from cl_lightning.learners import CloGAN
from cl_lightning.learners.clogan._buffer import ClusteredBuffer
from cl_lightning.learners.clogan._networks import _HalfDropout
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import check_learner
from support import blobs, fit, inputs_of


def test_the_buffer_is_even_over_groups_and_over_clusters_of_any_size():
    torch.manual_seed(0)
    buffer = ClusteredBuffer(capacity=12, clusters=2)
    x = torch.cat([torch.zeros(94, 1), torch.ones(6, 1)]) + torch.rand(100, 1) / 100
    buffer.store(x, torch.zeros(100).long(), x)
    assert buffer.x.round().sum() == 6
    # The old label comes again, and is a group of its own.
    buffer.store(x + 10, torch.arange(100) % 2, x + 10)
    assert buffer.notes.bincount().tolist() == [4, 4, 4]
    assert buffer.x[:4].round().sum() == 2


def test_with_no_buffer_the_generator_alone_keeps_the_old_classes():
    learner = CloGAN(memory_size=0, epochs=60, batch_size=20, lr=0.002, width=4)
    fit(learner, Scenario.from_tasks([blobs("ab", 40), blobs("cd", 40)]))
    assert len(learner.buffer) == 0
    assert learner.predict(inputs_of(blobs("abcd", 1, seed=1))) == list("abcd")


def test_only_generated_samples_that_are_classified_as_meant_are_replayed():
    learner = fit(CloGAN(epochs=1, width=2), Scenario.from_tasks([blobs("ab")], shuffle=False))
    learner.discriminator.bias.data[1] = 1000  # everything is an "a"
    (_, generated), (_, stored) = learner._replay(torch.tensor([0, 1]), 20)
    assert generated.tolist() == [0] * 5
    assert len(stored) == 10
    assert learner._replay(torch.tensor([1]), 20)[0][1].tolist() == [1] * 10


def test_the_quick_dropout_drops_half_of_every_channel():
    torch.manual_seed(0)
    outputs = _HalfDropout()(torch.ones(50, 8, 9, 9))
    assert outputs.unique().tolist() == [0, 2]
    assert outputs.mean((0, 2, 3)).tolist() == pytest.approx([1] * 8, abs=0.06)


def test_the_convolutional_networks_keep_the_promises_too():
    def make():
        return CloGAN(epochs=1, batch_size=4, width=1, clusters=2)

    check_learner(make, input_shape=(3, 16, 20), samples_per_class=2, min_accuracy=0)
