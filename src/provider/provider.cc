// The tables of functions that ONNX Runtime calls. It asks the library for a factory, and the
// factory for one provider in each session. It offers that each graph, fuses the nodes that it
// claims, and has it make a kernel of those. No exception crosses back: each becomes a status.

#include "provider/provider.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <memory>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/large_stack.h"
#include "check/settings.h"
#include "driver/options.h"
#include "provider/partition.h"
#include "provider/subgraph.h"
#include "runtime/thread_pool.h"

namespace cinter::provider {
namespace {

thread_local std::string latest_report;

OrtStatus* guarded(const auto& body) noexcept try {
  body();
  return nullptr;
} catch (const Error& error) {
  const bool is_callers = error.kind() == Error::Kind::kBadInput;
  return Ort::GetApi().CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_FAIL, error.what());
} catch (const std::exception& error) {
  return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
}

/// ONNX Runtime keeps a provider's options among the session's entries, behind this prefix.
Options options_of(Ort::ConstSessionOptions session) {
  constexpr std::string_view kPrefix = "ep.cinterexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  Options options;
  for (const auto& [entry, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!entry.starts_with(kPrefix)) continue;
    const std::string key = entry.substr(kPrefix.size());
    if (key == "threads") {
      const char* end = value.data() + value.size();
      const auto [stop, error] = std::from_chars(value.data(), end, options.threads);
      if (error != std::errc() || stop != end) fail("the threads, '{}', are not a number", value);
    } else if (key == "precision") {
      options.precision = value;
    } else if (key == "check") {
      options.check = value == "True" ? "true" : value == "False" ? "false" : value;
    } else {
      fail("{} has no option '{}': it has 'threads', 'precision' and 'check'", kName, key);
    }
  }
  std::ignore = thread_count(options.threads);
  std::ignore = check::choose_settings(options.check);
  expect_consistent(options);
  return options;
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// As in "Scaler, 2 ZipMap (not supported); Cast (too small to pay)".
std::string listed(const std::vector<Partition::Left>& left) {
  std::map<std::string, std::map<std::string, int>> by_reason;
  for (const auto& [op, reason] : left) ++by_reason[reason][op];
  std::vector<std::string> parts;
  for (const auto& [reason, counts] : by_reason) {
    std::vector<std::string> ops;
    for (const auto& [op, n] : counts) ops.push_back(n == 1 ? op : fmt::format("{} {}", n, op));
    parts.push_back(fmt::format("{} ({})", fmt::join(ops, ", "), reason));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

class Provider : public OrtEp {
 public:
  Provider(Ort::ConstSessionOptions session, const OrtLogger* logger)
      : OrtEp{.ort_version_supported = ORT_API_VERSION},
        options_(options_of(session)),
        takes_all_(session.GetConfigEntryOrDefault("session.disable_cpu_ep_fallback", "0") == "1"),
        logger_(logger) {
    GetName = [](const OrtEp*) noexcept { return kName.data(); };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, std::size_t count,
                 OrtNodeComputeInfo** results, OrtNode**) noexcept {
      return guarded([&] {
        for (std::size_t i = 0; i < count; ++i) {
          results[i] = on_large_stack([&] {
            return std::make_unique<Kernel>(*static_cast<Provider*>(self),
                                            Ort::ConstGraph(graphs[i]), Ort::ConstNode(nodes[i]))
                .release();
          });
        }
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** all, std::size_t count) noexcept {
      for (OrtNodeComputeInfo* kernel : std::span(all, count)) delete static_cast<Kernel*>(kernel);
    };
  }

 private:
  struct Kernel : OrtNodeComputeInfo {
    Kernel(const Provider& provider, Ort::ConstGraph graph, Ort::ConstNode fused)
        : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
          provider(provider),
          subgraph(graph, fused, provider.options_) {
      CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
        *state = nullptr;
        return nullptr;
      };
      Compute = [](OrtNodeComputeInfo* info, void*, OrtKernelContext* context) {
        auto& self = *static_cast<Kernel*>(info);
        return guarded([&] {
          self.subgraph.run(Ort::KernelContext(context), self.provider.shares_threads());
        });
      };
      ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    }

    const Provider& provider;
    Subgraph subgraph;
  };

  /// Our own pool starts a kernel sooner. But it would spin while ONNX Runtime's works, and without
  /// the option it could not know how many threads the session was given.
  [[nodiscard]] bool shares_threads() const { return options_.threads == 0 || !left_.empty(); }

  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
    Partition shares = on_large_stack([&] { return partition(graph, takes_all_); });
    const OrtNodeFusionOptions how{ORT_API_VERSION, /*drop_constant_initializers=*/false};
    for (const std::vector<Ort::ConstNode>& subgraph : shares.subgraphs) {
      const std::vector<const OrtNode*> nodes(subgraph.begin(), subgraph.end());
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                          nodes.size(), &how));
    }
    // A graph is offered again after its functions are inlined, with what was claimed fused or not.
    Taken& taken = taken_[graph.GetName()];
    const auto is_ours = [](Ort::ConstNode node) { return node.GetEpName() == kName; };
    if (std::ranges::none_of(graph.GetNodes(), is_ours)) taken = {};
    for (const auto& subgraph : shares.subgraphs)
      taken = {taken.nodes + subgraph.size(), taken.subgraphs + 1};
    if (graph.GetParentNode()) return;
    left_ = std::move(shares.left);
    report();
  }

  void report() const {
    Taken all;
    for (const auto& [graph, taken] : taken_)
      all = {all.nodes + taken.nodes, all.subgraphs + taken.subgraphs};
    latest_report = all.nodes == 0 ? "took nothing"
                                   : fmt::format("took {} in {}", counted(all.nodes, "node"),
                                                 counted(all.subgraphs, "subgraph"));
    latest_report += left_.empty() ? ", and left none"
                                   : fmt::format(", and left {} to ONNX Runtime: {}", left_.size(),
                                                 listed(left_));
    std::ignore = logger_.LogMessage(ORT_LOGGING_LEVEL_INFO, "provider.cc", __LINE__, "report",
                                     ("Cinter " + latest_report).c_str());
  }

  struct Taken {
    std::size_t nodes = 0;
    std::size_t subgraphs = 0;
  };

  Options options_;
  bool takes_all_;  ///< The session may run nothing on ONNX Runtime's own provider.
  Ort::Logger logger_;
  std::map<std::string, Taken> taken_;  ///< By the name of the graph.
  std::vector<Partition::Left> left_;   ///< Of the main graph.
};

OrtStatus* offer_the_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                         std::size_t count, OrtEpDevice** offers, std::size_t room,
                         std::size_t* offered) noexcept {
  *offered = 0;
  return guarded([&] {
    const std::span all(devices, count);
    const auto cpu =
        std::ranges::find(all, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
    if (cpu == all.end() || room == 0) return;
    Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(self, *cpu, nullptr, nullptr, offers));
    *offered = 1;
  });
}

OrtEpFactory* new_factory() {
  return new OrtEpFactory{
      .ort_version_supported = ORT_API_VERSION,
      .GetName = [](const OrtEpFactory*) noexcept { return kName.data(); },
      .GetVendor = [](const OrtEpFactory*) noexcept { return "Cinter"; },
      .GetSupportedDevices = offer_the_cpu,
      .CreateEp =
          [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
             std::size_t, const OrtSessionOptions* session, const OrtLogger* logger,
             OrtEp** provider) noexcept {
            return guarded([&] {
              *provider =
                  std::make_unique<Provider>(Ort::ConstSessionOptions(session), logger).release();
            });
          },
      .ReleaseEp = [](OrtEpFactory*, OrtEp* x) noexcept { delete static_cast<Provider*>(x); },
      .GetVendorId = [](const OrtEpFactory*) noexcept { return 0U; },
      .GetVersion = [](const OrtEpFactory*) noexcept { return CINTER_VERSION; },
      // Tensors lie in ordinary host memory.
      .CreateDataTransfer = [](OrtEpFactory*,
                               OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
        *transfer = nullptr;
        return nullptr;
      },
      .IsStreamAware = [](const OrtEpFactory*) noexcept { return false; }};
}

}  // namespace

std::string take_report() { return std::exchange(latest_report, {}); }

}  // namespace cinter::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.

extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories,
                                        std::size_t room, std::size_t* count) {
  using namespace cinter::provider;
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message = fmt::format("{} needs ONNX Runtime 1.{} or later, and this is {}",
                                            kName, ORT_API_VERSION, base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  return guarded([&] {
    host_version() = base->GetVersionString();
    *count = std::min<std::size_t>(room, 1);
    if (room > 0) factories[0] = new_factory();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete factory;
  return nullptr;
}

// NOLINTEND(readability-identifier-naming)
