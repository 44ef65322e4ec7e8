import pytest
import torch

from cl_lightning import UserError
from cl_lightning.learners import (
    AGEM,
    CNDPM,
    CURL,
    EWC,
    GDM,
    GEM,
    GSS,
    MIR,
    SI,
    CloGAN,
    DERpp,
    GDumb,
    ICaRL,
    Learner,
    LwF,
)
from cl_lightning.runtime import Checkpointer
from cl_lightning.scenarios import Scenario
from support import blobs, fit, inputs_of

QUICK = {
    MIR: {"hidden_sizes": [8]},
    ICaRL: {"hidden_sizes": [8]},
    GEM: {"hidden_sizes": [8]},
    GSS: {"hidden_sizes": [8]},
    **{kind: {"hidden_sizes": [8]} for kind in (AGEM, DERpp, EWC, LwF, SI)},
    GDumb: {"hidden_sizes": [8], "memory_passes": 2},
    CNDPM: {
        "short_term_size": 2,
        "vae_steps": 1,
        "classifier_steps": 1,
        "latent_draws": 1,
        "sleep_latent_draws": 1,
    },
    CURL: {"steps_per_task": 2, "hidden_sizes": [8], "batch_size": 4},
    GDM: {"epochs": 2},
    CloGAN: {"epochs": 1, "width": 1, "batch_size": 4},
}


def quick(kind, **options):
    return kind(**{**QUICK[kind], **options})


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        (MIR, "candidates", 0),
        (ICaRL, "distillation", -1),
        (ICaRL, "memory_size", 1.5),
        (GEM, "margin", float("nan")),
        (GEM, "expected_tasks", 0),
        (GSS, "reference_batches", 0),
        (AGEM, "reference_batch_size", 0),
        (DERpp, "alpha", -1),
        (EWC, "gamma", 2),
        (GDumb, "memory_passes", 0),
        (LwF, "temperature", 0),
        (SI, "xi", 0),
        (CNDPM, "vae_widths", [64]),
        (CNDPM, "variance", 0),
        (CURL, "hidden_sizes", []),
        (CURL, "binary", "no"),
        (GDM, "episodic_threshold", 2),
        (GDM, "max_nodes", 1),
        (CloGAN, "batch_size", 1),
        (CloGAN, "network", "resnet18"),
    ],
)
def test_a_bad_value_is_refused_by_name(kind, key, value):
    with pytest.raises(UserError, match=f"{key} must be"):
        kind(**{key: value})


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [(CNDPM, "network", "conv"), (CloGAN, "network", "conv"), (CURL, "binary", True)],
)
def test_what_is_for_images_is_refused_for_vectors(kind, key, value):
    with pytest.raises(UserError, match=rf"{key}=.*\[6\]"):
        kind(**{key: value}).meet(Scenario.from_tasks([blobs("ab")]))


@pytest.mark.parametrize("kind", QUICK)
def test_a_stream_without_boundaries_is_learned_or_refused(kind):
    learner, stream = quick(kind), Scenario.from_iterable(iter(blobs("abc", 8)))
    if kind in (MIR, GSS, CNDPM, DERpp, GDumb):
        assert fit(learner, stream).classes == list("abc")
    else:
        with pytest.raises(UserError, match="task boundaries"):
            fit(learner, stream)


@pytest.mark.parametrize("kind", [MIR, ICaRL, GEM, GSS, CloGAN, AGEM, DERpp, GDumb])
@pytest.mark.parametrize("size", [0, 1, 5])
def test_any_memory_size_works_and_is_kept_to(kind, size):
    learner = fit(quick(kind, memory_size=size), Scenario.from_tasks([blobs("ab", 8), blobs("cd", 8)]))
    assert None not in learner.predict(inputs_of(blobs("abcd", 1)))
    stores = [
        module for module in learner.modules() if hasattr(module, "remove_class") and module is not learner
    ]
    assert sum(map(len, stores)) <= size


@pytest.mark.parametrize("kind", QUICK)
def test_colour_images_tasks_of_one_sample_and_a_removed_label(kind, tmp_path):
    images = torch.randint(256, (5, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    samples = list(zip(images, "abbca", strict=True))
    learner = fit(quick(kind), Scenario.from_tasks([samples[:1], samples[1:3]]))
    learner.remove_label("a")
    fit(learner, Scenario.from_tasks([samples[3:4], samples[4:]]), Checkpointer(tmp_path))
    assert learner.classes == list("bca")
    assert not learner.scores(images).isnan().any()
    assert torch.equal(
        Learner.load_from_checkpoint(tmp_path / "last.ckpt").scores(images), learner.scores(images)
    )


@pytest.mark.parametrize("kind", QUICK)
def test_inputs_that_are_not_finite_stop_the_run(kind):
    tasks = [blobs("ab", 6), [(x * torch.inf, label) for x, label in blobs("cd", 12)]]
    with pytest.raises(UserError, match="infinite"):
        fit(quick(kind), Scenario.from_tasks(tasks))
