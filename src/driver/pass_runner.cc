#include "driver/pass_runner.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/verify.h"
#include "passes/cleanup.h"

namespace cinter {
namespace {

Program run_everywhere(const Pass& pass, Program program) {
  for (Node& node : program.nodes) {
    if (node.as<op::Fusion>()) continue;
    for (Region* region : regions_of(node.op)) {
      *region = std::make_shared<const Program>(run_everywhere(pass, **region));
    }
  }
  return passes::remove_dead_code(pass(program));
}

bool same_ports(const Program& a, const Program& b, std::vector<Program::Named> Program::* list) {
  return std::ranges::equal(a.ports(a.*list), b.ports(b.*list), [](const Port& x, const Port& y) {
    return x.name == y.name && x.type == y.type;
  });
}

}  // namespace

Program PassRunner::operator()(const std::string& name, const Pass& pass, Program program,
                               Reach reach) {
  if (skips(name)) return after(name, std::move(program));
  program = reach == Reach::kEverywhere ? run_everywhere(pass, std::move(program))
                                        : passes::remove_dead_code(pass(program));
  try {
    verify(program);
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::kResources) throw;
    internal_error(fmt::format("the pass '{}' broke the program: {}", name, error.what()));
  }
  if (options_.dump) options_.dump(name, program);
  return after(name, std::move(program));
}

Program PassRunner::after(const std::string& name, Program program) {
  if (!passed_.insert(name).second) return program;
  for (const GraphPass& pass : options_.passes) {
    if (pass.after != name) continue;
    program = with_context(fmt::format("the pass '{}'", pass.name), [&] {
      const Program result = pass.run(program);
      verify(result);
      if (!same_ports(result, program, &Program::inputs) ||
          !same_ports(result, program, &Program::outputs))
        fail("it changed the names or types of the inputs or outputs");
      return passes::remove_dead_code(result);
    });
    if (options_.dump) options_.dump(pass.name, program);
  }
  return program;
}

}  // namespace cinter
