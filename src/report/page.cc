// The page's script draws everything, from one JSON object that is made here.

#include "report/page.h"

#include <string_view>

#include <fmt/format.h>

#include "base/dim_bounds.h"
#include "check/wording.h"
#include "driver/explain.h"
#include "graph/text.h"
#include "report/arena_use.h"
#include "report/losses.h"
#include "report/page_template.h"
#include "report/profile_text.h"
#include "runtime/jobs.h"

namespace cinter::report {
namespace {

Json describe(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports)
    list.push_back({{"name", name}, {"type", to_string(type)}});
  return list;
}

std::string ops_of(const GroupInfo& group) {
  if (const auto* fusion = group.node->as<op::Fusion>())
    return to_string(*fusion->body, {.elide_constants = true});
  const auto types = [&](const std::vector<ValueId>& values) {
    std::vector<std::string> texts;
    for (const ValueId value : values) texts.push_back(to_string(group.program->type(value)));
    return fmt::to_string(fmt::join(texts, ", "));
  };
  return fmt::format("{} = {}({})\n", types(group.node->results), group.name,
                     types(group.node->operands));
}

Json describe_groups(const Compilation& compilation) {
  Json list = Json::array();
  for (const GroupInfo& group : map_groups(compilation)) {
    // A map with numbers for keys becomes a list of pairs.
    list.push_back({{"id", list.size()},
                    {"name", group.name},
                    {"kernels", group.kernels},
                    {"nodes", group.sources},
                    {"prepares", group.prepares},
                    {"producers", group.producers},
                    {"siblings", group.siblings},
                    {"inputs", group.inputs},
                    {"outputs", group.outputs},
                    {"ops", ops_of(group)}});
  }
  return list;
}

Json describe_kernels(const Compilation& compilation, std::string_view language) {
  const std::vector<loop::Function> functions = compilation.lowered.functions();
  Json::array_t list(functions.size());
  run_jobs(functions.size(), [&](std::size_t i) {
    const auto at = [&](std::string_view stage) {
      return explain(std::span(functions).subspan(i, 1), compilation.target, stage);
    };
    list[i] = {{"loops", at("loops")}, {"code", at(language)}};
  });
  return list;
}

/// The stage whose text is what runs.
std::string_view language_of(const Target& target, std::string_view name) {
  if (!target.gpu) return name == "c" ? "c" : "asm";
  return target.gpu->device.dialect == DeviceInfo::Dialect::kCuda ? "cuda" : "opencl";
}

/// Those of the inputs' symbols. Without a run, the ones that the compiler expects.
Bindings input_sizes(const plan::Procedure& main, const std::optional<Profile>& profile) {
  Bindings sizes;
  for (const Port& input : main.inputs) {
    for (const Dim& axis : input.type.shape) {
      if (const std::optional<Symbol> symbol = as_symbol(axis))
        sizes[*symbol] = profile ? profile->sizes.at(*symbol) : estimate(axis);
    }
  }
  return sizes;
}

Json describe(const ArenaUse& arena) {
  Json allocations = Json::array();
  for (const auto& [offset, bytes, first, last, type] : arena.allocations) {
    allocations.push_back(
        {{"offset", offset}, {"bytes", bytes}, {"first", first}, {"last", last}, {"type", type}});
  }
  return {{"bytes", arena.bytes}, {"steps", arena.steps}, {"tenants", std::move(allocations)}};
}

Json describe(const CheckReport& report) {
  Json verdicts = Json::array();
  for (const CheckedGroup& group : report.groups) verdicts.push_back(check::name_of(group.verdict));
  Json failures = Json::array();
  for (const CheckFailure& failure : report.failures)
    failures.push_back({{"group", failure.group}, {"message", failure.message}});
  return {{"verdicts", std::move(verdicts)},
          {"failures", std::move(failures)},
          {"layers", to_json(report.layers)},
          {"outputs", to_json(report.outputs)},
          {"firstOverflow", report.first_overflow}};
}

/// JSON that is safe inside a script element, which only a `<` can end or change.
std::string as_script_data(const Json& data) {
  std::string text;
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace))
    text += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return text;
}

}  // namespace

std::string make_page(const Compilation& compilation, const Findings& findings) {
  const plan::Procedure& main = compilation.lowered.plan.main;
  const Target& target = compilation.target;
  const std::string_view language = language_of(target, findings.target);
  const Bindings sizes = input_sizes(main, findings.profile);
  Json data = {{"title", findings.title},
               {"target", findings.target},
               {"precision", findings.precision},
               {"samples", findings.samples},
               {"reference", findings.reference},
               {"machine", target.gpu ? target.gpu->device.name : target.cpu},
               {"language", language},
               {"sizes", Json::array()},
               {"inputs", describe(main.inputs)},
               {"outputs", describe(main.outputs)},
               {"groups", describe_groups(compilation)},
               {"kernels", describe_kernels(compilation, language)},
               {"arena", describe(arena_use(main, sizes))},
               {"whyNoProfile", findings.why_no_profile}};
  for (const auto& [symbol, size] : sizes)
    data["sizes"].push_back(fmt::format("{} = {}", symbol.name(), size));
  if (findings.profile) {
    data["profile"] = to_json(*findings.profile);
    const auto& [flops, integers, cache, memory] = findings.roofs;
    data["roofs"] = {
        {"flops", flops}, {"integers", integers}, {"cache", cache}, {"memory", memory}};
  }
  if (findings.check) data["check"] = describe(*findings.check);

  constexpr std::string_view kPlace = "{{data}}";
  return std::string(kPageTemplate)
      .replace(kPageTemplate.find(kPlace), kPlace.size(), as_script_data(data));
}

}  // namespace cinter::report
