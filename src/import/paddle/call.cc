#include "import/paddle/call.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

namespace cinter::paddle_import {
namespace {

/// Attributes that only say where or how fast an op runs, or describe it to Paddle's tools.
constexpr std::string_view kBookkeeping =
    "exhaustive_search force_cpu fuse_brelu_threshold in_dtype is_test mkldnn_data_type "
    "onednn_data_type op_callstack op_device op_namescope op_role op_role_var out_threshold "
    "persistable place place_type stop_gradient struct_name use_cudnn use_mkldnn use_onednn "
    "with_quant_attr workspace_size_mb";

/// What oneDNN's integer kernels scale by.
constexpr std::string_view kUnitScales =
    "scale_in scale_in_eltwise scale_out scale_weights scale_x scale_y";

bool is_among(std::string_view words, std::string_view word) {
  return std::ranges::count(words_in(words), word) > 0;
}

double real_of(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

Scalar scalar_of(const Number& number, DType dtype) {
  const auto* whole = std::get_if<int64_t>(&number);
  return whole ? Scalar::from_int(dtype, *whole) : Scalar::from_double(dtype, real_of(number));
}

int64_t integer_of(const Number& number, std::string_view name) {
  const int64_t value = scalar_of(number, DType::kI64).to_int();
  if (static_cast<double>(value) != real_of(number))
    fail("'{}' is {}, and must be an integer", name, real_of(number));
  return value;
}

bool is_off(std::string_view name, const Attribute& value) {
  const bool is_scale = is_among(kUnitScales, name);
  if (const auto* number = std::get_if<Number>(&value))
    return real_of(*number) == (is_scale ? 1 : 0);
  if (const auto* list = std::get_if<Numbers>(&value))
    return list->empty() || (is_scale && *list == Numbers{1.0});
  const auto* text = std::get_if<std::string>(&value);
  return text && (text->empty() || *text == "AnyLayout");
}

}  // namespace

std::vector<std::string_view> words_in(std::string_view text) {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(text, ' ')) words.emplace_back(word.begin(), word.end());
  return words;
}

Call::Call(Scope& scope, const Operation& op, const std::vector<Name>& operands)
    : scope_(scope), op_(op) {
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    const auto& [given, variables] = op.operands[i];
    if (variables.empty()) continue;
    if (given.empty() && i >= operands.size()) fail("operand {} is not supported", i);
    const Name name = given.empty() ? operands[i] : given;
    if (!operands_.emplace(name, &variables).second) fail("'{}' is given twice", name);
  }
}

bool Call::has(Name name) const { return has_operand(name) || op_.attributes.contains(name); }

Names Call::variables(Name name) {
  if (!has_operand(name)) return {};
  used_.emplace(name);
  return *operands_.at(name);
}

Values Call::list(Name name) {
  const Names names = variables(name);
  for (const std::string& variable : names) {
    if (scope_.is_array(variable)) fail("'{}' is a tensor array, which is not supported", name);
  }
  Values values = scope_.tensors(names);
  if (values.empty()) fail("operand '{}' is missing", name);
  return values;
}

Value Call::array(Name name) {
  const Names names = variables(name);
  if (names.size() != 1 || !scope_.is_array(names[0])) fail("'{}' must be a tensor array", name);
  if (scope_.tensors(names).empty()) return {};
  const Value stack = scope_.tensor(names[0]);
  ops::expect_rank_at_least(stack, 1, "an array");
  return stack;
}

Value Call::tensor(Name name) {
  const Values values = list(name);
  if (values.size() != 1) fail("'{}' must be a tensor, but is a list of {}", name, values.size());
  return values[0];
}

Value Call::optional_tensor(Name name) { return has_operand(name) ? tensor(name) : Value(); }

Value Call::scalar(Name name, DType dtype) {
  if (has_operand(name)) return ops::cast(ops::reshape(tensor(name), {}), dtype);
  return ops::scalar(builder(), scalar_of(number(name), dtype));
}

Shape Call::dims(Name name) {
  if (!has_operand(name)) {
    const Ints values = ints(name);
    return {values.begin(), values.end()};
  }
  Shape sizes;
  for (const Value part : scope_.tensors(variables(name))) {
    // Paddle 3 makes some counts as floats.
    const Value whole = is_integer(part.dtype()) ? part : ops::cast(part, DType::kI64);
    const Shape more = with_context(fmt::format("'{}'", name), [&] { return site().sizes(whole); });
    sizes.insert(sizes.end(), more.begin(), more.end());
  }
  return sizes;
}

Dim Call::dim(Name name) {
  const Shape sizes = dims(name);
  if (sizes.size() != 1) fail("'{}' must have one element, but has {}", name, sizes.size());
  return sizes[0];
}

Numbers Call::numbers(Name name) {
  if (!has_operand(name)) {
    const Attribute& value = attribute(name);
    if (const auto* one = std::get_if<Number>(&value)) return {*one};
    if (const auto* list = std::get_if<Numbers>(&value)) return *list;
    fail("attribute '{}' must hold numbers", name);
  }
  Numbers values;
  for (const Value part : scope_.tensors(variables(name))) {
    with_context(fmt::format("'{}'", name), [&] {
      for (const importing::Element& x : site().constants(part)) {
        const Scalar value = importing::scalar_of(x, part.dtype());
        values.push_back(is_float(part.dtype()) ? Number(value.to_double()) : value.to_int());
      }
    });
  }
  return values;
}

Number Call::number(Name name) {
  const Numbers values = numbers(name);
  if (values.size() != 1) fail("'{}' must have one element, but has {}", name, values.size());
  return values[0];
}

Value Call::constant(Name name, DType dtype) {
  const Numbers values = numbers(name);
  const Tensor tensor(dtype, {std::ssize(values)});
  for (std::size_t i = 0; i < values.size(); ++i)
    scalar_of(values[i], dtype).store(tensor.data() + i * size_of(dtype));
  return builder().emit(op::Constant{tensor});
}

std::vector<double> Call::reals(Name name) {
  std::vector<double> values;
  for (const Number& value : numbers(name)) values.push_back(real_of(value));
  return values;
}

Ints Call::ints(Name name) {
  Ints values;
  for (const Number& value : numbers(name)) values.push_back(integer_of(value, name));
  if (values.size() > kMaxListLength) fail("'{}' has more than {} elements", name, kMaxListLength);
  return values;
}

Ints Call::ints(Name name, const Ints& otherwise) { return has(name) ? ints(name) : otherwise; }

int64_t Call::integer(Name name, std::optional<int64_t> otherwise) {
  return otherwise && !has(name) ? *otherwise : integer_of(number(name), name);
}

double Call::real(Name name, std::optional<double> otherwise) {
  return otherwise && !has(name) ? *otherwise : real_of(number(name));
}

bool Call::flag(Name name, bool otherwise) { return integer(name, otherwise ? 1 : 0) != 0; }

std::string Call::text(Name name) {
  if (const auto* value = std::get_if<std::string>(&attribute(name))) return *value;
  fail("attribute '{}' must be a string", name);
}

DType Call::dtype(std::optional<DType> otherwise, Name name) {
  if (otherwise && !has(name)) return *otherwise;
  if (const auto* word = std::get_if<std::string>(&attribute(name))) {
    if (otherwise && word->starts_with("Undefined")) return *otherwise;
    const auto found = std::ranges::find(kDTypes, *word, &DTypeInfo::numpy_name);
    if (found == kDTypes.end()) fail("the dtype '{}' is not supported", *word);
    return found->dtype;
  }
  const int64_t code = integer(name);
  if (const std::optional<DType> dtype = code == -1 ? otherwise : dtype_numbered(code))
    return *dtype;
  fail("dtype {} is not supported", code);
}

bool Call::channels_last() {
  return choice<bool>(
      "data_format",
      {{"NCHW", false}, {"NHWC", true}, {"NCDHW", false}, {"NDHWC", true}, {"AnyLayout", false}});
}

void Call::expect(Name name, double supported) {
  if (const double value = real(name, supported); value != supported)
    fail("attribute '{}' is {}, and only {} is supported", name, value, supported);
}

void Call::ignore(std::string_view names) {
  for (const Name name : words_in(names)) used_.emplace(name);
}

void Call::expect_all_used() const {
  for (const auto& [name, variables] : operands_) {
    if (!used_.contains(name)) fail("operand '{}' is not supported", name);
  }
  for (const auto& [name, value] : op_.attributes) {
    if (!used_.contains(name) && !is_off(name, value) && !is_among(kBookkeeping, name))
      fail("attribute '{}' is not supported", name);
  }
}

const Attribute& Call::attribute(Name name) {
  const auto found = op_.attributes.find(name);
  if (found == op_.attributes.end()) fail("'{}' is missing", name);
  if (!has_operand(name)) used_.emplace(name);
  return found->second;
}

std::size_t Call::choose(Name name, const std::vector<std::string_view>& words) {
  if (!has(name)) return 0;
  const std::string given = text(name);
  const auto word = std::ranges::find(words, given);
  if (word != words.end()) return word - words.begin();
  fail("attribute '{}' is '{}', and only '{}' {} supported", name, given, fmt::join(words, "', '"),
       words.size() == 1 ? "is" : "are");
}

}  // namespace cinter::paddle_import
