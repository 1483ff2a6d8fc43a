#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/dim.h"
#include "base/type.h"
#include "cinter/tensor.h"

namespace cinter {

/// "==", "<=" or "broadcasts_to".
[[nodiscard]] std::string_view name_of(Guard::Relation relation);

/// Gives symbols their values from the shapes of `tensors`, which are in the order of `inputs`.
/// A tensor of the wrong dtype, rank or size is an error that names its input.
[[nodiscard]] Bindings bind_inputs(std::span<const Port> inputs, std::span<const Tensor> tensors);

/// Whether that would succeed, where each size is a constant or a symbol.
[[nodiscard]] bool fits(std::span<const Port> inputs, std::span<const Tensor> tensors);

/// As `bind_inputs`, but at compile time, for a function whose `parameters` have their own symbols:
/// maps each of those to the matching size in `arguments`. Conditions that only a run can check are
/// added to `guards`.
[[nodiscard]] Substitution match_sizes(std::span<const Port> parameters,
                                       std::span<const Type> arguments, std::vector<Guard>& guards,
                                       Substitution known = {});

/// Whether some byte belongs to both.
[[nodiscard]] bool overlap(const Tensor& a, const Tensor& b);

/// Throws unless the caller's `buffer` can take the output `name`.
void expect_output_buffer(std::string_view name, DType dtype, std::span<const int64_t> shape,
                          const Tensor& buffer);

enum class Verdict : std::uint8_t { kAlways, kNever, kSometimes };

/// Whether `guard` holds, as far as can be told before a run.
[[nodiscard]] Verdict judge(const Guard& guard);

/// Whether `bindings` has a value for each symbol of `size`, or of `guard`.
[[nodiscard]] bool is_decided(const Dim& size, const Bindings& bindings);
[[nodiscard]] bool is_decided(const Guard& guard, const Bindings& bindings);
[[nodiscard]] bool holds(const Guard& guard, const Bindings& bindings);

/// Throws unless `guard` holds. The error names the inputs whose sizes are at fault.
void enforce(const Guard& guard, const Bindings& bindings, std::span<const Port> inputs);

}  // namespace cinter
