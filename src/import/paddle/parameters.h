#pragma once

#include "formats/mapped_file.h"
#include "import/paddle/description.h"

namespace cinter::paddle_import {

/// The program's parameters, from the records of a `.pdiparams` file. Those have no names, so only
/// their types can show that they are another program's. Large tensors are handles into `file`.
[[nodiscard]] NamedTensors read_parameters(const Description& program, const MappedFile& file);

}  // namespace cinter::paddle_import
