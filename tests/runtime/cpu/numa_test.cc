#include "runtime/cpu/numa.h"

#include <filesystem>
#include <fstream>

#include "tests/catch.h"
#include "tests/scratch.h"

namespace hlod {
namespace {

TEST_CASE("the nodes are those that have an allowed processor") {
  using Nodes = std::vector<std::vector<int>>;
  const testing::Scratch root;
  CHECK(numa_nodes({0, 1}, root.path()).empty());

  const auto write = [&](const std::string& name, const char* list) {
    const std::filesystem::path path = root / ("sys/devices/system/node/" + name);
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << list << '\n';
  };
  write("has_cpu", "0,2-3");
  write("node0/cpulist", "0-1,6-7");
  write("node2/cpulist", "2-3,8");
  write("node3/cpulist", "4");
  CHECK(numa_nodes({0, 1, 2, 3, 4, 6, 7, 8}, root.path()) == Nodes{{0, 1, 6, 7}, {2, 3, 8}, {4}});
  CHECK(numa_nodes({3, 8}, root.path()) == Nodes{{3, 8}});
}

}  // namespace
}  // namespace hlod
