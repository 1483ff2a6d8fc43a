#pragma once

#include <functional>

#include "codegen/source/prelude.h"
#include "loop/tensor_cores.h"

/// What CUDA source says in NVIDIA's assembly language, or by its intrinsics.
namespace cinter::source_backend::ptx {

/// Between f32 and f16, or from f32 to bf16.
[[nodiscard]] Code convert(Prelude& prelude, const Code& x, DType from, DType to);

[[nodiscard]] Code shuffle(Prelude& prelude, const Code& x, DType dtype, const loop::Shuffle& how);

/// Starts to copy 16 bytes from global to shared memory. Both are addresses.
[[nodiscard]] Code copy_async(Prelude& prelude, const Code& to, const Code& from);
/// Waits for this thread's copies.
[[nodiscard]] Code await_copies(Prelude& prelude);

/// `element` prints the name of an array's element.
[[nodiscard]] Code mma(Prelude& prelude, const loop::Fragments& fragments,
                       const std::function<std::string(const loop::Buffer&, const Dim&)>& element);

}  // namespace cinter::source_backend::ptx
