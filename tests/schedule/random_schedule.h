#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "api/tensors.h"
#include "base/dim_bounds.h"
#include "base/error.h"
#include "cinter/cinter.h"
#include "schedule/nest.h"

namespace cinter::testing {

/// A seeded chain of tensor expressions over matrices, with the same chain in plain C++. Elements
/// are small whole numbers, so that any order of summing gives the same.
class RandomExpression {
 public:
  explicit RandomExpression(unsigned seed) : random_(seed) {
    sizes_ = {{symbol_, between(1, 19)}};
    nodes_.push_back(input(size(), size()));
    for (int steps = between(1, 3); steps > 0; --steps) nodes_.push_back(step(nodes_.back()));
  }

  [[nodiscard]] const te::Tensor& result() const { return nodes_.back().tensor; }

  /// Applies primitives at random. It leaves out those that are refused.
  void shuffle(te::Schedule& schedule, bool for_gpu) {
    for (int tries = 0; tries < 14; ++tries) attempt([&] { reshape_loops(schedule); });
    // Last, and each only if the whole stays legal, since they can't be undone.
    for (int tries = 0; tries < 14; ++tries) {
      te::Stage& stage = any_stage(schedule);
      const te::Nest before = nest_of(stage);
      if (!attempt([&] { place_loops(schedule, stage, for_gpu), lower(schedule); }))
        nest_of(stage) = before;
    }
  }

  loop::Function lower(te::Schedule& schedule) const {
    std::vector<te::Parameter> parameters = {symbol_};
    for (const auto& [tensor, elements] : inputs_) parameters.emplace_back(tensor);
    parameters.emplace_back(result());
    return te::lower(schedule, "scheduled", parameters);
  }

  /// The elements that `function` gives, and then some from past their end, which stay at -1.
  [[nodiscard]] std::vector<float> run(const loop::Function& function,
                                       const std::string& target) const {
    const Tensor memory = filled({std::ssize(expected())}, -1);
    const Tensor output = Tensor::view(DType::kF32, nodes_.back().elements.shape(), memory.data());
    std::vector<Argument> arguments = {sizes_.at(symbol_)};
    for (const auto& [tensor, elements] : inputs_) arguments.emplace_back(elements);
    arguments.emplace_back(output);
    ExecutionEngine engine({.target = target, .threads = 2});
    engine.link(Module({function}));
    engine.function("scheduled").call(arguments);
    return values(memory);
  }

  [[nodiscard]] std::vector<float> expected() const {
    std::vector<float> all = values(nodes_.back().elements);
    all.resize(all.size() + 64, -1);
    return all;
  }

  std::map<std::string, int> applied;  ///< How often each primitive was.

 private:
  struct Node {
    te::Tensor tensor;
    Tensor elements;

    [[nodiscard]] const Dim& extent(int axis) const { return tensor->type.shape[axis]; }
    [[nodiscard]] int64_t length(int axis) const { return elements.shape()[axis]; }
    float operator()(int64_t i, int64_t j) const {
      return elements.elements<float>()[i * length(1) + j];
    }
  };

  int between(int lo, int hi) { return lo + static_cast<int>(random_() % (hi - lo + 1)); }
  Dim size() { return between(0, 3) == 0 ? Dim(symbol_) : Dim(between(1, 21)); }

  Node input(const Dim& rows, const Dim& columns) {
    const Shape shape = {rows, columns};
    return inputs_.emplace_back(
        Node{te::placeholder(fmt::format("x{}", inputs_.size()), {DType::kF32, shape}),
             tabulate(evaluate(shape, sizes_), [&](int64_t) { return between(-2, 2); })});
  }

  Node define(const Shape& shape, const auto& formula, const auto& plain) {
    const std::vector<int64_t> sizes = evaluate(shape, sizes_);
    return {te::compute(fmt::format("t{}", nodes_.size()), shape, formula),
            tabulate(sizes, [&](int64_t at) { return plain(at / sizes[1], at % sizes[1]); })};
  }

  Node step(const Node& x) {
    using I = const Dim&;
    const te::Tensor& t = x.tensor;
    const Shape shape = t->type.shape;
    const auto fold = [](int64_t count, float total, const auto& next) {
      for (int64_t k = 0; k < count; ++k) total = next(total, k);
      return total;
    };
    switch (between(0, 5)) {
      case 0:
        return define(
            {shape[1], shape[0]}, [&](I i, I j) { return t(j, shape[1] - 1 - i) + 1; },
            [&](int64_t i, int64_t j) { return x(j, x.length(1) - 1 - i) + 1; });
      case 1:
        return define(
            shape,
            [&](I i, I j) {
              return t(min(i + 1, shape[0] - 1), j) - loop::choose(loop::less_equal(2, j),
                                                                   t(i, j - 2),
                                                                   loop::constant(DType::kF32, 3));
            },
            [&](int64_t i, int64_t j) {
              return x(std::min(i + 1, x.length(0) - 1), j) - (j >= 2 ? x(i, j - 2) : 3);
            });
      case 2: {
        const Symbol k = Symbol::index("k", shape[0]);
        const Symbol tap = Symbol::index("tap", 3);
        return define(
            {2, shape[1]},
            [&](I i, I j) {
              return te::reduce(ScalarOp::kMax, t(k, min(j + i * tap, shape[1] - 1)), {k, tap});
            },
            [&](int64_t i, int64_t j) {
              return fold(3 * x.length(0), -1e9F, [&](float most, int64_t at) {
                return std::max(most, x(at / 3, std::min(j + i * (at % 3), x.length(1) - 1)));
              });
            });
      }
      case 3:
        return define(
            {shape[0], shape[1] * 2}, [&](I i, I j) { return t(i, floor_div(j, 2)) + t(0, 0); },
            [&](int64_t i, int64_t j) { return x(i, j / 2) + x(0, 0); });
      default: {
        const Node w = input(shape[1], size());
        const Symbol k = Symbol::index("k", shape[1]);
        return define(
            {shape[0], w.extent(1)},
            [&](I i, I j) { return te::sum(t(i, k) * w.tensor(k, j), {k}); },
            [&](int64_t i, int64_t j) {
              return fold(x.length(1), 0,
                          [&](float sum, int64_t at) { return sum + x(i, at) * w(at, j); });
            });
      }
    }
  }

  bool attempt(const std::function<void()>& change) {
    try {
      change();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::kInternal) throw;
      return false;
    }
    ++applied[latest_];
    return true;
  }

  te::Stage& any_stage(te::Schedule& schedule) {
    const auto& stages = schedule.stages();
    return schedule[nest_of(
                        *std::next(stages.begin(), between(1, static_cast<int>(stages.size())) - 1))
                        .tensor];
  }

  Symbol any_loop(const te::Stage& stage) {
    return stage.loops()[random_() % stage.loops().size()];
  }

  void choose_among(const std::vector<std::pair<const char*, std::function<void()>>>& primitives) {
    const auto& [name, apply] = primitives[random_() % primitives.size()];
    latest_ = name;
    apply();
  }

  void reshape_loops(te::Schedule& schedule) {
    te::Stage& s = any_stage(schedule);
    const te::Nest& nest = nest_of(s);
    const Symbol a = any_loop(s);
    const Symbol b = any_loop(s);
    const te::Tensor source(
        std::dynamic_pointer_cast<const te::Formula>(nest.reads.front().buffer));
    choose_among({{"split", [&] { s.split(a, between(1, 8)); }},
                  {"split", [&] { s.split(s.loops().back(), between(2, 8)); }},
                  {"fuse", [&] { s.fuse(a, b); }},
                  {"reorder", [&] { s.reorder({a, b}); }},
                  {"tile", [&] { s.tile(a, b, between(2, 5), between(2, 5)); }},
                  {"inline", [&] { schedule.compute_inline(nest.tensor); }},
                  {"cache_read", [&] { schedule.cache_read(source, {nest.tensor}); }},
                  {"rfactor", [&] { schedule.rfactor(nest.tensor, a); }}});
  }

  void place_loops(te::Schedule& schedule, te::Stage& s, bool for_gpu) {
    const Symbol a = any_loop(s);
    const te::Stage& host = any_stage(schedule);
    const auto attach = [&] { s.compute_at(host, any_loop(host)); };
    const auto unroll = [&] {
      // Longer ones only take long to compile.
      if (a.range().hi > 4 || applied["unroll"] > 1) fail("too long");
      s.unroll(a);
    };
    const auto bind = [&] { s.bind(a, te::GpuAxis::kThread); };
    choose_among({{"vectorize", [&] { s.vectorize(s.loops().back()); }},
                  {"unroll", unroll},
                  {"parallel", [&] { s.parallel(s.loops()[between(0, 2) / 2]); }},
                  {"cache_write", [&] { s.cache_write(a); }},
                  {"compute_at", attach},
                  {"compute_at", attach},
                  {"bind", bind},
                  for_gpu ? std::pair<const char*, std::function<void()>>{"bind", bind}
                          : std::pair<const char*, std::function<void()>>{"compute_at", attach}});
  }

  std::mt19937 random_;
  Symbol symbol_{"n", {1, kMaxDim}};
  Bindings sizes_;
  std::vector<Node> inputs_;
  std::vector<Node> nodes_;
  std::string latest_;
};

}  // namespace cinter::testing
