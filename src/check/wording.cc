#include "check/wording.h"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>

#include "base/error.h"
#include "base/tensor.h"
#include "graph/text.h"

namespace cinter {
namespace check {
namespace {

using Kind = CheckFailure::Kind;
using Verdict = CheckedGroup::Verdict;

std::string indented(const std::string& text) {
  std::string result;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) result += fmt::format("    {}\n", line);
  return result;
}

struct Phrases {
  std::string headline;
  std::string_view actual;
  std::string_view expected;
  std::string advice;
};

Phrases phrases_for(const Finding& finding, const Settings& settings) {
  constexpr std::string_view kLookCloser =
      "dump=true prints what each kernel reads and writes, and 'cinter check --repro-dir DIR' "
      "shrinks this to a small program";
  switch (finding.kind) {
    case Kind::kFusion:
      return {"differs from its own ops, run one by one", "fused", "unfused",
              fmt::format("{}{}; --no-fusion avoids the kernel",
                          settings.is_strict() ? "without rtol and atol, float64 decides whether "
                                                 "this is only rounding; "
                                               : "",
                          kLookCloser)};
    case Kind::kOp:
      return {fmt::format("has a {} that is further from float64 than rounding allows", finding.op),
              "kernel", "float64", fmt::format("{}; another --target may avoid it", kLookCloser)};
    case Kind::kNotFinite:
      return {fmt::format("makes the first NaN or infinity, in the {} of node '{}'", finding.op,
                          finding.output),
              "value", "", std::string(kLookCloser)};
    case Kind::kPass:
      return {finding.op.empty() ? "the passes together change the results"
                                 : fmt::format("the pass '{}' changes the results", finding.op),
              "after", "before",
              "leave the pass out with --skip; dump=true prints what each kernel reads and writes"};
  }
  internal_error("unknown kind of failure");
}

}  // namespace

CheckFailure failure_of(const Finding& finding, const passes::Subject* subject,
                        const std::string& target, const Settings& settings) {
  const Difference& d = finding.difference;
  const bool is_pass = finding.kind == Kind::kPass;
  CheckFailure failure{finding.kind,
                       is_pass ? -1 : subject->id,
                       is_pass ? finding.op : "",
                       finding.nodes,
                       finding.output,
                       d.compared,
                       d.count,
                       d.first,
                       index_at(d.first, d.shape),
                       d.actual.value().to_double(),
                       d.expected.value().to_double(),
                       d.worst,
                       {},
                       {}};
  const auto [headline, actual, expected, advice] = phrases_for(finding, settings);
  std::string& text = failure.message;
  text = fmt::format("check failed on {}: ", target);
  if (!is_pass) text += fmt::format("kernel {} (group {}) ", subject->kernel, subject->id);
  text += fmt::format("{}\n  output '{}' [{}]: {} of {}{} elements {}\n", headline, finding.output,
                      fmt::join(d.shape, ", "), d.count, d.compared,
                      d.compared < checked_size(DType::kBool, d.shape) ? " sampled" : "",
                      expected.empty() ? "are not finite" : "differ");
  text += fmt::format("  first at offset {}, index [{}]: {} {}", d.first,
                      fmt::join(failure.index, ", "), actual, to_string(*d.actual));
  if (!expected.empty())
    text +=
        fmt::format(", {} {}\n  worst error: {:.3g}", expected, to_string(*d.expected), d.worst);
  if (subject && subject->body) {
    text += (is_pass ? "\n  the ops:\n" : "\n  the group:\n") +
            indented(to_string(*subject->body, {.elide_constants = true}));
    text.pop_back();
  }
  text += "\n  what to try: " + advice;
  return failure;
}

std::string dump_of(const passes::Subject& subject, const Evidence& evidence, Verdict verdict) {
  std::string text = fmt::format("group {}, {}: {}, from '{}'\n", subject.id, subject.kernel,
                                 name_of(verdict), fmt::join(subject.nodes, "', '"));
  for (const Tensor& operand : evidence.operands)
    text += fmt::format("  in   {}\n", summarize(operand));
  for (const Tensor& result : evidence.results)
    text += fmt::format("  out  {}\n", summarize(result));
  return text;
}

std::string_view name_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::kClose: return "close";
    case Verdict::kRounding: return "rounding";
    case Verdict::kFailed: return "failed";
    case Verdict::kUnchecked: return "unchecked";
  }
  internal_error("unknown verdict");
}

std::string_view name_of(Kind kind) {
  switch (kind) {
    case Kind::kFusion: return "fusion";
    case Kind::kOp: return "op";
    case Kind::kNotFinite: return "not_finite";
    case Kind::kPass: return "pass";
  }
  internal_error("unknown kind of failure");
}

std::string table_of(std::string_view title, std::span<const PrecisionLoss> losses) {
  if (losses.empty()) return "";
  std::string text = fmt::format("{:>9} {:>9}  {}\n", "rms", "worst", title);
  for (const auto& [name, rms, worst, rows, error, cosine] : losses) {
    text += fmt::format("{:9.2e} {:9.2e}  {}\n", rms, worst, name);
    if (rows == 0) continue;
    text +=
        fmt::format("{:23}error of {} rows: median {:.2e}, p90 {:.2e}, p99 {:.2e}, most {:.2e}\n",
                    "", rows, error.median, error.p90, error.p99, error.greatest);
    text += fmt::format("{:23}their cosine: mean {:.6f}, median {:.6f}, p1 {:.6f}, least {:.6f}\n",
                        "", cosine.mean, cosine.median, cosine.p1, cosine.least);
  }
  return text + "\n";
}

}  // namespace check

std::string to_string(const CheckReport& report) {
  using enum CheckedGroup::Verdict;
  std::string text;
  for (const CheckFailure& failure : report.failures) {
    text += failure.message + "\n";
    if (!failure.reproducer.empty())
      text += fmt::format("  reproducer: {}\n", failure.reproducer.string());
    text += "\n";
  }
  text += check::table_of("error that each layer adds", report.layers);
  text += check::table_of("error of each output", report.outputs);
  if (!report.first_overflow.empty())
    text += fmt::format("note: the first overflow: {}\n", report.first_overflow);
  const auto count = [&](CheckedGroup::Verdict verdict) {
    return std::ranges::count(report.groups, verdict, &CheckedGroup::verdict);
  };
  text += fmt::format("{} on {}: of {} groups, {} match", report.ok() ? "ok" : "FAILED",
                      report.target, report.groups.size(), count(kClose));
  if (count(kRounding) > 0) text += fmt::format(", {} differ only by rounding", count(kRounding));
  if (count(kFailed) > 0) text += fmt::format(", {} failed", count(kFailed));
  if (count(kUnchecked) > 0)
    text += fmt::format(", {} are custom calls or did not run", count(kUnchecked));
  return text + "\n";
}

}  // namespace cinter
