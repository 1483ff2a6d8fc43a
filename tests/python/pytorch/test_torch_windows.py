"""Pools and strided convolutions with their gradients, at the sizes where their forms change."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812


def assert_trains_as_eager(function, shapes, dynamic):
    compiled = torch.compile(
        function, backend="cinter", dynamic=dynamic, options={"fallback": False}
    )
    for shape in shapes:
        torch.manual_seed(0)
        # Whole numbers tie often, and sum exactly.
        x = torch.randint(-2, 3, shape).float().requires_grad_()
        results = []
        for f in function, compiled:
            y = f(x)
            weights = torch.arange(y.numel()).reshape(y.shape) % 5 - 2.0
            results.append([y, *torch.autograd.grad(y, x, weights)])
        torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("size", "stride", "padding", "dilation", "ceil_mode"),
    [
        (2, 2, 0, 1, False),
        (2, 3, 1, 1, True),
        (3, 2, 1, 1, True),
        (2, 2, 0, 2, False),
        (3, 1, 1, 1, False),
        (4, 4, 1, 1, False),
    ],
)
def test_a_max_pool(size, stride, padding, dilation, ceil_mode, dynamic):
    def pool(x):
        return F.max_pool2d(x, size, stride, padding, dilation, ceil_mode)

    assert_trains_as_eager(pool, [(2, 3, 9, 12), (2, 3, 6, 7)][: 1 + dynamic], dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(3, 2, 1), (5, 2, 0), ((5, 2), (3, 1), (4, 0))], ids=str
)
def test_a_strided_convolution_whose_phases_have_their_own_taps(size, stride, padding, dynamic):
    layer = torch.nn.Conv2d(32, 8, size, stride, padding, bias=False)
    layer.weight.data = torch.randint(-2, 3, layer.weight.shape).float()

    def network(x):
        return F.max_pool2d(layer(x).relu(), 2)

    assert_trains_as_eager(network, [(2, 32, 11, 12), (2, 32, 8, 9)][: 1 + dynamic], dynamic)


@pytest.mark.parametrize(("batch", "side"), [(6, 24), (12, 11), (7, 11)])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_the_gradient_of_weights_is_summed_by_parts_of_the_batch(batch, side, stride, dilation):
    x = torch.randint(-2, 3, (batch, 5, side, side + 3)).float()
    w = torch.randint(-2, 3, (20, 5, 3, 2)).float().requires_grad_()

    def loss(w):
        return F.conv2d(x, w, None, stride, 1, dilation).relu().sum()

    compiled = torch.compile(loss, backend="cinter", options={"fallback": False}, dynamic=False)
    ours, expected = (torch.autograd.grad(f(w), w)[0] for f in (compiled, loss))
    assert torch.equal(ours, expected)
