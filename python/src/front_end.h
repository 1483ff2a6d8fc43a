#pragma once

#include "bindings.h"

/// What the PyTorch front end needs beyond the public package. None of it is public.
namespace cinter::python {

void bind_composites(nb::module_& m);
void bind_guest(nb::module_& core);

}  // namespace cinter::python
