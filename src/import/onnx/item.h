#pragma once

#include <variant>
#include <vector>

#include "cinter/builder.h"

namespace cinter::onnx_import {

/// A sequence exists only while the model is imported, as a list of tensors.
struct Sequence {
  struct Part {
    Value value;
    bool is_stack = false;  ///< It holds one element for each index of its first axis.
  };

  std::vector<Part> parts;
  /// Inside a loop that is not unrolled: the sequence that earlier iterations built, which `parts`
  /// follow. It can't be read.
  const Sequence* continues = nullptr;
};

/// The elements, which must have one shape, along a new first axis.
Value stack_of(const Sequence& sequence);

/// An optional with no element. One with an element is just that element.
struct Nothing {};

/// What a name stands for. The default is an absent tensor.
using Item = std::variant<Value, Sequence, Nothing>;
using Items = std::vector<Item>;

}  // namespace cinter::onnx_import
