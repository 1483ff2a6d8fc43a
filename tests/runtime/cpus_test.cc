#include "runtime/cpus.h"

#include <filesystem>
#include <fstream>
#include <map>

#include <gmock/gmock.h>
#include <unistd.h>

namespace cinter {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_of(const std::string& groups,
                            const std::map<std::string, std::string>& files) {
  const fs::path root = testing::TempDir() + "cgroups-" + std::to_string(getpid());
  const auto write = [](const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write(root / "sys/fs/cgroup" / name, text);
  const std::optional<int> quota = cpu_quota(root);
  fs::remove_all(root);
  return quota;
}

TEST(CpuQuota, IsTheLeastOfNestedGroups) {
  EXPECT_EQ(quota_of("0::/", {{"cpu.max", "150000 100000"}}), 2);
  EXPECT_EQ(quota_of("0::/a/b", {{"a/b/cpu.max", "max 100000"}}), std::nullopt);
  EXPECT_EQ(quota_of("0::/a/b/c", {{"a/cpu.max", "800000 100000"},
                                   {"a/b/cpu.max", "300000 100000"},
                                   {"a/b/c/cpu.max", "max 100000"},
                                   {"other/cpu.max", "100000 100000"}}),
            3);
}

TEST(CpuQuota, IsReadInVersion1) {
  const std::string groups = "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/";
  const auto with = [&](const std::string& folder, const std::string& quota) {
    return quota_of(
        groups, {{folder + "/cpu.cfs_quota_us", quota}, {folder + "/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(with("cpu/docker/abc", "400000"), 4);
  EXPECT_EQ(with("cpu", "50000"), 1);
  EXPECT_EQ(with("cpu", "-1"), std::nullopt);
  EXPECT_EQ(with("cpu/other", "100000"), std::nullopt);
}

}  // namespace
}  // namespace cinter
