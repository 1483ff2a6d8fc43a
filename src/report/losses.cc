#include "report/losses.h"

namespace cinter::report {

Json to_json(std::span<const PrecisionLoss> losses) {
  const auto describe = [](const Distribution& x) -> Json {
    return {{"least", x.least}, {"p1", x.p1},   {"p10", x.p10},           {"median", x.median},
            {"p90", x.p90},     {"p99", x.p99}, {"greatest", x.greatest}, {"mean", x.mean}};
  };
  Json list = Json::array();
  for (const auto& [name, rms, worst, rows, error, cosine] : losses) {
    list.push_back({{"name", name}, {"rms", rms}, {"worst", worst}});
    if (rows > 0) {
      list.back().update(
          {{"rows", rows}, {"row_error", describe(error)}, {"row_cosine", describe(cosine)}});
    }
  }
  return list;
}

}  // namespace cinter::report
