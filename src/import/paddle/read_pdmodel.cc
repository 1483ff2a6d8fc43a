// The format before Paddle 3: a `ProgramDesc` of Paddle's framework.proto, read by field numbers.

#include <charconv>
#include <set>

#include "base/error.h"
#include "import/paddle/legacy_names.h"
#include "import/paddle/message.h"

namespace cinter::paddle_import {
namespace {

enum AttributeType : std::uint8_t {
  kInt,
  kFloat,
  kString,
  kInts,
  kFloats,
  kStrings,
  kBool,
  kBools,
  kBlock,
  kLong,
  kBlocks,
  kLongs,
  kDoubles,
  kVariable,
  kVariables,
  kDouble,
  kScalar,
  kScalars,
};

Names names_in(const Message& message, int field) {
  const std::vector<std::string_view> texts = message.texts(field);
  return {texts.begin(), texts.end()};
}

Number scalar(const Message& message) {
  switch (message.integer(1)) {
    case 1: return message.integer(2);
    case 2: return message.integer(3);
    case 3: return message.real<double>(4);
    default: fail("a scalar is neither a bool, an integer nor a float");
  }
}

Attribute attribute(const Message& message) {
  const auto list = [](const auto& values) { return Numbers(values.begin(), values.end()); };
  switch (message.integer(2)) {
    case kInt: return message.integer(3);
    case kFloat: return message.real<float>(4);
    case kString: return std::string(message.text(5));
    case kInts: return list(message.integers(6));
    case kFloats: return list(message.reals<float>(7));
    case kStrings: return message.texts(8).empty() ? Attribute(Numbers()) : Opaque{};
    case kBool: return message.integer(10);
    case kBools: return list(message.integers(11));
    case kLong: return message.integer(13);
    case kLongs: return list(message.integers(15));
    case kDoubles: return list(message.reals<double>(16));
    case kDouble: return message.real<double>(19);
    case kScalar: return scalar(message.message(20));
    case kScalars: {
      Numbers values;
      for (const std::string_view bytes : message.texts(21))
        values.push_back(scalar(Message(bytes)));
      return values;
    }
    default: return Opaque{};
  }
}

/// Those that have variables.
std::vector<Slot> slots_in(const Message& op, int field) {
  std::vector<Slot> slots;
  for (const std::string_view bytes : op.texts(field)) {
    const Message slot(bytes);
    if (slot.text(1).empty()) fail("an operand or a result has no name");
    if (!slot.texts(2).empty()) slots.push_back({std::string(slot.text(1)), names_in(slot, 2)});
  }
  return slots;
}

Names variables_in(const std::vector<Slot>& slots, std::string_view name) {
  const auto slot = std::ranges::find(slots, name, &Slot::name);
  return slot == slots.end() ? Names() : slot->variables;
}

/// A fill's `value` has only 32 bits, so it comes as text too.
void use_exact_value(Operation& op) {
  const auto entry = op.attributes.extract("str_value");
  const std::string* text = entry ? std::get_if<std::string>(&entry.mapped()) : nullptr;
  if (!text || text->empty()) return;
  const auto parse = [&](auto value) {
    const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), value);
    op.attributes["value"] = value;
    return error == std::errc() && end == text->data() + text->size();
  };
  if (!parse(int64_t{}) && !parse(double{})) fail("'{}' is no number", *text);
}

class Reader {
 public:
  explicit Reader(const Message& program) : blocks_(program.texts(1)) {
    // Paddle 2.6.1 wrote 2006001. A file that says 0 is taken to be as old as its format.
    const int64_t version = program.message(4).integer(1);
    program_.writer = {version / 1'000'000, version / 1000 % 1000};
  }

  Description read() && {
    if (blocks_.empty()) fail("it is empty, or is not in Paddle's format");
    program_.is_legacy = true;
    program_.main = block(0, 0);
    for (const auto& [column, name] : inputs_) program_.inputs.push_back(name);
    std::map<std::string, int> times;  // One variable may be fetched again.
    for (const auto& [column, name] : outputs_) {
      const int before = times[name]++;
      program_.outputs.push_back({before == 0 ? name : fmt::format("{}#{}", name, before), name});
    }
    return std::move(program_);
  }

 private:
  void declare(const Message& variable, Block& block) {
    constexpr int64_t kDense = 7;
    constexpr int64_t kArray = 13;
    const Message type = variable.message(2);
    const std::string name(variable.text(1));
    if (type.integer(1) == kArray && program_.arrays.insert(name).second)
      block.operations.push_back({"create_array", name, {}, {{"out", {name}}}, {}, {}});
    if (type.integer(1) != kDense) return;
    program_.types.emplace(name, tensor_type(type.message(3).message(1)));
    if (variable.integer(3) != 0) program_.parameters.push_back(name);
  }

  Block block(int64_t index, int depth) {
    if (depth > kMaxNesting) fail("its blocks are nested more than {} deep", kMaxNesting);
    if (index < 0 || index >= std::ssize(blocks_)) fail("there is no block {}", index);
    if (!visited_.insert(index).second) fail("block {} is used twice", index);
    const Message message(blocks_[index]);
    Block result;
    for (const std::string_view bytes : message.texts(3)) declare(Message(bytes), result);
    for (const std::string_view bytes : message.texts(4)) {
      Operation op = operation(Message(bytes), depth);
      if (op.type == "feed") {
        add_port(inputs_, op, variables_in(op.results, "out"));
      } else if (op.type == "fetch") {
        add_port(outputs_, op, variables_in(op.operands, "x"));
      } else {
        result.operations.push_back(std::move(op));
      }
    }
    return result;
  }

  static void add_port(std::multimap<Number, std::string>& ports, Operation& op,
                       const Names& names) {
    const auto* column = std::get_if<Number>(&op.attributes["col"]);
    if (names.size() != 1 || !column || !std::holds_alternative<int64_t>(*column))
      fail("a {} needs one variable and its column", op.type);
    ports.emplace(*column, names[0]);
  }

  Operation operation(const Message& message, int depth) {
    Operation op{std::string(message.text(3)), {}, slots_in(message, 1),
                 slots_in(message, 2),         {}, {}};
    for (const std::string_view bytes : message.texts(4)) {
      const Message entry(bytes);
      const std::string name(entry.text(1));
      const int64_t type = entry.integer(2);
      if (type == kBlock) {
        op.blocks.push_back(block(entry.integer(12), depth + 1));
      } else if (type == kVariable || type == kVariables) {
        op.operands.push_back({name, names_in(entry, type == kVariable ? 17 : 18)});
      } else {
        op.attributes[name] = attribute(entry);
      }
    }
    modernize(op);
    use_exact_value(op);
    const Names results = variables_in(op.results, "out");
    op.name = results.empty() ? op.type : results[0];
    if (op.type == "array_write") op.operands.push_back({"array", results});
    if (op.blocks.empty()) return op;

    // A block reads and writes the variables around it itself, so the op's lists of them add
    // nothing.
    std::erase_if(op.operands, [](const Slot& slot) { return slot.name == "x"; });
    if (op.type == "while") {
      op.blocks[0].results = variables_in(op.operands, "condition");
      op.results.clear();
    }
    return op;
  }

  std::vector<std::string_view> blocks_;
  std::set<int64_t> visited_;
  Description program_;
  std::multimap<Number, std::string> inputs_;
  std::multimap<Number, std::string> outputs_;
};

}  // namespace

Description read_pdmodel(std::string_view bytes) { return Reader(Message(bytes)).read(); }

}  // namespace cinter::paddle_import
