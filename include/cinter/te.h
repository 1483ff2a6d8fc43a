#pragma once

#include <concepts>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "cinter/error.h"
#include "cinter/loop.h"

/// Tensor expressions say what each element is. A schedule says when and where it is computed.
/// The compiler's own kernels are written with these.
///
///     const auto a = te::placeholder("a", {DType::kF32, {m, 32}});
///     const Symbol k = Symbol::index("k", 32);
///     const auto sums = te::compute("sums", {m}, [&](Dim i) { return te::sum(a(i, k), {k}); });
///     te::Schedule schedule({sums});
///     schedule[sums].parallel(sums->axes[0]);
///     const loop::Function function = te::lower(schedule, "row_sums", {a, sums});
namespace cinter::te {

using loop::Buffer;
using loop::Expr;

// ---- What to compute ----

struct TupleCombiner;

/// Combines a formula over `axes`, in any order.
struct Reduction {
  ScalarOp combiner;
  std::vector<Symbol> axes;
  bool contracts = false;  ///< Where the formula is a product, it may be added with one rounding.
  std::shared_ptr<const TupleCombiner> tuple = {};  ///< For a `loop::Tuple`, instead of `combiner`.
};

struct Invocation;

/// An array given by a formula for the element at `axes`.
struct Formula : loop::Array {
  using Array::Array;

  std::vector<Symbol> axes;
  Expr body;  ///< Absent for a placeholder, and for the result of a call.
  std::optional<Reduction> reduction;
  std::shared_ptr<const Invocation> call;
  int result = 0;  ///< Which of the call's.
};

/// A place along an axis. An integer `Expr` is checked when it runs, and counts from the end if it
/// is negative. Anything else must be seen to lie inside the axis.
struct Index {
  Index(std::integral auto index) : form(Dim(index)) {}
  Index(const Dim& index) : form(index) {}
  Index(const Symbol& index) : form(Dim(index)) {}
  Index(const Expr& index) : form(index) {}

  std::variant<Dim, Expr> form;
};

/// A handle to a formula. Copies are the same tensor.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const Formula> formula) : formula_(std::move(formula)) {}

  /// One element.
  template <std::convertible_to<Index>... Indices>
  Expr operator()(const Indices&... indices) const {
    return at({Index(indices)...});
  }
  [[nodiscard]] Expr at(const std::vector<Index>& indices) const;

  const Formula* operator->() const { return formula_.get(); }
  [[nodiscard]] const Formula* get() const { return formula_.get(); }
  operator Buffer() const { return formula_; }
  explicit operator bool() const { return formula_ != nullptr; }
  bool operator==(const Tensor&) const = default;
  bool operator==(const Buffer& buffer) const { return formula_ == buffer; }

 private:
  std::shared_ptr<const Formula> formula_;
};

/// An array that the function is given, in row-major order. One of rank 0 is a scalar.
[[nodiscard]] Tensor placeholder(std::string name, Type type);

/// What one element is: a formula, or a formula that is reduced.
struct Element {
  Element(Expr body, std::optional<Reduction> reduction = std::nullopt)
      : body(std::move(body)), reduction(std::move(reduction)) {}

  Expr body;
  std::optional<Reduction> reduction;
};

/// `axes` come from `Symbol::index`. The combiners are add, mul, min, max, and and or.
[[nodiscard]] inline Element reduce(ScalarOp combiner, Expr term, std::vector<Symbol> axes) {
  return {std::move(term), Reduction{combiner, std::move(axes), combiner == ScalarOp::kAdd}};
}
[[nodiscard]] inline Element sum(Expr term, std::vector<Symbol> axes) {
  return reduce(ScalarOp::kAdd, std::move(term), std::move(axes));
}

/// A read that may leave its tensor is refused. Clamp its index with `min` and `max`, or put it in
/// a `loop::choose` whose condition is made of `loop::less_equal`s.
[[nodiscard]] Tensor compute(std::string name, const Shape& shape,
                             const std::function<Element(const std::vector<Dim>&)>& element);

/// The same for a function that takes each index as an argument of its own.
template <class Function, class... Dims>
  requires(!std::invocable<Function, const std::vector<Dim>&>)
[[nodiscard]] Tensor compute(std::string name, const Shape& shape, const Function& element) {
  if constexpr (std::invocable<Function, Dims...> || sizeof...(Dims) == kMaxRank) {
    return compute(std::move(name), shape, [&](const std::vector<Dim>& at) -> Element {
      if (at.size() != sizeof...(Dims)) throw Error("a formula takes one index for each axis");
      return [&]<std::size_t... kAxes>(std::index_sequence<kAxes...>) {
        return element(at[kAxes]...);
      }(std::index_sequence_for<Dims...>());
    });
  } else {
    return compute<Function, Dims..., Dim>(std::move(name), shape, element);
  }
}

/// Calls a pure C function of the registry, and converts the operands as C would. A function of
/// <math.h> on nothing but f32 is its float version.
[[nodiscard]] Expr call_extern(const std::string& name, std::vector<Expr> operands);
/// The same for a function that the engine will have by then, which takes just these dtypes.
[[nodiscard]] Expr call_extern(DType result, const std::string& name, std::vector<Expr> operands);
/// The value that a variable of the registry has when the function runs.
[[nodiscard]] Expr variable(const std::string& name);

/// The outputs of `callee`, given a tensor for each of its inputs and a value for each of its
/// sizes.
[[nodiscard]] std::vector<Tensor> call(const loop::Function& callee,
                                       const std::vector<Tensor>& inputs,
                                       const std::vector<Dim>& sizes = {});

// ---- When and where ----

/// `whole = outer * factor + inner`. The last outer iteration may be short.
struct Split {
  Symbol whole;
  Symbol outer;
  Symbol inner;
  int64_t factor;
};

enum class GpuAxis : std::uint8_t { kBlock, kThread };

struct Nest;

/// The loops of one tensor. They are named by their indices, and at first are the tensor's axes and
/// then its reduction's. No primitive changes a result, but for a reduction's rounding: one that
/// would is refused with the reason, here or by `lower`.
class Stage {
 public:
  explicit Stage(Nest nest);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  /// From the outside in.
  [[nodiscard]] std::vector<Symbol> loops() const;

  Split split(const Symbol& index, int64_t factor);
  /// The two loops must be adjacent, and both reduce or both not.
  Symbol fuse(const Symbol& outer, const Symbol& inner);
  /// Puts these loops in this order, among the places that they now have.
  Stage& reorder(const std::vector<Symbol>& order);
  /// Splits both, and puts the outer loops before the inner ones.
  std::pair<Split, Split> tile(const Symbol& x, const Symbol& y, int64_t x_factor,
                               int64_t y_factor);

  /// For an innermost loop of up to 256 iterations. Lanes past a tail are masked.
  Stage& vectorize(const Symbol& index);
  /// For a loop of up to 64 iterations.
  Stage& unroll(const Symbol& index);
  /// For the outermost loops of a stage that is computed whole. They may not reduce.
  Stage& parallel(const Symbol& index);
  /// Blocks are parallel loops. Thread loops are adjacent, with up to 1,024 iterations in all.
  /// Neither may reduce. Barriers and shared memory follow from what the threads read of each
  /// other.
  Stage& bind(const Symbol& index, GpuAxis axis);

  /// Has a matrix instruction run the loops from `index` inwards: one over as many terms of the sum
  /// as the instruction adds, unless that is one, and then one over columns, which becomes a vector
  /// loop. The operands must have its dtypes and its layout. A tail of fewer terms stays in plain
  /// loops.
  Stage& tensorize(const Symbol& index, std::string_view instruction);

  /// The reduction loop `index` and those inside it combine into a fresh tile, which is then
  /// combined into the result. The tile has an element for each iteration of the inner loops that
  /// don't reduce, and for each lane of a vector loop that does. It lives in registers if those are
  /// all unrolled or vectorised. Nesting these blocks a long sum.
  Stage& cache_write(const Symbol& index);

  /// Each iteration of `index` starts to fetch the element at a row-major `position` of `buffer`.
  /// The position is in terms of the axes, which are taken at the iteration's first point.
  Stage& prefetch(const Symbol& index, Buffer buffer, Dim position);

  /// Each iteration of `host`'s loop first computes just the part of this tensor that it reads.
  Stage& compute_at(const Stage& host, const Symbol& index);

  /// Stores the elements in a placeholder of the same dtype and size, in row-major order.
  Stage& bind(const Tensor& buffer);

 private:
  friend struct Internals;

  std::unique_ptr<Nest> nest_;
};

/// The stages of some tensors and of all that they read. At first each is computed whole, in plain
/// loops, one after another.
class Schedule {
 public:
  explicit Schedule(std::vector<Tensor> results);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  Stage& operator[](const Buffer& tensor);

  /// Puts the formula of `tensor`, which may not reduce, wherever it is read.
  void compute_inline(const Tensor& tensor);

  /// Has `readers` read a copy of `source`, and gives the copy. Computed at a loop, it gathers what
  /// an iteration reads in one dense block of scratch, or of a GPU's shared memory.
  Tensor cache_read(const Tensor& source, const std::vector<Tensor>& readers);

  /// Gives a tensor of partial results, with the reduction loop `index` of `tensor` as its last
  /// axis, where it can be parallel or a vector. `tensor` then reduces just that axis.
  Tensor rfactor(const Tensor& tensor, const Symbol& index);

  [[nodiscard]] const std::vector<Tensor>& results() const { return results_; }
  /// Each after the stages that it reads.
  [[nodiscard]] const std::list<Stage>& stages() const { return stages_; }

 private:
  friend struct Internals;

  void add_with_sources(const Buffer& buffer);
  std::list<Stage>::iterator place_of(const Buffer& tensor);

  std::vector<Tensor> results_;
  std::list<Stage> stages_;
  std::list<Stage> inlined_;  ///< A caller may still refer to them.
};

/// A tensor, or a size that no tensor has as an axis.
using Parameter = std::variant<Tensor, Symbol>;

/// The function that `schedule` describes. Its name is a C identifier. Its parameters are the
/// placeholders, and the results or the buffers that they are bound to.
[[nodiscard]] loop::Function lower(Schedule& schedule, const std::string& name,
                                   const std::vector<Parameter>& parameters);

}  // namespace cinter::te
