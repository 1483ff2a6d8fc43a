#include "codegen/source/expressions.h"

#include <vector>

#include "base/error.h"
#include "base/overloaded.h"
#include "codegen/source/arithmetic.h"
#include "codegen/source/ptx.h"

namespace cinter::source_backend {
namespace {

using loop::Expr;

/// Longer text gets a variable. That also keeps nesting far below any compiler's limit.
constexpr std::size_t kLongestInPlace = 48;

}  // namespace

Code Expressions::root(const Expr& expr) {
  uses_.clear();
  known_.clear();
  visit(expr, [&](const Expr& node) {
    for (const Expr& operand : node.operands()) ++uses_[operand.identity()];
  });
  return compute(expr);
}

Code Expressions::index(const Dim& index) {
  return print_index(prelude_, index, index_dtype_,
                     [&](const Symbol& symbol) { return names_.use(symbol.atom().get()); });
}

void Expressions::bind(const Symbol& symbol, const Code& value, const std::function<void()>& body) {
  lines_.add("const {} {} = {};", index_type(), names_.declare(symbol.atom().get(), 'i'),
             value.text);
  body();
  discard_if_unused(symbol.atom().get());
}

void Expressions::discard_if_unused(const void* thing) {
  if (!names_.is_used(thing) && !prelude_.dialect.is_gpu())
    lines_.add("(void){};", names_.of(thing));
}

Code Expressions::value(const Expr& expr) {
  if (const auto found = known_.find(expr.identity()); found != known_.end()) return found->second;
  Code code = compute(expr);
  if (expr.as<loop::Constant>()) return code;
  if (!expr.as<loop::Choose>() && !expr.as<loop::Let>() && !expr.as<loop::Sum>()) {
    // A check has an effect, which must not depend on the order that C gives to operands.
    const bool in_place = uses_.at(expr.identity()) == 1 && code.text.size() <= kLongestInPlace &&
                          !expr.as<loop::CheckedIndex>();
    if (in_place) return code;
    const std::string variable = names_.fresh('t');
    lines_.add("const {} {} = {};", type_name(expr.dtype()), variable, code.text);
    code = {variable};
  }
  return known_[expr.identity()] = code;
}

Code Expressions::compute(const Expr& expr) {
  const DType dtype = expr.dtype();
  const std::vector<Expr>& x = expr.operands();
  const auto operands = [&] {
    std::vector<Code> codes;
    codes.reserve(x.size());
    for (const Expr& operand : x) codes.push_back(value(operand));
    return codes;
  };
  return match(
      expr.form(), [&](const loop::Constant& e) { return print_constant(prelude_, e.value); },
      [&](const loop::IndexValue& e) { return index(e.index); },
      [&](const loop::NonNegative& e) { return Code{index(e.index).text + " >= 0", true}; },
      [&](const loop::Apply& e) { return print_op(prelude_, e.op, x.back().dtype(), operands()); },
      [&](const loop::Cast&) { return print_cast(prelude_, value(x[0]), x[0].dtype(), dtype); },
      [&](const loop::Bitcast&) {
        return print_bitcast(prelude_, value(x[0]), x[0].dtype(), dtype);
      },
      [&](const loop::Load& e) { return load(e); },
      [&](const loop::Call& e) {
        std::vector<DType> parameters;
        parameters.reserve(x.size());
        for (const Expr& operand : x) parameters.push_back(operand.dtype());
        return prelude_.call_external(dtype, e.name, parameters, operands());
      },
      [&](const loop::Variable& e) { return prelude_.variable(dtype, e.name); },
      [&](const loop::Choose&) { return choose(expr); },
      [&](const loop::CheckedIndex& e) {
        return prelude_.check(value(x[0]), index(e.extent), e.site);
      },
      [&](const loop::Let& e) { return let(expr, e.symbol); },
      [&](const loop::Sum& e) { return sum(x[0], e.index); },
      [&](const loop::Shuffle& e) {
        // Kernels that were mapped for CUDA can be read as OpenCL too.
        if (prelude_.dialect.is_opencl)
          return call("sub_group_shuffle_xor", {value(x[0]), {std::to_string(e.distance)}});
        if (!prelude_.dialect.has_ptx) fail("only a GPU's threads can shuffle");
        return ptx::shuffle(prelude_, value(x[0]), dtype, e);
      },
      [](const loop::Tuple&) -> Code { fail("a function can't hold a tuple"); },
      [](const loop::Field&) -> Code { fail("a function can't hold a tuple"); });
}

Code Expressions::load(const loop::Load& e) {
  const Code buffer{names_.use(e.buffer.get())};
  const Code at = index(e.indices.front());
  if (e.buffer->memory == loop::Array::Memory::kGlobal && !prelude_.dialect.is_gpu())
    return prelude_.load(e.buffer->type.dtype, buffer, at);
  const std::string element = fmt::format("{}[{}]", buffer.text, at.text);
  return e.buffer->type.dtype == DType::kBool ? Code{element + " != 0", true} : Code{element};
}

Code Expressions::choose(const Expr& expr) {
  const Code condition = value(expr.operand(0));
  const std::string result = names_.fresh('t');
  lines_.add("{} {};", type_name(expr.dtype()), result);
  lines_.add("if ({}) {{", condition.text);
  lines_.indented([&] { assign_in_block(result, expr.operand(1)); });
  lines_.block("} else", [&] { assign_in_block(result, expr.operand(2)); });
  return {result};
}

Code Expressions::let(const Expr& expr, const Symbol& symbol) {
  const Code bound = value(expr.operand(0));
  const std::string result = names_.fresh('t');
  lines_.add("{} {};", type_name(expr.dtype()), result);
  lines_.block("", [&] { bind(symbol, bound, [&] { assign_in_block(result, expr.operand(1)); }); });
  return {result};
}

Code Expressions::sum(const Expr& term, const Symbol& over) {
  const std::string total = names_.fresh('t');
  lines_.add("{} {} = 0;", type_name(term.dtype()), total);
  const auto outside = known_;
  lines_.block(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", index_type(),
                           names_.declare(over.atom().get(), 'i'), index(over.extent()).text),
               [&] { lines_.add("{} += {};", total, value(term).text); });
  known_ = outside;
  return {total};
}

/// The variables that this declares end with the block, so they are forgotten.
void Expressions::assign_in_block(const std::string& variable, const Expr& expr) {
  const auto outside = known_;
  lines_.add("{} = {};", variable, value(expr).text);
  known_ = outside;
}

}  // namespace cinter::source_backend
