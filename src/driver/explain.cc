#include "driver/explain.h"

#include "base/error.h"
#include "codegen/source/print.h"
#include "driver/dot.h"
#include "driver/native.h"
#include "graph/text.h"

namespace cinter {

std::string explain(const Compilation& compilation, std::string_view stage) {
  if (stage == "graph") return to_string(compilation.graph);
  if (stage == "plan") return to_string(compilation.lowered.plan);
  if (stage == "dot") return draw_groups(compilation);
  if (stage == "groups") {
    const auto& [prepare, main] = compilation.groups;
    std::string text = to_string(main, {.elide_constants = true});
    if (prepare.outputs.empty()) return text;
    return fmt::format("{}\n# Once, to prepare the weights:\n{}", text,
                       to_string(prepare, {.elide_constants = true}));
  }
  return explain(compilation.lowered.functions(), compilation.target, stage);
}

std::string explain(std::span<const loop::Function> kernels, const Target& target,
                    std::string_view stage) {
  const std::optional<Gpu>& gpu = target.gpu;
  using enum DeviceInfo::Dialect;
  if (stage == "cuda" || stage == "opencl") {
    if (!gpu) fail("the stage '{0}' needs a GPU's target, such as '{0}'", stage);
    DeviceInfo device = gpu->device;
    device.dialect = stage == "cuda" ? kCuda : kOpenCL;
    if (device.dialect == kOpenCL) device.capability = 0;
    return source_backend::print_gpu(kernels, device);
  }
  if (stage != "loops" && stage != "llvm" && stage != "asm" && stage != "c") {
    fail(
        "there is no stage '{}': choose graph, groups, loops, llvm, asm, c, cuda, opencl, plan or "
        "dot",
        stage);
  }
  if (gpu && stage != "loops") fail("the stage '{}' is for the targets 'cpu' and 'c'", stage);
  if (stage == "c") return source_backend::print_c(kernels);
  std::string text;
  for (const loop::Function& kernel : kernels) {
    if (!text.empty()) text += '\n';
    text += stage == "loops" ? to_string(kernel) : native::listing(kernel, target, stage == "asm");
  }
  return text;
}

}  // namespace cinter
