#include "cli/request.h"

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "cinter/files.h"

namespace cinter::cli {
namespace {

std::optional<std::int64_t> parse_size(std::string_view text) {
  std::int64_t size = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  if (error != std::errc() || end != text.end() || size < 0) return std::nullopt;
  return size;
}

/// No text at all is the shape of a scalar.
std::optional<std::vector<std::int64_t>> parse_shape(std::string_view text) {
  std::vector<std::int64_t> shape;
  for (bool more = !text.empty(); more;) {
    const std::size_t cross = text.find('x');
    const std::optional<std::int64_t> size = parse_size(text.substr(0, cross));
    if (!size) return std::nullopt;
    shape.push_back(*size);
    more = cross != std::string_view::npos;
    if (more) text.remove_prefix(cross + 1);
  }
  return shape;
}

/// Reads each NAME=VALUE. No value holds a `=`, so a name may.
template <class Value>
std::map<std::string, Value> parse_settings(std::string_view flag, std::string_view form,
                                            const std::vector<std::string>& settings,
                                            std::optional<Value> (*parse)(std::string_view)) {
  std::map<std::string, Value> values;
  for (const std::string_view setting : settings) {
    const std::size_t equals = setting.rfind('=');
    std::optional<Value> value = parse(setting.substr(equals + 1));
    if (equals == std::string_view::npos || !value) {
      fail("{} {}: expected {}", flag, setting, form);
    }
    const std::string_view name = setting.substr(0, equals);
    if (!values.emplace(name, *std::move(value)).second) fail("{} gives '{}' twice", flag, name);
  }
  return values;
}

/// The longest of `names` that `setting` gives a value to.
std::string name_in(const std::string& setting, const std::vector<std::string>& names) {
  const std::string* longest = nullptr;
  for (const std::string& name : names) {
    if (setting.starts_with(name + '=') && (!longest || name.size() > longest->size())) {
      longest = &name;
    }
  }
  if (longest) return *longest;
  if (names.empty()) fail("--input {}: the model has no inputs", setting);
  fail("--input {}: expected NAME=FILE.npy, where NAME is one of '{}'", setting,
       fmt::join(names, "', '"));
}

}  // namespace

Options options_of(const Request& request) {
  Options options;
  options.target = request.target;
  options.threads = request.threads;
  options.precision = request.precision;
  options.keep_f32 = request.keep_f32;
  options.verbose = request.verbose;
  options.fuse = !request.no_fusion;
  options.tuning = !request.no_tuning;
  // A profile or a page reads the stages of compiling, which the cache does not keep.
  options.cache =
      !request.no_cache && !request.profile && request.trace.empty() && request.html.empty();
  options.memory_limit = request.memory_limit;
  options.tf32 = request.tf32;
  options.check = request.check;
  options.skip = {request.skip.begin(), request.skip.end()};
  options.dims =
      parse_settings("--dim", "a name and a size, as in batch=8", request.dims, parse_size);
  options.shapes = parse_settings("--shape", "an input and its sizes, as in ids=1x8",
                                  request.shapes, parse_shape);
  options.likely_shapes = parse_settings("--likely-shape", "an input and its sizes, as in ids=1x8",
                                         request.likely_shapes, parse_shape);
  options.outputs = request.outputs;
  return options;
}

NamedTensors read_inputs(const Request& request, const std::vector<std::string>& names) {
  NamedTensors tensors;
  for (const std::string& setting : request.inputs) {
    const std::string name = name_in(setting, names);
    if (tensors.contains(name)) fail("--input gives '{}' twice", name);
    const std::string file = setting.substr(name.size() + 1);
    if (file.empty()) fail("--input {}: expected a .npy file after the '='", setting);
    tensors[name] = with_context(fmt::format("input '{}'", name), [&] { return read_npy(file); });
  }
  return tensors;
}

}  // namespace cinter::cli
