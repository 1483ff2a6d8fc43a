#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

/// What `Model::check` finds.
namespace cinter {

struct CheckFailure {
  enum class Kind : std::uint8_t {
    kFusion,     ///< A kernel differs from its own ops, run one by one.
    kOp,         ///< The kernel of one op, such as a matmul, differs from the interpreter.
    kNotFinite,  ///< An op makes the first NaN or infinity.
    kPass,       ///< A graph pass changes the results.
  };

  Kind kind = Kind::kFusion;
  int group = -1;                  ///< The id of the group at fault. A pass has none.
  std::string pass;                ///< The name of the pass at fault.
  std::vector<std::string> nodes;  ///< The model's nodes that it blames.
  std::string output;              ///< The value that is wrong: a model's output, or else its node.
  std::int64_t compared = 0;       ///< Elements in all.
  std::int64_t differing = 0;
  std::int64_t offset = 0;  ///< Of the first that differs, in row-major order.
  std::vector<std::int64_t> index;
  double actual = 0;  ///< There.
  double expected = 0;
  double worst_error = 0;
  std::string message;               ///< All this, the group's ops and what to try, for people.
  std::filesystem::path reproducer;  ///< A `.cir` file, if one was asked for.
};

/// One kernel launch or custom call.
struct CheckedGroup {
  enum class Verdict : std::uint8_t {
    kClose,     ///< Within the tolerances.
    kRounding,  ///< Past the default ones, but no further from float64 than rounding explains.
    kFailed,
    kUnchecked,  ///< A custom call, or an op that the run did not reach.
  };

  /// Groups are numbered in the order of the plan, and those that prepare weights come last.
  int id = 0;
  std::string kernel;
  std::vector<std::string> nodes;
  Verdict verdict = Verdict::kUnchecked;
};

/// How a figure is distributed. `p1` is the value that 1% lie below.
struct Distribution {
  double least = 0;
  double p1 = 0;
  double p10 = 0;
  double median = 0;
  double p90 = 0;
  double p99 = 0;
  double greatest = 0;
  double mean = 0;
};

/// What `Options::precision` costs in one place. It is never a failure.
struct PrecisionLoss {
  std::string name;  ///< Of a layer, as `Options::keep_f32` takes it, or of an output.
  double rms = 0;    ///< The norm of the difference from f32, over that of the f32 result.
  double worst = 0;  ///< The largest difference, over the largest magnitude.
  /// The rest are for an output's rows, along its last axis: how many, and each one's own `rms` and
  /// its cosine with the f32 row.
  std::int64_t rows = 0;
  Distribution row_error = {};
  Distribution row_cosine = {};
};

struct CheckReport {
  std::string target;
  std::vector<CheckedGroup> groups;
  std::vector<CheckFailure> failures;
  /// In a lower precision: the error that each layer adds when its inputs are exact, the worst
  /// first.
  std::vector<PrecisionLoss> layers = {};
  /// And what all of them together do to each output that is a float.
  std::vector<PrecisionLoss> outputs = {};
  std::string precision = "f32";
  /// Where an op first makes a NaN or an infinity of finite operands, even if no output shows it.
  /// It is empty if none does, and a failure only with the setting `nan`.
  std::string first_overflow = {};

  [[nodiscard]] bool ok() const { return failures.empty(); }
};

/// The message of each failure, and a line that counts the groups.
[[nodiscard]] std::string to_string(const CheckReport& report);

}  // namespace cinter
