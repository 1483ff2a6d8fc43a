#include "import/onnx/call.h"

#include <algorithm>

#include <fmt/format.h>

#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

void expect_integers(Value value, std::string_view what) {
  if (!is_integer(value.dtype()))
    fail("{} must hold integers, but is {}", what, to_string(value.type()));
}

}  // namespace

bool Call::has_outputs_from(int first) const {
  return std::any_of(node_.outputs.begin() + std::min(first, output_count()), node_.outputs.end(),
                     [](const std::string& name) { return !name.empty(); });
}

Value Call::constant(const StoredTensor& stored) const {
  return builder().emit(op::Constant{scope_.context().tensors.load(stored)});
}

Value Call::input(int i) {
  if (const Value value = optional_input(i)) return value;
  fail("input {} is missing", i);
}

Value Call::optional_input(int i) {
  const Item given = item(i);
  return std::holds_alternative<Value>(given) ? std::get<Value>(given)
                                              : tensor_in(given, describe_input(i));
}

Item Call::item(int i) {
  if (i >= input_count()) return {};
  used_[i] = true;
  return inputs_[i];
}

std::vector<Value> Call::inputs() {
  std::vector values{input(0)};
  for (int i = 1; i < std::ssize(inputs_); ++i) values.push_back(input(i));
  return values;
}

std::vector<Dim> Call::dims(Value value, std::string_view what, bool fixes_inputs) const {
  expect_integers(value, what);
  return with_context(what, [&] { return site().sizes(value, fixes_inputs); });
}

std::vector<Dim> Call::dims(int i) {
  const Value value = input(i);
  return dims(value, describe_input(i));
}

Dim Call::dim(Value value, std::string_view what, bool fixes_inputs) const {
  const std::vector<Dim> sizes = dims(value, what, fixes_inputs);
  if (sizes.size() != 1) fail("{} must have one element, but has {}", what, sizes.size());
  return sizes.front();
}

Dim Call::dim(int i, bool fixes_inputs) {
  const Value value = input(i);
  return dim(value, describe_input(i), fixes_inputs);
}

Ints Call::ints(int i) {
  const Value value = input(i);
  expect_integers(value, describe_input(i));
  return with_context(describe_input(i), [&] {
    Ints values;
    for (const Element& x : site().constants(value)) values.push_back(x.count.value());
    return values;
  });
}

std::vector<float> Call::floats(int i) {
  const Value value = input(i);
  return with_context(describe_input(i), [&] {
    std::vector<float> values;
    for (const auto& [count, unit] : site().constants(value)) {
      values.push_back(static_cast<float>(static_cast<double>(count.value()) * unit));
    }
    return values;
  });
}

std::optional<std::vector<Dim>> Call::moved_dims(int i, int since, std::string_view name) {
  if (opset() >= since) return optional_input(i) ? std::optional(dims(i)) : std::nullopt;
  const std::optional<Ints> values = find<Ints>(name);
  return values ? std::optional(std::vector<Dim>(values->begin(), values->end())) : std::nullopt;
}

std::optional<Ints> Call::moved_ints(int i, int since, std::string_view name) {
  if (opset() < since) return find<Ints>(name);
  return optional_input(i) ? std::optional(ints(i)) : std::nullopt;
}

int64_t Call::integer(std::string_view name, int64_t otherwise) {
  return find<int64_t>(name).value_or(otherwise);
}

float Call::real(std::string_view name, float otherwise) {
  return find<float>(name).value_or(otherwise);
}

bool Call::flag(std::string_view name, bool otherwise) {
  const int64_t value = integer(name, otherwise ? 1 : 0);
  if (value != 0 && value != 1) fail("attribute '{}' is {}, and must be 0 or 1", name, value);
  return value == 1;
}

void Call::expect(std::string_view name, int64_t supported) {
  if (const int64_t value = integer(name, supported); value != supported) {
    fail("attribute '{}' is {}, and only {} is supported", name, value, supported);
  }
}

void Call::expect(std::string_view name, std::string_view supported) { choose(name, {supported}); }

void Call::expect_all_used() const {
  for (const auto& [name, value] : attributes_) {
    if (!used_attributes_.contains(name)) {
      fail("attribute '{}' is not supported at opset {}", name, opset());
    }
  }
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    const Value* value = std::get_if<Value>(&inputs_[i]);
    if ((!value || *value) && !used_[i])
      fail("{} is not supported at opset {}", describe_input(i), opset());
  }
}

const Attribute* Call::use(std::string_view name) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) return nullptr;
  used_attributes_.insert(found->first);
  return &found->second;
}

std::size_t Call::choose(std::string_view name, const std::vector<std::string_view>& words) {
  const std::optional<std::string> given = find<std::string>(name);
  if (!given) return 0;
  const auto word = std::ranges::find(words, *given);
  if (word != words.end()) return word - words.begin();
  fail("attribute '{}' is '{}', and only '{}' {} supported", name, *given, fmt::join(words, "', '"),
       words.size() == 1 ? "is" : "are");
}

std::string Call::describe_input(int i) const {
  return fmt::format("input {} ('{}')", i, node_.inputs[i]);
}

}  // namespace cinter::onnx_import
