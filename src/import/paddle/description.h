#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/dtype.h"

/// What a program's file says, in terms that both of Paddle's formats share.
namespace cinter::paddle_import {

using Ints = std::vector<int64_t>;
using Names = std::vector<std::string>;

/// A bool is 0 or 1. Widths differ between the versions of a format, so they are not kept.
using Number = std::variant<int64_t, double>;
using Numbers = std::vector<Number>;
/// Of a kind that no converter reads.
struct Opaque {};
using Attribute = std::variant<Number, Numbers, std::string, Opaque>;

/// The variables of one operand or result. Without a name, it goes by its position.
struct Slot {
  std::string name;
  Names variables;
};

struct Operation;

/// A variable holds a list of tensors, and nearly always just one. It may be written again, also
/// from a block inside that which first did.
struct Block {
  Names arguments;
  std::vector<Operation> operations;
  Names results;  ///< Those of a loop start with its next condition.
};

struct Operation {
  std::string type;  ///< As Paddle 3 calls it.
  std::string name;
  std::vector<Slot> operands;
  std::vector<Slot> results;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::vector<Block> blocks;
};

/// The type of a dense tensor, where -1 is a size that varies.
struct Declared {
  std::optional<DType> dtype;  ///< Nothing for one that we lack.
  Ints shape;
};

/// A release of Paddle, as (major, minor). Some ops have changed their results between releases.
using Release = std::pair<int64_t, int64_t>;
inline constexpr Release kNewestRelease = {3, 3};

struct Description {
  struct Output {
    std::string name;
    std::string variable;
  };

  Block main;
  Names inputs;
  std::vector<Output> outputs;
  Names parameters;
  std::map<std::string, Declared> types;
  std::set<std::string> arrays;  ///< The variables that are tensor arrays.
  bool is_legacy = false;        ///< It is a `.pdmodel`.
  Release writer = kNewestRelease;

  /// An error unless the variable is a dense tensor, of a dtype that we have.
  [[nodiscard]] const Declared& type_of(const std::string& variable) const;
};

/// How deep blocks may lie in each other.
inline constexpr int kMaxNesting = 30;

[[nodiscard]] Description read_json(std::string_view text);
[[nodiscard]] Description read_pdmodel(std::string_view bytes);

/// By the number that protobuf has for it.
[[nodiscard]] std::optional<DType> dtype_numbered(int64_t number);

}  // namespace cinter::paddle_import
