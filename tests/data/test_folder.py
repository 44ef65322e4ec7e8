import io
import os
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cl_lightning import UserError
from cl_lightning.contract import Demand
from cl_lightning.data import _tree, images
from cl_lightning.data.images import UnreadableImage, inspect_image, read_image
from cl_lightning.data.intake import natural_key
from cl_lightning.errors import DataWarning
from cl_lightning.scenarios import FolderScenario
from own_files import write_digits

pytestmark = pytest.mark.usefixtures("no_plots")

# Dark at the top left, mid-grey at the top right and white below, so that any turn or flip shows.
PICTURE = np.kron([[0, 128], [255, 255]], np.ones((24, 32))).astype(np.uint8)
GREY = Image.fromarray(PICTURE)


def turned(orientation, method):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return GREY.transpose(method), {"exif": exif}


def see_through():
    layers = np.stack([np.where(PICTURE == 255, 0, PICTURE)] * 3 + [np.where(PICTURE == 255, 0, 255)], -1)
    return Image.fromarray(layers.astype(np.uint8))


PHOTOS = {
    "grey.bmp": (GREY, {}),
    "large.JPG": (GREY.convert("RGB").resize((1280, 960), Image.Resampling.NEAREST), {}),
    "cmyk.jpeg": (GREY.convert("CMYK"), {}),
    "palette.gif": (GREY.convert("P"), {}),
    "alpha.png": (see_through(), {}),
    "alpha.webp": (see_through(), {"lossless": True}),
    "deep.png": (Image.fromarray(PICTURE.astype(np.uint16) * 257), {}),
    "deep.tif": (Image.fromarray(PICTURE.astype(">u2") * np.uint16(257)), {}),
    "float.tiff": (Image.fromarray(PICTURE / np.float32(255)), {}),
    "sideways.jpg": turned(6, Image.Transpose.ROTATE_90),
    "sideways.tif": turned(8, Image.Transpose.ROTATE_270),
    "mirrored.png": turned(2, Image.Transpose.FLIP_LEFT_RIGHT),
    "猫 é=1.PNG": (GREY, {}),
}


@pytest.mark.parametrize("name", PHOTOS)
def test_every_kind_of_photo_shows_the_same_picture(tmp_path, name):
    image, options = PHOTOS[name]
    image.save(tmp_path / name, **options)
    facts = inspect_image(str(tmp_path / name))
    assert facts.width / facts.height == 4 / 3
    for channels in (1, 3):
        pixels = read_image(str(tmp_path / name), (channels, 48, 64))
        assert np.abs(pixels.astype(int) - PICTURE).mean() < 4


def stream(scenario):
    return [(x, list(labels)) for x, labels, *_ in scenario.train_dataloader()]


def test_tasks_come_in_natural_order_whatever_the_number_of_workers(tmp_path):
    for digit, place in enumerate(["day10/十", "day2/b", "day2/=SUM(A1)", "Day1/007", "test/007"]):
        write_digits(tmp_path / place, digit, count=25)
    for clutter in (".DS_Store", "day2/Thumbs.db", "day2/b/._0.png", "__MACOSX/b/0.png"):
        (tmp_path / clutter).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / clutter).write_bytes(b"junk")
    (tmp_path / "day2/b/loop").symlink_to(tmp_path / "day2")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        alone, *others = (FolderScenario(tmp_path, workers=workers) for workers in (0, 1, 5))
        assert [list(task.labelling) for task in alone.tasks] == [["007"], ["=SUM(A1)", "b"], ["十"]]
    assert alone.data_summary.items() >= {"train": 100, "test": 25, "holdout": 0}.items()
    for other in others:
        for (x, labels), (other_x, other_labels) in zip(stream(alone), stream(other), strict=True):
            assert torch.equal(x, other_x)
            assert labels == other_labels


def test_train_and_test_folders_are_told_from_labels_of_those_names(tmp_path):
    for digit, place in enumerate(["a/train/x", "a/test/x", "b/train", "b/test"]):
        write_digits(tmp_path / place, digit, count=3)
    assert FolderScenario(tmp_path / "a").curriculum.labels == ["x"]
    assert FolderScenario(tmp_path / "b", holdout=0).curriculum.labels == ["test", "train"]
    with pytest.warns(DataWarning, match="3 of the 3 test samples are also among the training"):
        assert FolderScenario(tmp_path / "a/train", test=tmp_path / "a/train").tasks


def test_a_file_sent_again_never_changes_sides(tmp_path):
    write_digits(tmp_path / "mon/wolf", 0, count=60)
    write_digits(tmp_path / "wed/dog", 0, start=20, count=60)
    for number, file in enumerate(list((tmp_path / "wed/dog").iterdir())):
        file.rename(file.with_name(f"copy {number}.png"))
    monday, wednesday = FolderScenario(tmp_path / "mon"), FolderScenario(tmp_path / "wed", seed=1)
    assert monday.tasks and wednesday.tasks
    assert set(monday.test_hashes) & set(wednesday.test_hashes)
    assert not set(monday.test_hashes) & set(wednesday.train_hashes)
    assert not set(monday.train_hashes) & set(wednesday.test_hashes)
    # As two tasks of one run, such a file is tested once, under its later label.
    both = FolderScenario(tmp_path)
    samples, rows = both.held_out("test")
    labels = dict(zip(both.test_hashes, samples.subclasses[rows], strict=True))
    assert len(labels) == len(rows)
    assert {both.curriculum.final_labels[labels[key]] for key in wednesday.test_hashes} == {"dog"}


@pytest.mark.parametrize(
    ("sizes", "mode", "options", "shape"),
    [
        ([(28, 20)] * 2, "L", {}, (1, 20, 28)),
        ([(32, 32)] * 2, "RGB", {}, (3, 32, 32)),
        ([(40, 30), (20, 50), (400, 300)], "RGB", {}, (3, 50, 50)),
        ([(640, 480)] * 2, "L", {}, (3, 224, 224)),
        ([(640, 480)], "RGB", {"image_size": [24, 32]}, (3, 24, 32)),
    ],
)
def test_the_shape_suits_the_images(tmp_path, sizes, mode, options, shape):
    (tmp_path / "a").mkdir()
    for number, size in enumerate(sizes):
        Image.new(mode, size).save(tmp_path / f"a/{number}.png")
    assert FolderScenario(tmp_path, holdout=0, **options).tasks[0][0][0].shape == shape


def test_bad_folders_are_refused_by_name(tmp_path, monkeypatch):
    def refused(message, **options):
        with pytest.raises(UserError, match=message):
            FolderScenario(tmp_path, **options).tasks  # noqa: B018

    refused("holds no images")
    write_digits(tmp_path, 0, count=1)
    refused("holds no label folders")
    write_digits(tmp_path / "a", 1, count=9)
    refused("0_0.png is in no label's folder")
    (tmp_path / "0_0.png").unlink()
    write_digits(tmp_path / "b/more", 2, count=9)
    refused("two depths")
    assert FolderScenario(tmp_path, layout="labels").curriculum.labels == ["a", "b"]
    refused("more than 1 distinct labels", layout="labels", max_labels=1)
    monkeypatch.setattr(images, "MAX_PIXELS", 63)
    refused("png has more than 63 pixels", layout="labels")


def test_subfolders_are_not_taken_for_labels_against_the_earlier_runs(tmp_path):
    def opened(name, earlier=(None, ()), **options):
        demand = Demand("test", inputs=earlier[0], labels=earlier[1])
        return FolderScenario(tmp_path / name, holdout=0, **options).open(demand)

    for digit, place in enumerate(["nested/cat/2024", "nested/dog/2025", "flat/cat", "days/day1/cat"]):
        write_digits(tmp_path / place, digit, count=3)
    told = opened("nested", layout="labels")
    assert opened("nested", opened("flat", told))[1] == ["cat", "dog"]
    assert opened("days", opened("flat"))[1] == ["cat"]
    for name, earlier in (("nested", opened("flat")), ("days", told)):
        with pytest.raises(UserError, match=r"could be its label.*scenario\.layout=labels"):
            opened(name, earlier)
    assert opened("nested", opened("days", told, layout="tasks"), layout="tasks")[1] == ["2024", "2025"]


def test_an_image_under_two_labels_of_one_task_is_named(tmp_path):
    write_digits(tmp_path / "one", 7, count=5)
    write_digits(tmp_path / "seven", 7, start=3, count=5)
    with pytest.warns(DataWarning, match=r"one/7_\d+.png and .*seven/7_\d+.png are the same .*2 such pairs"):
        assert FolderScenario(tmp_path, holdout=0).tasks


def test_unreadable_images_are_named_or_else_skipped_and_counted(tmp_path):
    write_digits(tmp_path / "a", 0, count=5)
    (tmp_path / "empty").mkdir()
    Image.effect_noise((99, 99), 50).save(content := io.BytesIO(), "JPEG")
    (tmp_path / "a/cut.jpg").write_bytes(content.getvalue()[:2000])
    (tmp_path / "a/page.jpg").write_text("<html>")
    (tmp_path / "a/notes.txt").write_text("hello")
    (tmp_path / "a/gone.png").symlink_to(tmp_path / "nowhere")
    with pytest.raises(UserError, match=r"cut\.jpg cannot be read.*scenario\.skip_bad=true"):
        FolderScenario(tmp_path).tasks  # noqa: B018
    scenario = FolderScenario(tmp_path, skip_bad=True, holdout=0)
    with pytest.warns(DataWarning) as caught:
        assert len(scenario.tasks[0]) == 5
    said = " ".join(str(warning.message) for warning in caught)
    assert all(part in said for part in ("Skipped 3 bad", "page.jpg", "gone.png", "notes.txt", "'empty'"))
    (tmp_path / "a/0_0.png").unlink()
    with pytest.raises(UserError, match=r"0_0\.png has changed since the run began"):
        stream(scenario)


def test_images_are_decoded_only_a_little_ahead():
    taken = []
    results = images.in_workers(taken.append, range(10_000), workers=2)
    next(results)
    assert len(taken) <= 4 * images._GROUP


@given(kind=st.sampled_from(["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP"]), data=st.data())
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_that_passes_the_check_can_also_be_read(tmp_path_factory, kind, data):
    GREY.resize((16, 12)).save(stream := io.BytesIO(), kind)
    content = bytearray(stream.getvalue())
    for place, value in data.draw(
        st.lists(st.tuples(st.integers(0, len(content) - 1), st.integers(0, 255)), max_size=3)
    ):
        content[place] = value
    file = tmp_path_factory.getbasetemp() / "damaged.png"
    file.write_bytes(content[: len(content) - data.draw(st.integers(0, 40))])
    pixels = read_image(os.fspath(file), (3, 8, 8))
    assert isinstance(pixels, UnreadableImage) == isinstance(inspect_image(os.fspath(file)), UnreadableImage)


@given(st.lists(st.text("aB .-0129é٣²", min_size=1, max_size=5), max_size=6))
def test_the_compact_key_gives_natural_order(names):
    assert sorted(names, key=_tree._compact_natural_key) == sorted(names, key=natural_key)
