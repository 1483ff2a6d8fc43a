#include <array>
#include <map>
#include <unordered_map>

#include <fmt/format.h>

#include "base/error.h"
#include "base/overloaded.h"
#include "loop/function.h"

namespace cinter::loop {
namespace {

class Printer {
 public:
  std::string print(const Function& function) {
    std::vector<std::string> arguments;
    for (const Buffer& buffer : function.buffers) arguments.push_back(declaration(buffer));
    for (const Symbol& size : function.sizes) arguments.push_back(names_.of(size));
    nested(fmt::format("kernel {}({})", function.name, fmt::join(arguments, ", ")), function.body);
    return std::move(text_);
  }

 private:
  void line(std::string_view text) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, text); }

  void nested(std::string_view head, const Block& body) {
    line(fmt::format("{}:", head));
    ++depth_;
    print(body);
    --depth_;
  }

  void print(const Block& block) {
    for (const Stmt& stmt : block) std::visit([&](const auto& s) { print(s); }, stmt.form);
  }

  void print(const Store& s) {
    const std::string value = root(s.value);
    const std::string_view combiner = s.combiner ? info(*s.combiner).name : "";
    line(fmt::format("{}[{}] {}= {}", name(s.buffer), text(s.index), combiner, value));
  }

  void print(const For& s) {
    const std::string& index = names_.of(s.index);
    nested(fmt::format("{} {} < {}", keyword(s), index, text(s.index.extent())), s.body);
  }

  void print(const If& s) {
    nested(fmt::format("if {} >= 0", text(s.index)), s.then);
    if (!s.otherwise.empty()) nested("else", s.otherwise);
  }

  void print(const Allocate& s) {
    constexpr std::array kMemories = {"global", "scratch", "shared", "registers"};
    line(
        fmt::format("{} {}", kMemories[static_cast<int>(s.buffer->memory)], declaration(s.buffer)));
    print(s.body);
  }

  void print(const Bind& s) {
    const std::string value = root(s.value);
    nested(fmt::format("let {} = {}", names_.of(s.symbol), value), s.body);
  }

  void print(const Prefetch& s) {
    line(fmt::format("prefetch {}[{}]", name(s.buffer), text(s.index)));
  }

  void print(const Barrier& /*s*/) { line("barrier"); }

  void print(const Subnormals& s) {
    nested(s.flush ? "flush subnormals" : "keep subnormals", s.body);
  }

  void print(const Mma& s) { nested("mma " + s.instruction, s.body); }

  void print(const Invoke& s) {
    std::vector<std::string> arguments;
    for (const Buffer& buffer : s.buffers) arguments.push_back(name(buffer));
    for (const Dim& size : s.sizes) arguments.push_back(text(size));
    line(fmt::format("call {}({})", s.callee->name, fmt::join(arguments, ", ")));
  }

  static std::string keyword(const For& s) {
    switch (s.kind) {
      case LoopKind::kSerial: return "for";
      case LoopKind::kParallel: return "parallel";
      case LoopKind::kThread: return "thread";
      case LoopKind::kUnrolled: return "unrolled";
      case LoopKind::kVector: return fmt::format("vector<{}>", s.width);
    }
    internal_error("unknown kind of loop");
  }

  /// Gives each shared node a line of its own, before the statement that uses it.
  std::string root(const Expr& value) {
    std::unordered_map<const void*, int> uses;
    visit(value, [&](const Expr& expr) {
      for (const Expr& operand : expr.operands()) ++uses[operand.identity()];
    });
    std::unordered_map<const void*, std::string> texts;
    visit(value, [&](const Expr& expr) {
      std::vector<std::string> operands;
      for (const Expr& operand : expr.operands()) operands.push_back(texts[operand.identity()]);
      std::string& result = texts[expr.identity()] = text(expr, operands);
      if (uses[expr.identity()] > 1 && !expr.as<Constant>()) {
        const std::string temporary = names_.fresh("t");
        line(fmt::format("{} = {}", temporary, result));
        result = temporary;
      }
    });
    return texts[value.identity()];
  }

  std::string text(const Expr& expr, const std::vector<std::string>& operands) {
    const auto call = [&](std::string_view callee) {
      return fmt::format("{}({})", callee, fmt::join(operands, ", "));
    };
    return match(
        expr.form(), [&](const Constant& e) { return to_string(e.value); },
        [&](const IndexValue& e) { return fmt::format("i64({})", text(e.index)); },
        [&](const NonNegative& e) { return fmt::format("{} >= 0", text(e.index)); },
        [&](const Apply& e) { return call(info(e.op).name); },
        [&](const Cast&) { return call(name_of(expr.dtype())); },
        [&](const Bitcast&) { return call(fmt::format("bits_as_{}", name_of(expr.dtype()))); },
        [&](const Load& e) { return name(e.buffer) + to_string(e.indices, names_.namer()); },
        [&](const Call& e) { return call("extern " + e.name); },
        [&](const Variable& e) { return "extern " + e.name; },
        [&](const Choose&) {
          return fmt::format("({} ? {} : {})", operands[0], operands[1], operands[2]);
        },
        [&](const CheckedIndex& e) { return call(fmt::format("checked<{}>", text(e.extent))); },
        [&](const Let& e) {
          return fmt::format("(let {} = {} in {})", names_.of(e.symbol), operands[0], operands[1]);
        },
        [&](const Shuffle& e) { return call(fmt::format("shuffle<{}>", e.distance)); },
        [&](const Tuple&) { return call(""); },
        [&](const Field& e) { return fmt::format("{}.{}", operands[0], e.index); },
        [&](const Sum& e) {
          return fmt::format("(sum {} < {}: {})", names_.of(e.index), text(e.index.extent()),
                             operands[0]);
        });
  }

  std::string text(const Dim& dim) { return to_string(dim, names_.namer()); }

  const std::string& name(const Buffer& buffer) {
    const auto [entry, added] = buffers_.try_emplace(buffer);
    if (added) entry->second = names_.fresh(buffer->name);
    return entry->second;
  }

  std::string declaration(const Buffer& buffer) {
    return fmt::format("{}: {}", name(buffer), to_string(buffer->type, names_.namer()));
  }

  Identifiers names_;
  std::map<Buffer, std::string> buffers_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace

std::string to_string(const Function& function) { return Printer().print(function); }

}  // namespace cinter::loop
