import pytest
import torch
from torch.testing import assert_close

from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection, Projection, direction_cosine


def test_half_precision_self_cosine_is_one_and_never_more():
    vectors = torch.rand(50, 512).half() * 200
    cosine = direction_cosine(vectors, vectors)
    assert (cosine.diagonal() == 1).all() and cosine.max() == 1


def test_a_zero_vector_has_cosine_zero_and_a_finite_gradient():
    zero = torch.zeros(1, 4, requires_grad=True)
    cosine = direction_cosine(zero, torch.rand(3, 4))
    cosine.sum().backward()
    assert not cosine.any() and zero.grad.isfinite().all()


@pytest.mark.parametrize("scale", [1e-36, 1.0, 1e37])
def test_magnitude_does_not_matter(scale):
    a, b = torch.rand(2, 3, 9), torch.rand(4, 9)
    assert_close(
        direction_cosine(a * scale, b * scale), torch.cosine_similarity(a[:, :, None], b, dim=3)
    )


def test_cosine_gradcheck():
    assert torch.autograd.gradcheck(
        direction_cosine, [torch.randn(n, 4).double().requires_grad_() for n in (2, 3)]
    )


def test_a_class_scores_its_longest_projection():
    projection = Projection.from_centroids(
        torch.tensor([[[3.0, 4], [0, 9]], [[2, 0], [0, 0]]]), 0.5
    )
    vectors = torch.tensor([[5.0, 0], [0, 5]])
    assert_close(projection.project(vectors), torch.tensor([[3.0, 5], [5, 0]]))
    assert_close(projection(vectors), 2 * projection.project(vectors))


def test_the_fused_module_is_its_two_parts():
    model, x = FuzzyProjection(Fuzzifier(4), 3, 2), torch.randn(7, 4)
    assert_close(model(x), model.projection(model.fuzzifier(x)))


@pytest.mark.parametrize("shapes", [(9, 2, 5), (2, 9, 5), (9, 9, 3), (1, 1, 4)])
def test_cosines_and_gradients_do_not_depend_on_which_side_is_scaled(shapes):
    a, b = (torch.randn(n, shapes[2], dtype=torch.float64, requires_grad=True) for n in shapes[:2])
    expected = torch.nn.functional.cosine_similarity(a[:, None], b[None], 2)
    for scale in (1, 1e200):
        torch.testing.assert_close(direction_cosine(a * scale, b), expected)
    assert torch.autograd.gradcheck(direction_cosine, (a, b))
