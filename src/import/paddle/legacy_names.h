#pragma once

#include "import/paddle/description.h"

namespace cinter::paddle_import {

/// Gives an op of a `.pdmodel` file, its slots and its attributes the names that converters know.
void modernize(Operation& op);

}  // namespace cinter::paddle_import
