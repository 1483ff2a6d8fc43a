"""`torch.compile` on CUDA tensors, on a side stream and in the caller's own graph."""

import copy

import pytest


@pytest.fixture
def layers(torch_on_gpu, monkeypatch):
    torch, cuda, device = torch_on_gpu
    if device == "cpu":
        # The mock's memory is the host's, so a rehearsal takes tensors there for the device's.
        from cinter._torch import gpu

        run = gpu.DeviceCall.run
        monkeypatch.setattr(gpu, "target_of", lambda _: "cuda:0")
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _: cuda.Stream())
        monkeypatch.setattr(gpu.DeviceCall, "run", lambda *x: (run(*x), cuda.synchronize())[0])
    torch.compiler.reset()
    torch.manual_seed(0)
    nn = torch.nn
    parts = nn.Embedding(50, 24), nn.Linear(24, 40), nn.GELU(), nn.LayerNorm(40)
    return nn.Sequential(*parts).to(device)


def compiled(torch, module, **settings):
    return torch.compile(module, backend="cinter", options={"fallback": False}, **settings)


def test_inference_at_any_size_sees_new_weights(torch_on_gpu, layers):
    torch, cuda, device = torch_on_gpu
    fast = compiled(torch, layers, dynamic=True)
    with torch.no_grad(), cuda.stream(cuda.Stream()):
        for shape in (3, 7), (5, 2):
            ids = torch.randint(50, shape, device=device).T
            torch.testing.assert_close(fast(ids), layers(ids))
            layers[1].weight.mul_(2)


def test_training(torch_on_gpu, layers):
    torch, _, device = torch_on_gpu
    ids, twin = torch.randint(50, (4, 9), device=device), copy.deepcopy(layers)
    for module in compiled(torch, layers), twin:
        module(ids).sin().sum().backward()
    for ours, theirs in zip(layers.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-4, atol=1e-4)


def test_the_callers_graph_replays_it(torch_on_gpu, layers):
    torch, cuda, device = torch_on_gpu
    fast, ids = compiled(torch, layers), torch.randint(50, (4, 9), device=device)
    graph = cuda.CUDAGraph()
    with torch.no_grad():
        for _ in range(3):
            fast(ids)
        with cuda.graph(graph):
            y = fast(ids)
        ids.random_(50)
        graph.replay()
        torch.testing.assert_close(y, layers(ids))


def test_a_precision_is_refused(torch_on_gpu, layers):
    torch, _, device = torch_on_gpu
    fast = torch.compile(layers, backend="cinter", options={"precision": "i8"})
    with torch.no_grad(), pytest.raises(Exception, match="can't take effect on CUDA tensors"):
        fast(torch.zeros(2, dtype=torch.int64, device=device))
