#include "report/profile_text.h"

#include <algorithm>
#include <functional>

#include <fmt/format.h>

namespace cinter::report {
namespace {

constexpr double kGiga = 1e9;

std::vector<Profile::Row> slowest_first(std::vector<Profile::Row> rows) {
  std::ranges::sort(rows, std::greater(), &Profile::Row::seconds);
  return rows;
}

/// Names are quoted, so that none can break a line or steer a terminal.
std::string first_and_last(const std::vector<std::string>& sources) {
  if (sources.size() <= 2) return fmt::format("{:?}", fmt::join(sources, ", "));
  return fmt::format("{:?}, {} more, {:?}", sources.front(), sources.size() - 2, sources.back());
}

std::string rate(double per_second) {
  const double giga = per_second / kGiga;
  return giga > 0 ? fmt::format("{:.{}f}", giga, giga < 1 ? 3 : 1) : "-";
}

Json to_json(const Profile::Row& row) {
  return {{"group", row.group < 0 ? Json() : Json(row.group)},
          {"kernel", row.name},
          {"nodes", row.sources},
          {"calls", row.calls},
          {"seconds", row.seconds},
          {"estimated_seconds", row.estimated_seconds > 0 ? Json(row.estimated_seconds) : Json()},
          {"share", row.share},
          {"flops", row.cost.flops},
          {"bytes", row.cost.bytes},
          {"gflops_per_second", row.flops_per_second() / kGiga},
          {"gbytes_per_second", row.bytes_per_second() / kGiga}};
}

}  // namespace

std::string duration(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  if (seconds >= 1e-3) return fmt::format("{:.2f} ms", seconds * 1e3);
  return fmt::format("{:.2f} us", seconds * 1e6);
}

std::string to_string(const Profile& profile) {
  std::size_t width = std::string_view("kernel").size();
  double total = 0;
  for (const Profile::Row& row : profile.rows) {
    width = std::max(width, row.name.size());
    total += row.seconds;
  }
  std::string text;
  const auto line = [&](const auto&... cells) {
    text += fmt::format("{1:>5}  {2:<{0}}  {3:>5}  {4:>9}  {5:>6}  {6:>7}  {7:>6}  {8}", width,
                        cells...);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  };
  line("group", "kernel", "calls", "time", "share", "GFLOP/s", "GB/s", "nodes");
  for (const Profile::Row& row : slowest_first(profile.rows)) {
    line(row.group < 0 ? "-" : std::to_string(row.group), row.name, row.calls,
         duration(row.seconds), fmt::format("{:.1f}%", 100 * row.share),
         rate(row.flops_per_second()), rate(row.bytes_per_second()), first_and_last(row.sources));
  }
  return text + fmt::format("{} in all: medians of {} runs, by {}\n", duration(total), profile.runs,
                            profile.by_events ? "the device's events" : "the host's clock");
}

Json to_json(const Profile& profile) {
  Json kernels = Json::array();
  for (const Profile::Row& row : slowest_first(profile.rows)) kernels.push_back(to_json(row));
  return {{"clock", profile.by_events ? "device_events" : "host"},
          {"runs", profile.runs},
          {"kernels", std::move(kernels)}};
}

std::string to_chrome_trace(const Profile& profile) {
  constexpr double kMicro = 1e6;
  Json events = Json::array();
  events.push_back({{"name", "thread_name"},
                    {"ph", "M"},
                    {"pid", 1},
                    {"tid", 1},
                    {"args", {{"name", profile.by_events ? "device" : "host"}}}});
  for (const auto& [position, start, seconds] : profile.timeline) {
    const Profile::Row& row = profile.rows[position];
    const bool is_group = row.group >= 0;
    events.push_back(
        {{"name", row.name},
         {"cat", is_group ? "kernel" : "runtime"},
         {"ph", "X"},
         {"ts", start * kMicro},
         {"dur", seconds * kMicro},
         {"pid", 1},
         {"tid", 1},
         {"args", is_group ? Json{{"group", row.group}, {"nodes", row.sources}} : Json::object()}});
  }
  const Json trace = {{"traceEvents", std::move(events)}, {"displayTimeUnit", "ns"}};
  return trace.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace cinter::report
