#include "support/cpu_quota.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/catch.h"

namespace hlod {
namespace {

namespace fs = std::filesystem;

class FakeRoot {
 public:
  FakeRoot() { REQUIRE(mkdtemp(path_.data())); }
  ~FakeRoot() { fs::remove_all(path_); }

  void write(const std::string& file, const std::string& text) const {
    fs::create_directories(fs::path(path_ + file).parent_path());
    std::ofstream(path_ + file) << text << '\n';
  }
  int quota() const { return cpu_quota(path_).value_or(0); }

 private:
  std::string path_ = fs::temp_directory_path() / "hlod-cgroup-XXXXXX";
};

TEST_CASE_METHOD(FakeRoot, "the tightest version 2 quota up the tree counts, rounded up") {
  CHECK(quota() == 0);
  write("/proc/self/cgroup", "0::/jobs/mine");
  write("/sys/fs/cgroup/jobs/mine/cpu.max", "max 100000");
  CHECK(quota() == 0);
  write("/sys/fs/cgroup/cpu.max", "800000 100000");
  CHECK(quota() == 8);
  write("/sys/fs/cgroup/jobs/cpu.max", "250000 100000");
  CHECK(quota() == 3);
}

TEST_CASE_METHOD(FakeRoot, "a version 1 quota is found where a container mounts it") {
  write("/proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/1234");
  write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  CHECK(quota() == 0);
  write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  CHECK(quota() == 1);
}

}  // namespace
}  // namespace hlod
