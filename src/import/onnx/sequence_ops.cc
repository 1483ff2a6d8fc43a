// Sequences and optionals, inside a graph.

#include <algorithm>
#include <array>

#include "import/onnx/table.h"
#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

Sequence sequence_at(Call& call, int i) {
  Item item = call.item(i);
  if (auto* sequence = std::get_if<Sequence>(&item)) return std::move(*sequence);
  fail("input {} must be a sequence", i);
}

const std::vector<Sequence::Part>& parts_of(const Sequence& sequence) {
  if (sequence.continues)
    fail("a loop reads a sequence that it carries, and its iterations can't be counted");
  return sequence.parts;
}

Sequence from_list(const Values& elements) {
  Sequence sequence;
  for (const Value element : elements) sequence.parts.push_back({element});
  return sequence;
}

/// For an op that needs each element as a value of its own.
int64_t listed_length(const Dim& length) {
  constexpr int64_t kMaxElements = 4096;
  const int64_t count = static_size(length, "the length of the sequence");
  if (count > kMaxElements)
    fail("the sequence has {} elements, and the limit is {}", count, kMaxElements);
  return count;
}

Values to_list(const Sequence& sequence) {
  Values elements;
  for (const auto& [value, is_stack] : parts_of(sequence)) {
    if (!is_stack) elements.push_back(value);
    for (int64_t i = 0; is_stack && i < listed_length(value.shape()[0]); ++i)
      elements.push_back(squeeze(slice(value, 0, i, 1), {0}));
  }
  return elements;
}

/// The position in `input`, as an index below `count`. A negative one counts back from `length`.
int64_t place(Call& call, int input, int64_t length, int64_t count) {
  const int64_t position = static_size(call.dim(input), "the position");
  if (position < -length || position >= count)
    fail("position {} is out of range for a sequence of {}", position, length);
  return position < 0 ? position + length : position;
}

Outputs convert_empty(Call& call) {
  call.has_no_effect("dtype");
  return Sequence();
}

Outputs convert_construct(Call& call) { return from_list(call.inputs()); }

Outputs convert_insert(Call& call) {
  Sequence sequence = sequence_at(call, 0);
  if (!call.optional_input(2)) {
    sequence.parts.push_back({call.input(1)});
    return sequence;
  }
  Values list = to_list(sequence);
  list.insert(list.begin() + place(call, 2, std::ssize(list), std::ssize(list) + 1), call.input(1));
  return from_list(list);
}

Outputs convert_erase(Call& call) {
  Values list = to_list(sequence_at(call, 0));
  if (list.empty()) fail("the sequence is empty");
  const int64_t length = std::ssize(list);
  list.erase(list.begin() + (call.optional_input(1) ? place(call, 1, length, length) : length - 1));
  return from_list(list);
}

Outputs convert_at(Call& call) {
  const Sequence sequence = sequence_at(call, 0);
  const std::vector<Sequence::Part>& parts = parts_of(sequence);
  const auto shape_of = [](const Sequence::Part& part) {
    return Shape(part.value.shape().begin() + (part.is_stack ? 1 : 0), part.value.shape().end());
  };
  const bool alike = std::ranges::all_of(
      parts, [&](const auto& part) { return shape_of(part) == shape_of(parts[0]); });
  const Value position = reshape(call.input(1), {});
  const auto* known = call.site().evaluator().known(position);
  const bool is_direct = known && known->front().count.is_constant() &&
                         std::ranges::none_of(parts, &Sequence::Part::is_stack);
  if (alike && !is_direct) return take(stack_of(sequence), position, 0);
  const Values list = to_list(sequence);
  return list[place(call, 1, std::ssize(list), std::ssize(list))];
}

Outputs convert_length(Call& call) {
  const Sequence sequence = sequence_at(call, 0);
  Dim length;
  for (const auto& [value, is_stack] : parts_of(sequence))
    length += is_stack ? value.shape()[0] : 1;
  return size_value(call.builder(), length);
}

Outputs convert_split(Call& call) {
  const Value x = call.input(0);
  const int axis = normalize_axis(call.integer("axis", 0), x.rank());
  const bool keeps_axis = call.flag("keepdims", true);
  if (!call.optional_input(1)) {
    const Value rows = move_axis(x, axis, 0);
    return Sequence{{{keeps_axis ? unsqueeze(rows, {axis + 1}) : rows, /*is_stack=*/true}}};
  }
  if (call.input(1).rank() > 0) return from_list(split(x, axis, call.dims(1)));
  const int64_t each = static_size(call.dim(1), "the length of a part");
  if (each < 1) fail("the length of a part is {}", each);
  const Dim& whole = x.shape()[axis];
  Shape lengths(listed_length(ceil_div(whole, each)), each);
  if (!lengths.empty()) lengths.back() = whole - each * (std::ssize(lengths) - 1);
  return from_list(split(x, axis, lengths));
}

Outputs convert_concat(Call& call) {
  const Sequence sequence = sequence_at(call, 0);
  const auto axis = call.get<int64_t>("axis");
  if (call.flag("new_axis")) return move_axis(stack_of(sequence), 0, axis);
  Values runs;
  for (const auto& [value, is_stack] : parts_of(sequence)) {
    if (!is_stack) {
      runs.push_back(value);
      continue;
    }
    Shape shape(value.shape().begin() + 1, value.shape().end());
    const int along = normalize_axis(axis, value.rank() - 1);
    shape[along] *= value.shape()[0];
    runs.push_back(reshape(move_axis(value, 0, along), shape));
  }
  if (runs.empty()) fail("the sequence is empty");
  return concat(runs, axis);
}

Outputs convert_map(Call& call) {
  const Subgraph body = call.get<Subgraph>("body");
  std::vector<Items> calls(to_list(sequence_at(call, 0)).size());
  for (int i = 0; i < call.input_count(); ++i) {
    const Values list = std::holds_alternative<Sequence>(call.item(i))
                            ? to_list(sequence_at(call, i))
                            : Values(calls.size(), call.input(i));
    if (list.size() != calls.size()) fail("the sequences differ in length");
    for (std::size_t k = 0; k < list.size(); ++k) calls[k].emplace_back(list[k]);
  }
  Items outputs(body->outputs.size(), Sequence());
  for (int64_t k = 0; k < std::ssize(calls); ++k) {
    const Items results =
        call.scope().run(*body, call.site(), calls[k], size_value(call.builder(), k));
    for (std::size_t i = 0; i < results.size(); ++i)
      std::get<Sequence>(outputs[i])
          .parts.push_back({tensor_in(results[i], "an output of its body")});
  }
  return outputs;
}

bool has_element(const Item& item) {
  const Value* tensor = std::get_if<Value>(&item);
  return tensor ? static_cast<bool>(*tensor) : !std::holds_alternative<Nothing>(item);
}

Outputs convert_optional(Call& call) {
  call.has_no_effect("type");
  return Items{has_element(call.item(0)) ? call.item(0) : Nothing()};
}

Outputs convert_has_element(Call& call) {
  return scalar(call.builder(), Scalar::from_int(DType::kBool, has_element(call.item(0)) ? 1 : 0));
}

Outputs convert_get_element(Call& call) {
  if (!has_element(call.item(0))) fail("the optional is empty");
  return Items{call.item(0)};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"ConcatFromSequence", convert_concat, 11},
    {"Optional", convert_optional, 15},
    {"OptionalGetElement", convert_get_element, 15},
    {"OptionalHasElement", convert_has_element, 15},
    {"SequenceAt", convert_at, 11},
    {"SequenceConstruct", convert_construct, 11},
    {"SequenceEmpty", convert_empty, 11},
    {"SequenceErase", convert_erase, 11},
    {"SequenceInsert", convert_insert, 11},
    {"SequenceLength", convert_length, 11},
    {"SequenceMap", convert_map, 17},
    {"SplitToSequence", convert_split, 11},
});

}  // namespace

Value stack_of(const Sequence& sequence) {
  Values stacks;
  for (const auto& [value, is_stack] : parts_of(sequence))
    stacks.push_back(is_stack ? value : unsqueeze(value, {0}));
  if (stacks.empty()) fail("the sequence is empty");
  return stacks.size() == 1 ? stacks[0] : concat(stacks, 0);
}

Converters sequence_converters() { return kConverters; }

}  // namespace cinter::onnx_import
