#pragma once

#include <exception>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "import/common/evaluator.h"
#include "import/common/imported.h"
#include "ops/control.h"

namespace cinter::importing {

/// Ends the conversion of a probe, at the question that it is for.
struct Question : std::exception {
  explicit Question(Value is_unlikely) : is_unlikely(is_unlikely) {}

  Value is_unlikely;
};

/// The program that nodes are being converted into: the main one, or a region in it. It tracks what
/// is known of its values at import time, and has four ways to give an op a value that it needs
/// then:
///
/// 1. A size that the model computes from other sizes is a formula.
/// 2. Any other size becomes a new symbol, which each run binds.
/// 3. What no symbol can stand for, such as an axis, makes the import start again for the values
///    or sizes of one run. That is a `NeedsRun`.
/// 4. Where data decides between ranks, one of them is assumed. See `Assumptions`.
class Site {
 public:
  /// `sizes` are those of the run that this is for, if there is one.
  Site(Builder& builder, const Bindings* sizes, const Assumptions& assumed)
      : builder_(builder), assumed_(assumed), run_sizes_(sizes) {}
  /// A region asks questions only if it has answers of its own. They may differ in each iteration.
  Site(ops::Body& body, Site& outer, std::optional<Assumptions> assumed = std::nullopt)
      : builder_(body.builder()), body_(&body), outer_(&outer), assumed_(std::move(assumed)) {}

  [[nodiscard]] Builder& builder() const { return builder_; }
  [[nodiscard]] Evaluator& evaluator() { return evaluator_; }

  /// Returns a value of this program or of an enclosing one as a value of this, capturing it if
  /// needed.
  Value admit(Value value);

  /// The elements of an integer tensor, by way 1 or 2 above. With `fixes_inputs`, a tensor that is
  /// itself a model input is specialised by way 3.
  [[nodiscard]] Shape sizes(Value value, bool fixes_inputs = false);
  /// The elements of any small tensor, as constants.
  [[nodiscard]] const Evaluator::Elements& constants(Value value);
  /// Whether a bool is true. Where sizes decide that, the program holds only for such sizes.
  [[nodiscard]] bool decide(Value condition);
  /// What `decide` took for granted.
  [[nodiscard]] const std::vector<Guard>& premises() const { return premises_; }

  /// Whether a bool is true, always by way 4. `claim` describes the condition.
  [[nodiscard]] bool assume(Value condition, bool likely, std::string_view claim);
  /// As `assume` where data affects the condition, with false as the likely answer. Otherwise as
  /// `decide`.
  [[nodiscard]] bool decide_or_assume(Value condition, std::string_view claim);
  [[nodiscard]] int questions() const { return questions_; }
  [[nodiscard]] bool has_plain_reshapes() { return root().assumed_.value().has_plain_reshapes; }

  /// As `ops::abbreviate`, with one symbol for each formula.
  [[nodiscard]] Dim abbreviate(const Dim& formula, Range range = {0, kMaxDim});
  /// `value`, with such a symbol for each size whose formula is large. That bounds the growth of
  /// formulas, however sizes build on each other.
  [[nodiscard]] Value with_short_sizes(Value value);

  /// Throws a `NeedsRun` if one run's inputs would make `size` a constant, and else an `Error`.
  [[noreturn]] void need_static(const Dim& size, const std::string& message);

 private:
  /// The inputs and sizes that would have to be fixed for something to be a constant.
  struct Causes {
    std::set<std::string> values;
    std::set<Symbol> sizes;
    std::string obstacle;  ///< Why fixing them would not be enough. Empty if it would.
    /// Whether more than sizes and flags are among them. A flag is one integer or bool.
    bool has_data = false;

    [[noreturn]] void raise(const std::string& message) const;
  };

  Site& root() { return outer_ ? outer_->root() : *this; }
  [[nodiscard]] const std::string* input_name(Value value) const;
  const Evaluator::Elements& settle(Value value, bool fixes_inputs, int depth);
  void trace(Value value, Causes& causes);
  void trace(const Dim& size, Causes& causes);

  Builder& builder_;
  Evaluator evaluator_;
  ops::Body* body_ = nullptr;
  Site* outer_ = nullptr;
  std::map<ValueId, Value> originals_;  ///< For each captured value, the one in the outer program.
  std::map<Dim, Dim, DimOrder> abbreviations_;
  std::optional<Assumptions> assumed_;
  int questions_ = 0;
  std::vector<std::pair<Dim, bool>> answers_;  ///< Each condition that was asked, as 0 or 1.

  // Only the root has these.
  const Bindings* run_sizes_ = nullptr;
  std::map<Symbol, Causes> bound_;
  std::vector<Guard> premises_;
};

}  // namespace cinter::importing
