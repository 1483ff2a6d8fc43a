#include "driver/pass_runner.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/verify.h"
#include "passes/cleanup.h"

namespace cinter {
namespace {

/// Most passes find nothing to do, and verifying would take as long again.
bool has_the_same_graph(const Program& a, const Program& b) {
  return std::ranges::equal(a.nodes, b.nodes, [](const Node& x, const Node& y) {
    return x.op.index() == y.op.index() && x.operands == y.operands;
  });
}

/// Gives whether it changed the graph.
bool apply(const Pass& pass, Program& program, PassRunner::Reach reach) {
  bool has_changed = false;
  for (Node& node : program.nodes) {
    if (reach == PassRunner::Reach::kOutermost || node.as<op::Fusion>()) continue;
    for (Region* region : regions_of(node.op)) {
      Program inner = **region;
      has_changed |= apply(pass, inner, reach);
      *region = std::make_shared<const Program>(std::move(inner));
    }
  }
  Program result = pass(program);
  if (std::ranges::count(find_live_nodes(result), false) > 0)
    result = passes::remove_dead_code(result);
  has_changed |= !has_the_same_graph(result, program);
  program = std::move(result);
  return has_changed;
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
  const bool has_changed = pass && apply(pass, program, reach);
  try {
    if (has_changed) verify(program);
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
