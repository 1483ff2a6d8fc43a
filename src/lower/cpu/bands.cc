// Each link is lowered as a kernel of its own, for a band of an open height and for one core, and
// those kernels are inlined into one. They see the group's arguments through views that move with
// the task, and pass their bands on in scratch:
//
//     parallel image, band:
//       rows_2 = the band; rows_1 = what the second link reads for rows_2
//       first link:  x[image, rows_1]  ->  scratch
//       second link: scratch           ->  y[image, rows_2]

#include "lower/cpu/bands.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {
namespace {

using cost::BandPlan;
using fusion::Rows;
using fusion::View;
using loop::Block;
using loop::Buffer;

Block let(const Symbol& symbol, const Dim& value, Block body) {
  return {{loop::Bind{symbol, loop::index_value(value), std::move(body)}}};
}

class BandLowering {
 public:
  BandLowering(const Program& group, const BandPlan& plan, Target target, fusion::Views views)
      : group_(group), plan_(plan), one_core_(std::move(target)), views_(std::move(views)) {
    one_core_.cores = 1;
    views_.resize(group.inputs.size() + group.outputs.size());
    for (const auto* ports : {&group.inputs, &group.outputs}) {
      for (const Program::Named& port : *ports) {
        const auto& [dtype, shape] = group.type(port.value);
        const Dim size = product(views_[arguments_.size()].base_of(shape));
        const char* role = ports == &group.inputs ? "in" : "out";
        arguments_.push_back(
            te::placeholder(fmt::format("{}{}", role, arguments_.size()), {dtype, {size}}));
      }
    }
  }

  Kernel run(std::string name) {
    const Shape& shape = plan_.links.back().result().shape;
    const int64_t rows = plan_.links.back().most_rows();
    const Dim bands = ceil_div(shape[1], rows);
    const Block body = parallel("image", shape[0], [&](const Dim& image) {
      return parallel("band", bands, [&](const Dim& band) {
        const Rows own{shape[0] != 1, 1, band * rows, min(shape[1] - band * rows, rows)};
        return let(image_, image, compute(plan_.links.size() - 1, own, nullptr));
      });
    });
    return {{std::move(name), arguments_, sizes_in(body), body}, work_ * shape[0] * bands};
  }

 private:
  /// The buffers and views of one link's kernel.
  struct Arguments {
    std::vector<Buffer> buffers;
    fusion::Views views;
  };

  void pass(Arguments& to, std::size_t argument, ValueId value, const Rows& rows) const {
    const Shape& shape = group_.type(value).shape;
    View view = views_[argument];
    if (rows.of_one_image) view = view.part(View::Cut{0, image_, shape[0]});
    if (rows.axis >= 0) view = view.part(View::Cut{rows.axis, rows.first, shape[rows.axis]});
    to.buffers.push_back(arguments_[argument]);
    to.views.push_back(std::move(view));
  }

  /// Those `rows` of a link's results, and first what they need of the links before. They go to
  /// `result`, or if that is null to the group's outputs.
  Block compute(std::size_t number, const Rows& rows, const Buffer& result) {
    const auto& [whole, band, fed_at] = plan_.links[number];
    Buffer fed;
    Block code;
    Arguments arguments;
    for (const auto& [input, part] : band.inputs) {
      const ValueId value = whole.inputs[input];
      if (std::ssize(arguments.buffers) != fed_at) {
        const auto port = std::ranges::find(group_.inputs, value, &Program::Named::value);
        pass(arguments, port - group_.inputs.begin(), value, part);
        continue;
      }
      const auto& [dtype, shape] = group_.type(value);
      const Dim size = plan_.links[number - 1].most_rows() * product(std::span(shape).subspan(2));
      fed = std::make_shared<const loop::Array>("band", Type{dtype, {size}},
                                                loop::Array::Memory::kScratch);
      // An image may be empty, and all that a window covers is then padding.
      code = {{loop::If{part.count - 1, compute(number - 1, part, fed), {}}}};
      arguments.buffers.push_back(fed);
      arguments.views.emplace_back();
    }
    if (result) arguments.buffers.push_back(result);
    for (std::size_t i = 0; !result && i < group_.outputs.size(); ++i) {
      pass(arguments, group_.inputs.size() + i, group_.outputs[i].value,
           {rows.of_one_image, 1, band.first, band.count});
    }
    code = std::move(code) + inlined(band, arguments);
    if (fed) code = allocating({fed}, std::move(code));
    for (auto i = band.paddings.size(); i-- > 0;)
      code = let(band.paddings[i].first, band.paddings[i].second, std::move(code));
    return let(band.first, rows.first, let(band.count, rows.count, std::move(code)));
  }

  Block inlined(const fusion::Band& band, const Arguments& arguments) {
    auto [function, work, key] =
        lower_group(band.program, one_core_, "", {}, arguments.views).kernels.front();
    for (std::size_t i = 0; i < arguments.buffers.size(); ++i)
      loop::replace_array(function.body, function.buffers[i], arguments.buffers[i],
                          std::identity());
    visit(function.body, [](loop::Stmt& stmt) {
      auto* s = std::get_if<loop::For>(&stmt.form);
      if (s && s->kind == loop::LoopKind::kParallel) s->kind = loop::LoopKind::kSerial;
    });
    Substitution full = {{band.count, band.count.range().hi}};
    for (const auto& [symbol, formula] : band.paddings) full.emplace(symbol, 0);
    work_ += substitute(work, full);
    return std::move(function.body);
  }

  const Program& group_;
  const BandPlan& plan_;
  Target one_core_;
  fusion::Views views_;
  std::vector<Buffer> arguments_;
  Symbol image_{"image"};
  Dim work_;  ///< Of one task.
};

}  // namespace

Kernel lower_bands(const Program& group, const BandPlan& plan, const Target& target,
                   std::string name, const fusion::Views& views) {
  return BandLowering(group, plan, target, views).run(std::move(name));
}

}  // namespace cinter::lower
