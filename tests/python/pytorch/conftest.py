import pytest
import torch
from cinter._torch import call


@pytest.fixture(autouse=True)
def models(monkeypatch):
    """Starts Dynamo afresh, and lists each `Model` that the backend makes."""
    made = []
    compile = call.compile

    def record(*arguments, **options):
        made.append(compile(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(call, "compile", record)
    torch.compiler.reset()
    torch.manual_seed(0)
    return made
