#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "import/paddle/scope.h"
#include "ops/ops.h"

namespace cinter::paddle_import {

/// The most tensors in a list, and the most sizes in one.
inline constexpr std::size_t kMaxListLength = 4096;

[[nodiscard]] std::vector<std::string_view> words_in(std::string_view text);

/// One op, as the function that converts it sees it. An *argument* is asked for by its name, and
/// may be an operand or else an attribute: most have been both, in one version or another.
///
/// It records what is asked for, so that an op with any other argument is refused, not silently
/// misread. Without an `otherwise`, an argument is required.
class Call {
 public:
  using Name = std::string_view;

  /// `operands` are the names of those that go by position.
  Call(Scope& scope, const Operation& op, const std::vector<Name>& operands);

  [[nodiscard]] Scope& scope() const { return scope_; }
  [[nodiscard]] Site& site() const { return scope_.site(); }
  [[nodiscard]] Builder& builder() const { return site().builder(); }
  [[nodiscard]] const Operation& operation() const { return op_; }

  [[nodiscard]] bool is_older_than(const Release& release) const {
    return scope_.context().program.writer < release;
  }

  [[nodiscard]] bool has(Name name) const;
  [[nodiscard]] bool has_operand(Name name) const { return operands_.contains(name); }

  // ---- Operands ----

  Value tensor(Name name = "x");
  /// The default value if it is absent.
  Value optional_tensor(Name name);
  /// At least one.
  [[nodiscard]] Values list(Name name = "x");
  /// The elements of a tensor array, stacked. Absent if nothing has given them a type.
  Value array(Name name);
  /// None if it is absent.
  [[nodiscard]] Names variables(Name name);

  // ---- Arguments. `Site` says how an operand's elements come to be known ----

  /// Of rank 0. Its value need not be known.
  Value scalar(Name name, DType dtype);
  [[nodiscard]] Shape dims(Name name);
  [[nodiscard]] Dim dim(Name name);
  /// As a vector.
  Value constant(Name name, DType dtype);
  [[nodiscard]] std::vector<double> reals(Name name);
  [[nodiscard]] Ints ints(Name name);
  [[nodiscard]] Ints ints(Name name, const Ints& otherwise);
  [[nodiscard]] int64_t integer(Name name, std::optional<int64_t> otherwise = {});
  [[nodiscard]] double real(Name name, std::optional<double> otherwise = {});
  [[nodiscard]] bool flag(Name name, bool otherwise = false);
  [[nodiscard]] std::string text(Name name);
  [[nodiscard]] DType dtype(std::optional<DType> otherwise = {}, Name name = "dtype");

  /// What a string stands for. The first choice is the default.
  template <class T>
  [[nodiscard]] T choice(Name name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    std::vector<std::string_view> words;
    for (const auto& [word, meaning] : choices) words.push_back(word);
    return choices.begin()[choose(name, words)].second;
  }
  /// Whether `data_format` has the channels last.
  [[nodiscard]] bool channels_last();

  /// Refuses the op unless the argument is absent or has this value.
  void expect(Name name, double supported);
  /// Accepts arguments, with spaces between their names, that can't change the results that we
  /// give.
  void ignore(std::string_view names);
  /// Refuses the op if it has an argument that was never asked for. An attribute that is 0 or empty
  /// passes: old files have many that switch on some fusion, and all are off.
  void expect_all_used() const;

 private:
  const Attribute& attribute(Name name);
  Numbers numbers(Name name);
  Number number(Name name);
  std::size_t choose(Name name, const std::vector<std::string_view>& words);

  Scope& scope_;
  const Operation& op_;
  std::map<Name, const Names*> operands_;
  std::set<std::string, std::less<>> used_;
};

}  // namespace cinter::paddle_import
