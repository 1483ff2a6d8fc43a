#pragma once

#include <span>

#include "cinter/check.h"
#include "cinter/options.h"

/// Measures the error that a lower precision adds to each layer and to each output.
namespace cinter::check {

/// Fills in the layers and the outputs of `report`, unless the precision is f32.
void measure_precision(const Program& program, const Options& options,
                       std::span<const Tensor> inputs, CheckReport& report);

/// Prints a summary of each layer's weights to standard error, and of what they are rounded to.
void print_weights(const Program& program, const Options& options);

}  // namespace cinter::check
