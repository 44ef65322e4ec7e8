import pytest
import torch
from torch import nn

from cl_lightning import UserError
from cl_lightning.networks.features import Edges, WhitenedPatches, _images, build_features, frozen
from cl_lightning.networks.features._images import soft_grid
from cl_lightning.networks.features._matcher import Matcher

NAMES = ["identity", "random_projection", "random_filters", "edges", "whitened_patches"]


def small(name):
    return {"name": name, "filters": 8, "combinations": 6} if name == "whitened_patches" else name


@pytest.fixture
def weights(tmp_path):
    """A file of weights for timm's smallest ResNet, so that nothing is downloaded."""
    timm = pytest.importorskip("timm")
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.pth")
    return tmp_path / "weights.pth"


@pytest.mark.parametrize("shape", [(1, 8, 8), (9, 12), (3, 70, 50)])
@pytest.mark.parametrize("name", NAMES)
def test_a_sample_has_the_same_features_in_any_batch_and_after_loading(name, shape):
    torch.manual_seed(0)
    x = torch.rand(5, *shape)
    features, other = build_features(small(name), shape), build_features(small(name), shape)
    features.fit(x)
    other.load_state_dict(features.state_dict())
    assert features(x).shape == (5, features.size)
    assert features(x).std(0).max() > 0
    torch.testing.assert_close(other(x[3:4]), features(x)[3:4], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_one_blank_image_is_enough_to_start(name):
    features = build_features(small(name), (1, 12, 12))
    features.fit(torch.zeros(1, 1, 12, 12))
    assert features(torch.rand(2, 1, 12, 12)).isfinite().all()


def matches_of(layer, vector):
    whitened = layer.whitening @ vector + layer.offset
    return (whitened / (whitened @ whitened + 0.4**2).sqrt() @ layer.filters - layer.floor).clamp(min=0)


def test_whitened_patches_equal_their_definition():
    torch.manual_seed(0)
    x = torch.rand(4, 2, 14, 16)
    features = WhitenedPatches((2, 14, 16), filters=5, kernel_size=3, grid=2, combinations=7)
    features.fit(x)
    patches = [x[0, :, top : top + 3, left : left + 3].flatten() for top in range(12) for left in range(14)]
    first = torch.stack([matches_of(features.first, patch) for patch in patches])
    neighbourhoods = (soft_grid(12, 14, 10, 0.4) @ first).sqrt()
    second = torch.stack([matches_of(features.second, vector) for vector in neighbourhoods])
    expected = [soft_grid(12, 14, 2, 0.5) @ first, soft_grid(10, 10, 1, 0.5) @ second]
    expected = torch.cat([part.flatten() for part in expected]).sqrt()
    torch.testing.assert_close(features(x)[0], expected, atol=1e-4, rtol=1e-4)


def test_the_floor_is_in_standard_deviations_of_the_matches():
    torch.manual_seed(0)
    vectors, layer = torch.rand(200, 9) ** 3, Matcher(9, components=4, filters=6, damping=0.3)
    layer.fit(vectors, threshold=1.5, refinements=2)
    whitened = layer.whiten(vectors)
    matches = whitened / (whitened.square().sum(1, keepdim=True) + 0.4**2).sqrt() @ layer.filters
    torch.testing.assert_close(layer.floor, 1.5 * matches.std(correction=0))


@pytest.mark.parametrize("native", [True, False])
def test_bfloat16_rounds_a_little_and_only_where_it_is_native(monkeypatch, native):
    monkeypatch.setattr(_images, "_has_native_bf16", lambda device: native)
    torch.manual_seed(0)
    x = torch.rand(4, 3, 16, 16)
    exact, quick = (WhitenedPatches((3, 16, 16), 8, combinations=9, bfloat16=flag) for flag in (False, True))
    exact.fit(x)
    quick.load_state_dict(exact.state_dict())
    assert quick(x).dtype == torch.float32
    assert (quick(x) - exact(x)).norm() < 0.01 * exact(x).norm()
    assert torch.equal(quick(x), exact(x)) != native


def test_mirror_makes_left_and_right_alike():
    x = torch.rand(3, 3, 10, 10)
    for mirror in (True, False):
        features = WhitenedPatches((3, 10, 10), filters=8, mirror=mirror)
        features.fit(x)
        assert torch.allclose(features(x), features(x.flip(3))) == mirror


def test_edges_draw_no_random_numbers_and_see_colour():
    before = torch.get_rng_state()
    red, green = torch.eye(3)[:2, :, None, None].expand(-1, -1, 20, 20)
    features = Edges((3, 20, 20))(torch.stack([red, green]))
    assert torch.equal(before, torch.get_rng_state())
    assert (features[0] - features[1]).norm() > 0.5


def test_a_module_is_frozen_and_stays_in_eval_mode():
    network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout())
    features = nn.Sequential(build_features(network, (1, 5, 5))).train()
    x = torch.rand(4, 1, 5, 5)
    assert features(x).shape == (4, 18)
    assert torch.equal(features(x), features(x))
    assert not features(x).requires_grad
    assert network[1].num_batches_tracked == 0


@pytest.mark.parametrize("shape", [(1, 8, 8), (2, 40, 40), (3, 150, 90), (4, 32, 32), (7, 20, 20)])
def test_a_backbone_takes_any_image(weights, shape):
    features = build_features(
        {"name": "timm:test_resnet", "side": 32, "weights": str(weights)}, shape
    ).train()
    x = torch.rand(3, *shape)
    assert features(x).shape == (3, features.size)
    torch.testing.assert_close(features(x[:1]), features(x)[:1], atol=1e-4, rtol=1e-4)


def test_a_backbone_gives_what_timm_gives_and_loads_without_its_source(weights):
    spec = {"name": "timm:test_resnet", "side": 32, "weights": str(weights)}
    reference = frozen._create("test_resnet", 32, str(weights), pretrained=True).eval()
    mean, std = (torch.tensor(reference.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    state, x = build_features(spec, (3, 32, 32)).state_dict(), torch.rand(2, 3, 32, 32)
    weights.unlink()

    loaded = build_features(spec, (3, 32, 32))
    loaded.load_state_dict(state)
    torch.testing.assert_close(loaded(x), reference((x - mean) / std), atol=1e-4, rtol=1e-4)
    with pytest.raises(UserError, match="Could not get the weights"):
        build_features(spec, (3, 32, 32))(x)


def test_the_pretrained_resnet_tells_stripes_from_checks():
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("timm")
    cached = hub.try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors")
    if not isinstance(cached, str):
        pytest.skip("needs timm/resnet18.a1_in1k in the Hugging Face cache")
    features = build_features({"name": "timm:resnet18.a1_in1k", "weights": cached}, (1, 64, 64))
    stripes = (torch.arange(64) // 8 % 2).expand(64, 64)
    images = torch.stack([stripes, stripes.roll(8, 1), stripes ^ stripes.T])[:, None].float()
    first, shifted, checks = features(images)
    assert features.size == 512
    assert (first - shifted).norm() < (first - checks).norm()


@pytest.mark.parametrize(
    ("spec", "shape", "message"),
    [
        ("whitened_patch", (1, 8, 8), "Did you mean whitened_patches"),
        ({"size": 3}, (4,), "mapping with such a name"),
        ({"name": "random_projection", "sise": 3}, (4,), "Did you mean size"),
        ({"name": "whitened_patches", "filters": 0}, (1, 8, 8), "filters must be"),
        ("whitened_patches", (13,), "needs images"),
        ("timm:resnet18", (13,), "needs images"),
        (nn.Linear(3, 2), (4,), "cannot take inputs"),
    ],
)
def test_bad_specs_are_named(spec, shape, message):
    with pytest.raises(UserError, match=message):
        build_features(spec, shape)
