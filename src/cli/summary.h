#pragma once

#include <cstdint>
#include <string>

#include <nlohmann/json.hpp>

#include "cinter/model.h"
#include "report/profile.h"

namespace cinter::cli {

[[nodiscard]] TensorInfo info_of(const std::string& name, const Tensor& tensor);

/// A command's result. It is said once, and prints as lines for people or as one JSON object.
class Summary {
 public:
  void add_text(const std::string& key, const std::string& text);
  void add_names(const std::string& key, const std::vector<std::string>& names);
  void add_count(const std::string& key, std::int64_t count);
  void add_rate(const std::string& key, double rate);
  /// The JSON key is `key` followed by "_seconds".
  void add_seconds(const std::string& key, double seconds);

  /// Tensors go to the list that was started last. `key` is a plural, such as "inputs".
  void start_list(const std::string& key);
  void add_tensor(const TensorInfo& tensor, const std::string& file = "");
  void add_inputs(const NamedTensors& inputs);
  /// A tensor with a summary of its elements, or with all of them.
  void add_values(const std::string& name, const Tensor& tensor, bool full);

  /// With `text` for people, which has its own line ends.
  void add(const std::string& key, nlohmann::ordered_json value, const std::string& text = "");
  void add_check(const CheckReport& report);
  void add_profile(const report::Profile& profile);

  [[nodiscard]] std::string print(bool json) const;

 private:
  /// Gives the tensor's object, which is now last in the list.
  nlohmann::ordered_json& add_to_list(const TensorInfo& tensor);
  void add_line(std::string label, const std::string& value);

  nlohmann::ordered_json object_;
  std::string lines_;
  std::string list_;
};

}  // namespace cinter::cli
