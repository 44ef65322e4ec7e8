"""The maths of both ensembles, against slow and literal versions."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cl_lightning.learners.ensemble._grouping import NEIGHBOURS, nearest_neighbours
from cl_lightning.learners.ensemble.equations import subtract_balls, wrap_function, wrap_loss
from cl_lightning.learners.ensemble.part import fit_density, fit_part, leading_axes
from cl_lightning.networks.vae import MLPVAE, ConvVAE


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def vaes():
    return pytest.mark.parametrize(
        ("make", "shape"), [(lambda shape: MLPVAE(shape, (7, 9), 2), (5,)), (ConvVAE, (3, 16, 16))]
    )


@vaes()
def test_the_wrap_function_is_equation_9_whatever_the_batch(make, shape):
    vae, x = make(shape), torch.rand(5, *shape)
    for sample, value in zip(x, wrap_function(vae, x, chunk=3), strict=True):
        reconstruction, logit = vae.decode(vae.encode(sample[None])[0])
        error = ((reconstruction[0] - sample) ** 2).sum().item() / sample.numel()
        assert value.item() == pytest.approx(error + 1 - 1 / (1 + math.exp(-logit.item())), abs=1e-5)


@vaes()
def test_the_shortcut_to_the_logit_agrees_with_decoding(make, shape):
    vae = make(shape)
    z = torch.randn(4, vae.latent_size)
    torch.testing.assert_close(vae.logit(z), vae.decode(z)[1])


@pytest.mark.parametrize(
    ("name", "literal"),
    [
        ("squared", lambda p, t: (p - t) ** 2),
        ("absolute", lambda p, t: abs(p - t)),
        ("bce", lambda p, t: -math.log(p if t else 1 - p)),
    ],
)
@pytest.mark.parametrize(("positives", "negatives"), [(3, 2), (0, 2), (3, 0)])
def test_the_loss_is_the_elbo_of_positives_plus_the_logit_loss_of_all(name, literal, positives, negatives):
    vae, x = MLPVAE((5,), (7,), 2).double(), torch.rand(positives + negatives, 5).double()
    torch.manual_seed(1)
    loss = wrap_loss(vae, x[:positives], x[positives:], name, 0.3)
    torch.manual_seed(1)
    noise, total = torch.randn(positives, 2, dtype=torch.float64), 0.0
    for row, sample in enumerate(x):
        mean, log_variance = vae.encode(sample[None])
        total += 0.3 * literal(vae.decode(mean)[1].sigmoid().item(), int(row < positives))
        if row < positives:
            code = torch.distributions.Normal(mean, log_variance.exp().sqrt())
            total += torch.distributions.kl_divergence(code, torch.distributions.Normal(0, 1)).sum().item()
            total += ((vae.decode(mean + code.scale * noise[row])[0] - sample) ** 2).sum().item()
    assert loss.item() == pytest.approx(total / len(x))


@given(st.integers(0, 40), st.integers(0, 40), st.floats(0.01, 2), st.integers(1, 50))
def test_ball_subtraction_equals_the_double_loop(count, centre_count, radius, chunk):
    generator = torch.Generator().manual_seed(count)
    points, centres = (torch.rand(n, 2, 3, generator=generator) for n in (count, centre_count))
    rows, others = points.flatten(1).tolist(), centres.flatten(1).tolist()
    kept = [i for i, row in enumerate(rows) if all(math.dist(row, other) > radius for other in others)]
    assert torch.equal(subtract_balls(points, centres, radius, chunk), points[kept])


def test_a_tiny_ball_far_from_the_origin_takes_only_its_own_centre():
    centres = 100 + torch.rand(40, 50)
    points = torch.cat([centres, centres + 0.001])
    assert torch.equal(subtract_balls(points, centres, 0.001), points[40:])


def test_a_part_is_a_students_t_density_with_its_full_covariance():
    x = (torch.randn(200, 8) * torch.linspace(3, 0.5, 8)).double()
    part, probes = fit_density(x, rank=3), 2 * torch.randn(20, 8).double()
    covariance = part.directions.T @ part.variances.diag() @ part.directions + part.noise * torch.eye(8)
    offsets = probes - x.mean(dim=0)
    distance = (offsets @ covariance.inverse() * offsets).sum(dim=1)
    negative_log_density = covariance.logdet() / 2 + (4 + 8) / 2 * (1 + distance / 4).log()
    difference = part(probes) - negative_log_density * 2 / 8
    torch.testing.assert_close(difference, difference[0].expand(20))
    torch.testing.assert_close(part.total_variance, x.var(dim=0, correction=0).sum())


def test_a_parts_own_samples_cost_what_they_would_if_left_out():
    x = (torch.randn(40, 300) * torch.linspace(2, 0.5, 300)).double()
    part, _ = fit_part(x, rank=100, coverage=1)
    left_out = torch.cat([fit_density(x[torch.arange(40) != row], 100)(x[row, None]) for row in range(40)])
    assert (part(x) < left_out - 1).all()
    torch.testing.assert_close(part.fair_cost(x) + part.credit, left_out, atol=0.15, rtol=0)


def test_merging_into_a_part_equals_fitting_all_the_samples():
    first, second = torch.randn(50, 4).double(), (2 * torch.randn(30, 4) + 3).double()
    merged, whole = fit_density(second, 4, fit_density(first, 4)), fit_density(torch.cat([first, second]), 4)
    assert merged.count == 80
    torch.testing.assert_close(merged(first), whole(first))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_randomised_axes_hold_nearly_all_that_the_exact_ones_do(scale):
    scatter = torch.randn(300, 200) / torch.arange(1, 201).sqrt()
    axes, energies = leading_axes(scale * scatter, 20)
    torch.testing.assert_close(axes @ axes.T, torch.eye(20), atol=1e-4, rtol=0)
    torch.testing.assert_close(energies / scale**2, (scatter @ axes.T).square().sum(dim=0), rtol=1e-3, atol=0)
    assert energies.sum() / scale**2 > 0.98 * torch.linalg.svdvals(scatter)[:20].square().sum()


def test_neighbours_in_chunks_equal_those_of_the_full_distance_matrix():
    x = torch.randn(50, 4).double()
    assert torch.equal(nearest_neighbours(x, chunk=7), torch.cdist(x, x).argsort()[:, 1 : NEIGHBOURS + 1])
