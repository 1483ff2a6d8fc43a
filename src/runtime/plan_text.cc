#include <array>

#include <fmt/format.h>

#include "runtime/plan.h"

namespace cinter::plan {
namespace {

class Printer {
 public:
  explicit Printer(const Plan& plan) : plan_(plan) {}

  std::string print(std::string_view title, const Procedure& procedure) {
    constexpr std::array kHomes = {"input", "constant", "prepared", "arena", "late", "heap"};
    text_ = fmt::format("{}:\n", title);
    depth_ = 1;
    for (std::size_t id = 0; id < procedure.buffers.size(); ++id) {
      const auto& [type, home, index] = procedure.buffers[id];
      line(fmt::format("%{}: {} in {}{}", id, to_string(type, names_.namer()),
                       kHomes[static_cast<std::size_t>(home)],
                       home == Buffer::Home::kHeap ? "" : fmt::format(" {}", index)));
    }
    print(procedure.body);
    line(fmt::format("return {}", list(procedure.output_buffers)));
    return text_;
  }

 private:
  void line(std::string_view text) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, text); }
  std::string text(const Dim& dim) { return to_string(dim, names_.namer()); }

  static std::string list(const std::vector<BufferId>& buffers) {
    return buffers.empty() ? "" : fmt::format("%{}", fmt::join(buffers, ", %"));
  }

  static std::string list(const std::vector<View>& views) {
    std::vector<BufferId> buffers;
    for (const View& view : views) buffers.push_back(view.buffer);
    return list(buffers);
  }

  void nested(std::string_view head, const Block& block) {
    line(head);
    ++depth_;
    print(block);
    --depth_;
  }

  void print(const Block& block) {
    for (const Instruction& each : block) std::visit([&](const auto& i) { print(i); }, each.form);
  }

  void print(const Launch& i) {
    line(fmt::format("launch {}({}) tasks {}, scratch {}", plan_.kernels[i.kernel], list(i.buffers),
                     text(i.tasks), text(i.scratch_bytes)));
  }
  void print(const HostCall& i) {
    line(fmt::format("call {}({}) -> {}", i.name, list(i.operands), list(i.results)));
  }
  void print(const Copy& i) { line(fmt::format("copy %{} -> %{}", i.from, i.to)); }
  void print(const Allocate& i) { line(fmt::format("allocate %{}", i.buffer)); }
  void print(const Guard& i) {
    line(fmt::format("guard {} {} {}", text(i.lhs), name_of(i.relation), text(i.rhs)));
  }
  void print(const BindSize& i) { line(fmt::format("bind {} = %{}", text(i.symbol), i.buffer)); }
  void print(const SetSizes& i) {
    std::vector<std::string> settings;
    for (const Symbol& symbol : i.symbols)
      settings.push_back(fmt::format("{} = {}", text(symbol), text(i.sizes[settings.size()])));
    line(fmt::format("bind {}", fmt::join(settings, ", ")));
  }
  void print(const If& i) {
    nested(fmt::format("if %{}:", i.condition), i.then);
    nested("else:", i.otherwise);
  }
  void print(const While& i) {
    nested(fmt::format("while %{}:", i.condition), i.body);
    for (const Stack& s : i.stacks)
      line(fmt::format("  stack %{} -> %{}, counted by {}", s.row, s.rows, text(s.iterations)));
  }

  const Plan& plan_;
  Identifiers names_;
  std::string text_;
  int depth_ = 0;
};

}  // namespace

std::string to_string(const Plan& plan) {
  Printer printer(plan);
  const std::string prepare =
      plan.prepare.body.empty() ? "" : printer.print("prepare", plan.prepare);
  return prepare + printer.print("main", plan.main);
}

}  // namespace cinter::plan
