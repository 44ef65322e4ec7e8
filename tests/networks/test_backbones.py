import pytest
import torch

from cl_lightning import UserError
from cl_lightning.learners import CoPE, Finetune, Learner, LwF
from cl_lightning.networks.backbones import build_backbone
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario
from cl_lightning.testing import check_learner
from support import blobs, fit

MODEL = "test_resnet.r160_in1k"  # a few thousand weights


@pytest.fixture
def published(tmp_path):
    """A timm model, and the `network` that takes its weights from a file."""
    model = pytest.importorskip("timm").create_model(MODEL).eval()
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    return model, {"name": f"timm:{MODEL}", "weights": str(tmp_path / "weights.pth")}


def images(labels, side=12):
    generator = torch.Generator().manual_seed(0)
    return [(torch.randint(256, (3, side, side), dtype=torch.uint8, generator=generator), y) for y in labels]


def test_the_full_resnet_has_the_weights_of_the_cifar_literature():
    network = build_backbone("resnet18_full", (3, 32, 32), 10, ())
    assert sum(weight.numel() for weight in network.parameters()) == 11_173_962


def test_the_full_resnet_is_chosen_by_its_key():
    with pytest.raises(UserError, match="network=resnet18_full needs images"):
        Finetune(network="resnet18_full").meet(Scenario.from_tasks([blobs("ab")]))
    learner = fit(CoPE(network="resnet18_full"), Scenario.from_tasks([images("abab")]))
    assert (learner.network.head.in_features, learner.output_size) == (512, 256)


def test_a_timm_network_starts_from_its_weights_behind_its_own_preprocessing(published):
    model, network = published
    learner, config = Finetune(network=network), model.pretrained_cfg
    learner.meet(Scenario.from_tasks([images("ab")]))
    x = torch.rand(2, 3, 12, 12)
    mean, std = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    seen = torch.nn.functional.interpolate((x - mean) / std, config["input_size"][1:], mode="bilinear")
    expected = model.forward_head(model.forward_features(seen), pre_logits=True)
    torch.testing.assert_close(learner.network[0].eval()(x), expected, atol=1e-4, rtol=1e-4)


def test_a_timm_network_is_trained_whole_and_loads_without_its_source(published, tmp_path):
    model, network = published
    samples = images("abababab")
    learner = fit(
        Finetune(network={**network, "side": 32}), Scenario.from_tasks([samples]), Checkpointer(tmp_path)
    )
    body = learner.network[0].network
    assert not torch.equal(body.conv1[0].weight, model.conv1[0].weight)
    assert not torch.equal(body.bn1.running_mean, model.bn1.running_mean)
    (tmp_path / "weights.pth").unlink()
    x = [x for x, _ in samples]
    assert torch.equal(Learner.load_from_checkpoint(tmp_path / "last.ckpt").scores(x), learner.scores(x))


def test_a_timm_network_keeps_every_promise(published):
    network = {**published[1], "side": 32}
    check_learner(lambda: LwF(network=network, ema_decay=0.5), samples_per_class=5, min_accuracy=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "resnet18_ful"}, "Did you mean resnet18_full"),
        ({"network": {"name": "timm:resnet18", "size": 64}}, "Did you mean side"),
        ({"network": "timm:resnet18", "features": "edges"}, "with features the network sees none"),
        ({"network": "timm:no_such_model"}, "timm cannot make|need timm"),
    ],
)
def test_a_network_that_cannot_be_built_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        Finetune(**options).meet(Scenario.from_tasks([images("ab")]))
