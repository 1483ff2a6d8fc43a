#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "cinter/builder.h"
#include "graph/program.h"
#include "import/onnx/scope.h"

namespace cinter::onnx_import {

using Ints = std::vector<int64_t>;

/// One node, as its converter sees it. It records which inputs and attributes the converter asks
/// for, so that a node with any others is refused, not silently misread.
class Call {
 public:
  Call(Scope& scope, const ModelNode& node, const Attributes& attributes, Items inputs)
      : scope_(scope),
        node_(node),
        attributes_(attributes),
        inputs_(std::move(inputs)),
        used_(inputs_.size()) {}

  [[nodiscard]] Scope& scope() const { return scope_; }
  [[nodiscard]] Site& site() const { return scope_.site(); }
  [[nodiscard]] int64_t opset() const { return scope_.opset(); }
  [[nodiscard]] Builder& builder() const { return site().builder(); }
  [[nodiscard]] int input_count() const { return static_cast<int>(inputs_.size()); }
  /// Those with an empty name count too.
  [[nodiscard]] int output_count() const { return static_cast<int>(node_.outputs.size()); }
  /// Whether output `first`, or any after it, has a name. One without is as good as left out.
  [[nodiscard]] bool has_outputs_from(int first) const;
  Value constant(const StoredTensor& stored) const;

  // ---- Inputs ----

  Value input(int i);
  /// The default value if it is absent.
  Value optional_input(int i);
  /// At least one, and none absent.
  [[nodiscard]] std::vector<Value> inputs();

  /// Of any kind, and perhaps absent.
  Item item(int i);
  /// For a converter that prepares an input, and then hands the node on to another.
  void replace_input(int i, Value value) { inputs_.at(i) = value; }

  // The elements of inputs, as sizes or as constants. `Site` says how they come to be known.
  [[nodiscard]] std::vector<Dim> dims(int i);
  /// With `fixes_inputs`, a model input is specialised to a constant, for an op that gains much by
  /// that.
  [[nodiscard]] Dim dim(int i, bool fixes_inputs = false);
  [[nodiscard]] Ints ints(int i);
  [[nodiscard]] std::vector<float> floats(int i);
  /// Of integers that were computed from inputs, and are called `what` in errors.
  [[nodiscard]] std::vector<Dim> dims(Value value, std::string_view what,
                                      bool fixes_inputs = false) const;
  [[nodiscard]] Dim dim(Value value, std::string_view what, bool fixes_inputs = false) const;

  /// A list that is input `i` from opset `since` on, and was the attribute `name` before it.
  [[nodiscard]] std::optional<std::vector<Dim>> moved_dims(int i, int since, std::string_view name);
  [[nodiscard]] std::optional<Ints> moved_ints(int i, int since, std::string_view name);

  // ---- Attributes ----

  template <class T>
  [[nodiscard]] std::optional<T> find(std::string_view name) {
    const Attribute* attribute = use(name);
    if (attribute == nullptr) return std::nullopt;
    if (const T* value = std::get_if<T>(attribute)) return *value;
    fail("attribute '{}' has the wrong type", name);
  }

  template <class T>
  [[nodiscard]] T get(std::string_view name) {
    if (std::optional<T> value = find<T>(name)) return *std::move(value);
    fail("attribute '{}' is missing", name);
  }

  [[nodiscard]] int64_t integer(std::string_view name, int64_t otherwise);
  [[nodiscard]] float real(std::string_view name, float otherwise);
  /// An integer that is 0 or 1.
  [[nodiscard]] bool flag(std::string_view name, bool otherwise = false);

  /// What a string attribute stands for. The first choice is the default.
  template <class T>
  [[nodiscard]] T choice(std::string_view name,
                         std::initializer_list<std::pair<std::string_view, T>> choices) {
    std::vector<std::string_view> words;
    for (const auto& [word, meaning] : choices) words.push_back(word);
    return choices.begin()[choose(name, words)].second;
  }

  /// Refuses the node unless the attribute is absent or has this value.
  void expect(std::string_view name, int64_t supported);
  void expect(std::string_view name, std::string_view supported);
  /// Accepts an attribute that can't change the results that we give.
  void has_no_effect(std::string_view name) { use(name); }

  /// Refuses the node if it has an input or an attribute that was never asked for.
  void expect_all_used() const;

 private:
  const Attribute* use(std::string_view name);
  std::size_t choose(std::string_view name, const std::vector<std::string_view>& words);
  [[nodiscard]] std::string describe_input(int i) const;

  Scope& scope_;
  const ModelNode& node_;
  const Attributes& attributes_;
  Items inputs_;
  std::vector<bool> used_;
  std::set<std::string_view> used_attributes_;
};

}  // namespace cinter::onnx_import
