#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/executable.h"
#include "standalone/types.h"

/// Passes the C API's tensors to a run, and its results back.
namespace cinter::standalone {

/// Becomes CINTER_TOO_SMALL.
struct TooSmall : Error {
  using Error::Error;
};

/// Refuses null pointers.
const plan::Procedure& procedure_of(const Executable* model, const CinterTensor* inputs,
                                    const CinterTensor* outputs);

/// Only its shape need be right.
[[nodiscard]] Tensor view_of(const Port& port, const CinterTensor& given);
/// The same for one that will be read.
[[nodiscard]] Tensor input_of(const Port& port, const CinterTensor& given);

void set_shape(CinterTensor& tensor, std::span<const int64_t> shape);

/// Sets the shape of each of `buffers`, and gives the `outputs` that a run can write straight into
/// them. One whose size depends on data, or that `is_kept`, is left for the run to allocate.
[[nodiscard]] std::vector<Tensor> place_outputs(const plan::Procedure& main,
                                                std::span<const Tensor> inputs,
                                                CinterTensor* buffers,
                                                const std::vector<bool>& is_kept = {});

/// Copies an output that the run has allocated.
void deliver(const Port& port, const Tensor& output, CinterTensor& buffer);

}  // namespace cinter::standalone
