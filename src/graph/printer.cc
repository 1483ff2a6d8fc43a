#include <algorithm>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "base/dim_text.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/mapping.h"
#include "base/overloaded.h"
#include "graph/fields.h"
#include "graph/literal.h"
#include "graph/scanner.h"
#include "graph/text.h"

namespace cinter {
namespace {

class Printer {
 public:
  explicit Printer(PrintOptions options) : options_(options) {}

  /// The symbols are known only once the statements are written, so their lines go in last.
  std::string print(const Program& program) && {
    statements(program);
    // The order of a polynomial's terms follows the age of its symbols. Declaring the oldest first
    // keeps that order when the text is read back.
    if (!options_.anonymous) std::ranges::sort(symbols_);
    std::string declarations;
    for (const Symbol& symbol : symbols_) {
      declarations += fmt::format("symbol {} in [{}, {}]\n", name(symbol), symbol.range().lo,
                                  symbol.range().hi);
    }
    return declarations + out_;
  }

  std::vector<Symbol> symbols(const Program& program) && {
    statements(program);
    return std::move(symbols_);
  }

 private:
  /// What the values of one program are called. A dump of a broken program must still print.
  class ValueNames {
   public:
    ValueNames(const Program& program, bool anonymous)
        : names_(anonymous ? std::vector<std::string>(program.values.size())
                           : program.value_names()) {}

    std::string define(ValueId value) {
      if (exists(value) && names_[value].empty()) names_[value] = std::to_string(numbered_++);
      return (*this)[value];
    }
    [[nodiscard]] std::string operator[](ValueId value) const {
      return exists(value) ? names_[value] : "?";
    }

   private:
    [[nodiscard]] bool exists(ValueId value) const {
      return value >= 0 && value < std::ssize(names_);
    }

    std::vector<std::string> names_;
    int numbered_ = 0;
  };

  static std::string mention(const std::string& name) {
    return '%' + (is_word(name) ? name : quote(name));
  }

  void statements(const Program& program) {
    ValueNames names(program, options_.anonymous);
    for (const auto& [port, value] : program.inputs) {
      start("input ");
      definition(names.define(value), program.type(value));
      end_port(port, names[value]);
    }
    for (const Guard& guard : program.guards) statement(guard);
    for (const Node& node : program.nodes) statement(node, program, names);
    for (const auto& [port, value] : program.outputs) {
      start("output " + mention(names[value]));
      end_port(port, names[value]);
    }
  }

  void statement(const Guard& guard) {
    start("guard ");
    write(guard.lhs);
    out_ += fmt::format(" {} ", name_of(guard.relation));
    write(guard.rhs);
    if (!options_.anonymous) out_ += ' ' + quote(guard.what);
    end_with_source(guard.source);
  }

  void statement(const Node& node, const Program& program, ValueNames& names) {
    start("");
    for (const ValueId result : node.results) {
      if (result != node.results.front()) out_ += ", ";
      definition(names.define(result), program.type(result));
    }
    out_ += fmt::format("{}{}(", node.results.empty() ? "" : " = ", name_of(node.op));
    for (const ValueId operand : node.operands) {
      separate();
      out_ += mention(names[operand]);
    }
    match(node.op, [](const op::Elementwise&) {}, [&](const auto& o) { attributes(o); });
    out_ += ')';
    end_with_source(node.source);
  }

  void attributes(const op::Cast& o) {
    separate();
    write(o.dtype);
    if (o.implicit) out_ += ", implicit=true";
  }

  template <class O>
  void attributes(const O& o) {
    for_each_field(o, [&]<class T>(std::string_view label, const T& value) {
      // A lone shape, dtype or constant speaks for itself, but a bare number does not.
      constexpr bool kAlone = std::tuple_size_v<decltype(fields_of(o))> == 1;
      if constexpr (std::is_same_v<T, std::vector<op::Varying>> ||
                    std::is_same_v<T, std::vector<Symbol>>) {
        if (value.empty()) return;
      }
      separate();
      if (!kAlone || std::is_integral_v<T>) out_ += fmt::format("{}=", label);
      write(value);
    });
  }

  // ---- One overload for each type of attribute ----

  void write(bool flag) { out_ += flag ? "true" : "false"; }
  void write(int number) { out_ += std::to_string(number); }
  void write(int64_t number) { out_ += std::to_string(number); }
  void write(const std::string& text) { out_ += quote(text); }
  void write(DType dtype) { out_ += name_of(dtype); }
  void write(ScalarOp op) { out_ += info(op).name; }
  void write(const Tensor& tensor) {
    if (options_.constants && tensor.size() > 1) {
      out_ += fmt::format("@{}", options_.constants->size());
      options_.constants->push_back(tensor);
    } else {
      out_ += print_literal(tensor, options_.elide_constants);
    }
    expect_unchanged(tensor);
  }
  void write(const Symbol& symbol) { out_ += name(symbol); }

  template <class T>
  void write(const std::optional<T>& value) {
    if (value) return write(*value);
    out_ += "none";
  }

  void write(const Dim& dim) {
    out_ += to_string(dim, [this](const Symbol& symbol) { return name(symbol); });
  }

  void write(const Type& type) {
    write(type.dtype);
    write(type.shape);
  }

  void write(const op::Window& window) {
    std::vector<Dim> defaults;
    const op::Window plain;
    for_each_field(plain, [&](std::string_view, const Dim& value) { defaults.push_back(value); });
    out_ += '{';
    auto usual = defaults.begin();
    for_each_field(window, [&](std::string_view label, const Dim& value) {
      if (value == *usual++) return;
      separate();
      out_ += fmt::format("{}=", label);
      write(value);
    });
    out_ += '}';
  }

  void write(const op::Varying& axis) {
    out_ += fmt::format("{{result={}, axis={}, size={}}}", axis.result, axis.axis, name(axis.size));
  }

  void write(const Region& region) {
    out_ += "{\n";
    indent_ += 2;
    if (region) statements(*region);
    indent_ -= 2;
    start("}");
  }

  template <class T>
  void write(const std::vector<T>& items) {
    out_ += '[';
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out_ += ", ";
      write(items[i]);
    }
    out_ += ']';
  }

  // ---- Pieces of a line ----

  void start(std::string_view text) { out_.append(indent_, ' ').append(text); }

  void separate() {
    if (out_.back() != '(' && out_.back() != '{') out_ += ", ";
  }

  void definition(const std::string& name, const Type& type) {
    out_ += mention(name) + ": ";
    write(type);
  }

  void end_port(const std::string& port, const std::string& value_name) {
    if (!options_.anonymous && port != implied_port(value_name)) out_ += " as " + quote(port);
    out_ += '\n';
  }

  void end_with_source(const std::string& source) {
    if (!options_.anonymous && !source.empty()) out_ += " from " + quote(source);
    out_ += '\n';
  }

  const std::string& name(const Symbol& symbol) {
    const auto [entry, added] = symbol_names_.try_emplace(symbol);
    if (added) {
      entry->second = options_.anonymous ? fmt::format("s{}", symbols_.size())
                                         : symbol_words_.fresh(symbol.name());
      symbols_.push_back(symbol);
    }
    return entry->second;
  }

  PrintOptions options_;
  std::string out_;
  int indent_ = 0;
  std::vector<Symbol> symbols_;  ///< In order of first appearance.
  std::map<Symbol, std::string> symbol_names_;
  Identifiers symbol_words_;
};

}  // namespace

std::string to_string(const Program& program, PrintOptions options) {
  const StandardFloatMode mode;
  return Printer(options).print(program);
}

std::string to_string(const Program& program) {
  return fmt::format("version {}\n", kTextVersion) + to_string(program, {});
}

bool operator==(const Program& a, const Program& b) { return to_string(a) == to_string(b); }

std::vector<Symbol> symbols_in(const Program& program) {
  return Printer({.elide_constants = true, .anonymous = true}).symbols(program);
}

}  // namespace cinter
