// Paddle 3's format: values are numbers, and operands go by their positions.

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "import/paddle/description.h"

namespace cinter::paddle_import {
namespace {

using nlohmann::json;

/// Each level would cost the parser far more than its one byte.
void expect_shallow(std::string_view text) {
  constexpr int kMaxDepth = 6 * kMaxNesting + 20;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > kMaxDepth) fail("it is nested more than {} deep", kMaxDepth);
  }
}

const json::array_t& items(const json& list) { return list.get_ref<const json::array_t&>(); }
const std::string& text(const json& string) { return string.get_ref<const std::string&>(); }

const json::array_t& items_at(const json& object, const char* key) {
  static const json::array_t none;
  return object.contains(key) ? items(object.at(key)) : none;
}

int64_t integer(const json& value) {
  if (!value.is_number_integer()) fail("a {} stands where an integer must", value.type_name());
  return value.get<int64_t>();
}

/// Of a plain number, or of an attribute that holds one.
std::optional<Number> number(const json& given) {
  if (given.contains("VD")) {
    const std::string& word = text(given.at("VD"));
    if (word == "NaN") return std::numeric_limits<double>::quiet_NaN();
    if (word != "INF" && word != "-INF") fail("'{}' is no number", word);
    return std::numeric_limits<double>::infinity() * (word == "INF" ? 1 : -1);
  }
  const json& value = given.contains("D") ? given.at("D") : given;
  if (value.is_boolean()) return int64_t{value.get<bool>()};
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  return std::nullopt;
}

Attribute attribute(const json& given) {
  if (const std::optional<Number> value = number(given)) return *value;
  if (!given.contains("D")) return Opaque{};
  const json& data = given.at("D");
  if (data.is_string()) return text(data);
  if (!data.is_array()) return Opaque{};
  // A scalar is its dtype and its value.
  if (given.at("#") == "1.a_scalar") {
    const std::optional<Number> value = number(data.at(1));
    return value ? Attribute(*value) : Opaque{};
  }
  Numbers values;
  for (const json& item : data) {
    const std::optional<Number> value = number(item);
    if (!value) return Opaque{};
    values.push_back(*value);
  }
  return values;
}

std::optional<Declared> dense_type(const json& type) {
  if (type.at("#") != "0.t_dtensor") return std::nullopt;
  constexpr std::string_view kPrefix = "0.t_";
  const std::string& element = text(type.at("D").at(0).at("#"));
  Declared declared;
  if (element.starts_with(kPrefix))
    declared.dtype =
        element == "0.t_ui8" ? DType::kU8 : dtype_named(element.substr(kPrefix.size()));
  for (const json& size : items(type.at("D").at(1)))
    declared.shape.push_back(std::max<int64_t>(integer(size), -1));
  return declared;
}

/// Joins the slots from `first` on.
void join(std::vector<Slot>& slots, std::size_t first) {
  Slot all;
  for (std::size_t i = first; i < slots.size(); ++i)
    all.variables.insert(all.variables.end(), slots[i].variables.begin(), slots[i].variables.end());
  slots.resize(first);
  slots.push_back(all);
}

/// The operand that an op's first result is written over.
std::optional<std::size_t> overwritten(std::string_view type) {
  // These change only what training keeps.
  constexpr auto kKeepers =
      std::to_array<std::string_view>({"batch_norm_", "sync_batch_norm_", "rnn_", "share_data_"});
  if (!type.ends_with('_') || std::ranges::count(kKeepers, type) > 0) return std::nullopt;
  return type == "assign_out_" ? 1 : 0;
}

class Reader {
 public:
  Description read(const json& root) && {
    if (!root.contains("program") || !root.contains("base_code"))
      fail("it is JSON, but no Paddle program");
    // Paddle 3.0 wrote version 1, and each release since has added one. A nightly build writes 0.
    if (const int64_t version = root.at("base_code").value<int64_t>("version", 0); version > 0)
      program_.writer = {3, version - 1};
    const json& region = root.at("program").at("regions").at(0);
    // Names that the file gives come before those that we make.
    for (const json& op : items_at(region.at("blocks").at(0), "ops")) {
      if (const std::optional<std::string> name = given_name(op)) taken_.insert(*name);
    }
    program_.main = block(region, 0);
    for (const auto& [column, output] : outputs_) program_.outputs.push_back(output);
    return std::move(program_);
  }

 private:
  static const json& attribute_of(const json& op, std::string_view name) {
    for (const json& entry : items_at(op, "A")) {
      if (text(entry.at("N")) == name) return entry.at("AT").at("D");
    }
    fail("an op '{}' lacks the attribute '{}'", text(op.at("#")), name);
  }

  static std::optional<std::string> given_name(const json& op) {
    const std::string& tag = text(op.at("#"));
    if (tag == "p") return text(op.at("A").at(3));
    if (tag != "1.data" && tag != "1.feed" && tag != "1.fetch") return std::nullopt;
    return text(attribute_of(op, "name"));
  }

  std::string fresh_name(std::string_view type, int64_t id) {
    std::string name = fmt::format("{}_{}", type, id);
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  const std::string& define(int64_t id, const json& value, const std::string& name) {
    if (!variables_.emplace(id, name).second) fail("value {} is defined twice", id);
    if (const std::optional<Declared> type = dense_type(value.at("TT")))
      program_.types.emplace(name, *type);
    if (value.at("TT").at("#") == "1.t_dense_tensor_array") program_.arrays.insert(name);
    return variables_.at(id);
  }

  const std::string& variable(const json& operand) {
    const int64_t id = integer(operand.at("%"));
    if (!variables_.contains(id)) fail("value {} is used before it is defined", id);
    return variables_.at(id);
  }

  Block block(const json& region, int depth) {
    if (depth > kMaxNesting) fail("its blocks are nested more than {} deep", kMaxNesting);
    const json::array_t& blocks = items_at(region, "blocks");
    if (blocks.size() > 1) fail("a region has {} blocks", blocks.size());
    Block result;
    if (blocks.empty()) return result;
    for (const json& argument : items_at(blocks[0], "args")) {
      const int64_t id = integer(argument.at("#"));
      result.arguments.push_back(define(id, argument, fresh_name("argument", id)));
    }
    for (const json& op : items_at(blocks[0], "ops")) {
      const std::string& tag = text(op.at("#"));
      if (tag == "2.yield") {
        for (const json& operand : items_at(op, "I")) result.results.push_back(variable(operand));
      } else if (const std::optional<std::string> name = given_name(op)) {
        port(op, tag, *name);
      } else {
        result.operations.push_back(operation(op, tag, depth));
      }
    }
    return result;
  }

  void port(const json& op, std::string_view tag, const std::string& name) {
    if (tag == "1.fetch") {
      outputs_.emplace(integer(attribute_of(op, "col")),
                       Description::Output{name, variable(op.at("I").at(0))});
      return;
    }
    const json& value = tag == "p" ? op.at("O") : op.at("O").at(0);
    define(integer(value.at("%")), value, name);
    if (is_saved(op, tag, name)) {
      program_.parameters.push_back(name);
    } else if (tag != "p") {
      program_.inputs.push_back(name);
    }
  }

  /// Whether the file of weights has it. A program that is not for training lacks the flag.
  static bool is_saved(const json& op, std::string_view tag, const std::string& name) {
    const json::array_t& flags = items_at(op, "OA");
    if (tag == "p") {
      return flags.empty() ? name.find(".dropout_state__non_persistable") == std::string::npos
                           : integer(flags[0]) != 0;
    }
    return std::ranges::any_of(flags, [](const json& flag) {
      return flag.at("N") == "persistable" && flag.at("AT").at("D").at(0).at("D") == true;
    });
  }

  Operation operation(const json& given, const std::string& tag, int depth) {
    Operation op;
    op.type = tag.starts_with("1.") ? tag.substr(2) : tag;
    if (tag.starts_with("0.")) op.type = "builtin." + tag.substr(2);
    for (const json& operand : items_at(given, "I")) {
      op.operands.emplace_back();
      if (integer(operand.at("%")) != 0) op.operands.back().variables = {variable(operand)};
    }
    for (const json& entry : items_at(given, "A"))
      op.attributes[text(entry.at("N"))] = attribute(entry.at("AT"));
    for (const json& region : items_at(given, "regions"))
      op.blocks.push_back(block(region, depth + 1));

    std::optional<std::size_t> target = overwritten(op.type);
    if (op.type.ends_with('_')) op.type.pop_back();
    if (op.type == "sync_batch_norm") op.type = "batch_norm";
    op.name = op.type;
    for (const json& value : items_at(given, "O")) {
      const int64_t id = integer(value.at("%"));
      Slot& result = op.results.emplace_back();
      if (id == 0) continue;
      std::string name = fresh_name(op.type, id);
      if (op.results.size() == 1) op.name = name;
      if (target && *target < op.operands.size() && !op.operands[*target].variables.empty())
        name = op.operands[*target].variables[0];
      target.reset();
      result.variables = {define(id, value, name)};
    }

    if (op.type == "builtin.combine") join(op.operands, 0);
    if (op.type == "while") join(op.operands, 1);
    if (op.type == "builtin.split" || !op.blocks.empty()) join(op.results, 0);
    return op;
  }

  Description program_;
  std::map<int64_t, std::string> variables_;
  std::set<std::string> taken_;
  std::multimap<int64_t, Description::Output> outputs_;
};

}  // namespace

Description read_json(std::string_view text) {
  expect_shallow(text);
  try {
    return Reader().read(json::parse(text));
  } catch (const json::exception& error) {
    fail("it is truncated, or is not in Paddle's format: {:.200}", error.what());
  }
}

}  // namespace cinter::paddle_import
