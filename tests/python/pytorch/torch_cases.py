"""What the tests of the PyTorch front end share."""

import warnings

import torch


def compiled(function, dynamic=False, **options):
    """One graph, all of it ours unless the options say otherwise."""
    options = {"fallback": False, **options}
    return torch.compile(
        function, backend="cinter", fullgraph=True, dynamic=dynamic, options=options
    )


def our_warnings(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return [str(each.message) for each in caught if "Cinter" in str(each.message)]
