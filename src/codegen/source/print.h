#pragma once

#include <span>
#include <string>

#include "codegen/source/prelude.h"
#include "loop/function.h"

/// The kernels' own names must be identifiers. No other name in them reaches the text, but those of
/// external symbols.
namespace cinter::source_backend {

/// One C11 file that defines each of `kernels` as a `KernelFunction`, and needs only libm.
[[nodiscard]] std::string print_c(std::span<const loop::Function> kernels,
                                  const AddressOf& address_of = nullptr);

/// One such definition. The helpers that it calls are added to `prelude`.
[[nodiscard]] std::string print_c_kernel(const loop::Function& kernel, Prelude& prelude);

/// A header for C and C++ that has `declarations`.
[[nodiscard]] std::string as_header(std::string_view declarations);

/// Kernels from `loop::map_to_gpu`. Each takes its buffers, scratch for all its blocks, a place to
/// report a fault, and its sizes. A block runs every task whose number equals its own modulo the
/// count of blocks.
[[nodiscard]] std::string print_gpu(std::span<const loop::Function> kernels,
                                    const DeviceInfo& device);

}  // namespace cinter::source_backend
