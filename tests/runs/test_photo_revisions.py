from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cl_lightning import UserError
from cl_lightning.networks.features import build_features
from own_files import predicted, share, train
from support import real_source

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_plots")]


def write_photos(folder, kind, rows):
    source = real_source("cifar10")
    rows = np.flatnonzero(source.train.subclasses == source.find_subclass(kind))[rows]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for row, image in zip(rows, source.train.read(rows), strict=True):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(Path(folder, f"{row}.png"))


def test_ships_leave_the_cars_and_trucks_disturb_nothing(cli):
    try:
        build_features({"name": "timm:resnet18.a1_in1k", "side": 32}, (3, 32, 32)).state_dict()
    except UserError:
        pytest.skip("needs timm and the weights of resnet18.a1_in1k")
    for label, kind in (("vehicle", "automobile"), ("vehicle", "ship"), ("frog", "frog")):
        write_photos(f"mon/{label}", kind, slice(40))
    for kind in ("ship", "truck"):
        write_photos(f"{kind}s/{kind}", kind, slice(40, 140))
    for kind in ("ship", "automobile"):
        write_photos(f"new/{kind}", kind, slice(140, 170))
    features = "learner.features={name:'timm:resnet18.a1_in1k',side:128}"
    train(cli, "first", "scenario=folder", "scenario.path=mon", features)

    (revision,) = train(cli, "revised", "init_from=first", "scenario.path=ships")["changes"]["uncovered"]
    assert (revision["old"], revision["new"]) == ("vehicle", "ship")
    assert share(predicted(cli, "revised", "new/ship"), "ship") >= 0.9
    assert share(predicted(cli, "revised", "new/automobile"), "vehicle") >= 0.8
    assert not train(cli, "grown", "init_from=first", "scenario.path=trucks")["changes"]["uncovered"]
