#include "cli/summary.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include <fmt/format.h>

#include "base/dtype.h"
#include "base/tensor.h"
#include "check/wording.h"
#include "report/losses.h"
#include "report/profile_text.h"

namespace cinter::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kShownElements = 8;

}  // namespace

TensorInfo info_of(const std::string& name, const Tensor& tensor) {
  return {name, tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}};
}

void Summary::add_text(const std::string& key, const std::string& text) {
  object_[key] = text;
  add_line(key, text);
}

void Summary::add_count(const std::string& key, int64_t count) {
  object_[key] = count;
  add_line(key, fmt::to_string(count));
}

void Summary::add_names(const std::string& key, const std::vector<std::string>& names) {
  object_[key] = names;
  if (!names.empty()) add_line(key, fmt::format("{}", fmt::join(names, ", ")));
}

void Summary::add_rate(const std::string& key, double rate) {
  object_[key + "_per_second"] = rate;
  add_line("throughput", fmt::format("{:.4g} {}/s", rate, key));
}

void Summary::add_seconds(const std::string& key, double seconds) {
  object_[key + "_seconds"] = seconds;
  add_line(key, report::duration(seconds));
}

void Summary::start_list(const std::string& key) {
  list_ = key;
  object_[key] = Json::array();
}

void Summary::add_tensor(const TensorInfo& tensor, const std::string& file) {
  Json& entry = add_to_list(tensor);
  std::vector<std::string> sizes;
  for (const auto& size : tensor.shape)
    std::visit([&](const auto& value) { sizes.push_back(fmt::to_string(value)); }, size);
  std::string line =
      fmt::format("{}: {}[{}]", tensor.name, name_of(tensor.dtype), fmt::join(sizes, ", "));
  if (!file.empty()) {
    entry["file"] = file;
    line += " -> " + file;
  }
  add_line(list_.substr(0, list_.size() - 1), line);
}

void Summary::add_inputs(const NamedTensors& inputs) {
  start_list("inputs");
  for (const auto& [name, tensor] : inputs) add_tensor(info_of(name, tensor));
}

void Summary::add_values(const std::string& name, const Tensor& tensor, bool full) {
  Json& entry = add_to_list(info_of(name, tensor));
  // As text, since JSON has no number for an infinity or a NaN.
  const auto first = [&](int64_t count) {
    std::vector<std::string> values;
    for (int64_t i = 0; i < count; ++i) values.push_back(to_string(element(tensor, i)));
    return values;
  };
  const std::string summary = summarize(tensor);
  entry["summary"] = summary;
  entry["first_values"] = first(std::min(tensor.size(), kShownElements));
  if (full) entry["values"] = first(tensor.size());
  lines_ += fmt::format("{}: {}\n", name, full ? to_string(tensor) : summary);
}

void Summary::add(const std::string& key, Json value, const std::string& text) {
  object_[key] = std::move(value);
  lines_ += text;
}

void Summary::add_check(const CheckReport& report) {
  lines_ += '\n' + to_string(report);
  object_["target"] = report.target;
  object_["ok"] = report.ok();
  Json& failures = object_["failures"] = Json::array();
  for (const CheckFailure& f : report.failures) {
    Json entry = {{"kind", check::name_of(f.kind)},
                  {"nodes", f.nodes},
                  {"output", f.output},
                  {"compared", f.compared},
                  {"differing", f.differing},
                  {"offset", f.offset},
                  {"index", f.index},
                  {"actual", f.actual},
                  {"expected", f.expected},
                  {"worst_error", f.worst_error},
                  {"message", f.message}};
    if (f.group >= 0) entry.update({{"group", f.group}, {"kernel", report.groups[f.group].kernel}});
    if (!f.pass.empty()) entry["pass"] = f.pass;
    if (!f.reproducer.empty()) entry["reproducer"] = f.reproducer.string();
    failures.push_back(std::move(entry));
  }
  if (!report.layers.empty()) object_["layers"] = report::to_json(report.layers);
  if (!report.outputs.empty()) object_["outputs"] = report::to_json(report.outputs);
  if (!report.first_overflow.empty()) object_["first_overflow"] = report.first_overflow;
  Json& groups = object_["groups"] = Json::array();
  for (const auto& [id, kernel, nodes, verdict] : report.groups) {
    groups.push_back(
        {{"id", id}, {"kernel", kernel}, {"nodes", nodes}, {"verdict", check::name_of(verdict)}});
  }
}

void Summary::add_profile(const report::Profile& profile) {
  lines_ += '\n' + to_string(profile);
  object_["profile"] = report::to_json(profile);
}

std::string Summary::print(bool json) const {
  // A path or a name may hold bytes that are not UTF-8.
  return json ? object_.dump(2, ' ', false, Json::error_handler_t::replace) + '\n' : lines_;
}

Json& Summary::add_to_list(const TensorInfo& tensor) {
  Json shape = Json::array();
  for (const auto& size : tensor.shape)
    std::visit([&](const auto& value) { shape.push_back(value); }, size);
  object_[list_].push_back(
      {{"name", tensor.name}, {"dtype", info(tensor.dtype).numpy_name}, {"shape", shape}});
  return object_[list_].back();
}

void Summary::add_line(std::string label, const std::string& value) {
  std::ranges::replace(label, '_', ' ');
  lines_ += fmt::format("{:<12} {}\n", label, value);
}

}  // namespace cinter::cli
