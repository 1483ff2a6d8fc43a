"""What the tests of the PyTorch front end share."""

import torch


def compiled(function, dynamic=False, **options):
    """One graph, all of it ours unless the options say otherwise."""
    options = {"fallback": False, **options}
    return torch.compile(
        function, backend="cinter", fullgraph=True, dynamic=dynamic, options=options
    )
