"""What `features=auto` means for a folder of photos."""

from typing import Any

from cl_lightning.contract import InputSpec
from cl_lightning.networks.features import FeatureMap, build_features, choose_pretrained
from cl_lightning.runtime.seeding import seeded

_LEAST_SIDE = 32


def leaves_features_open(learner: dict[str, Any]) -> bool:
    """Whether a learner's settings have `features=auto`, and nothing that needs the pixels themselves."""
    on_pixels = learner.get("augment") not in (None, [], ["noise"]) or learner.get("network", "auto") not in (
        "auto",
        "mlp",
    )
    return learner.get("features") == "auto" and not on_pixels


def pretrained_features(inputs: InputSpec) -> dict[str, Any] | None:
    """The default backbone, if the images are photos.

    The choice goes into the run's config, so that no later run depends on what is installed by then.
    """
    channels, *sides = inputs.shape
    if channels != 3 or min(sides) < _LEAST_SIDE:
        return None

    def build(spec: dict[str, Any]) -> FeatureMap:
        with seeded("probe"):
            features = build_features(spec, inputs.shape)
            features.state_dict()  # which fetches the weights
        return features

    return choose_pretrained({"name": "auto"}, max(sides), build)
