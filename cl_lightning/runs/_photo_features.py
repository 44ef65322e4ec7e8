"""What `features=auto` means for a folder of photos."""

from typing import Any

from cl_lightning.contract import InputSpec
from cl_lightning.data.intake import warn
from cl_lightning.errors import UserError
from cl_lightning.networks.features import build_features
from cl_lightning.runtime.seeding import seeded

_BACKBONE = "timm:resnet18.a1_in1k"
_LEAST_SIDE, _FULL_SIDE = 32, 224
_MOST_ENLARGEMENT = 4


def leaves_features_open(learner: dict[str, Any]) -> bool:
    """Whether a learner's settings have `features=auto`, and nothing that needs the pixels themselves."""
    on_pixels = learner.get("augment") not in (None, [], ["noise"]) or learner.get("network", "auto") not in (
        "auto",
        "mlp",
    )
    return learner.get("features") == "auto" and not on_pixels


def pretrained_features(inputs: InputSpec) -> dict[str, Any] | None:
    """A pretrained backbone, if the images are photos and its weights can be had.

    The choice goes into the run's config, so that no later run depends on what is installed by then.
    """
    channels, *sides = inputs.shape
    if channels != 3 or min(sides) < _LEAST_SIDE:
        return None
    spec = {"name": _BACKBONE, "side": min(_FULL_SIDE, _MOST_ENLARGEMENT * max(sides))}
    try:
        with seeded("probe"):
            build_features(spec, inputs.shape).state_dict()  # which fetches the weights
    except UserError as error:
        warn(
            "Going on without a pretrained backbone, which is far less accurate on photos; runs that carry "
            f"this one on will not have one either. {error}"
        )
        return None
    return spec
