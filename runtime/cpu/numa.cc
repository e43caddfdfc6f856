#include "runtime/cpu/numa.h"

#include <sched.h>

#include <algorithm>
#include <fstream>

namespace hlod {
namespace {

/// Reads a list such as "0-7,16-23". It is empty if there is no such file.
std::vector<int> read_list(const std::string& path) {
  std::vector<int> all;
  std::ifstream file(path);
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    while (first <= last) all.push_back(first++);
  }
  return all;
}

std::vector<std::vector<int>> own_nodes() {
  cpu_set_t mask;
  std::vector<int> allowed;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {};
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &mask)) allowed.push_back(processor);
  }
  return numa_nodes(allowed);
}

}  // namespace

std::vector<std::vector<int>> numa_nodes(const std::vector<int>& allowed, const std::string& root) {
  const std::string folder = root + "/sys/devices/system/node/";
  std::vector<std::vector<int>> nodes;
  for (const int node : read_list(folder + "has_cpu")) {
    std::vector<int> own = read_list(folder + "node" + std::to_string(node) + "/cpulist");
    std::erase_if(own, [&](int processor) { return std::ranges::count(allowed, processor) == 0; });
    if (!own.empty()) nodes.push_back(std::move(own));
  }
  return nodes;
}

int count_numa_nodes() { return static_cast<int>(own_nodes().size()); }

void stay_on_node_of(int thread) {
  const std::vector<std::vector<int>> nodes = own_nodes();
  if (nodes.size() < 2) return;
  for (const std::vector<int>& processors : nodes) {
    if ((thread -= static_cast<int>(processors.size())) >= 0) continue;
    cpu_set_t mask;
    CPU_ZERO(&mask);
    for (const int processor : processors) CPU_SET(processor, &mask);
    sched_setaffinity(0, sizeof mask, &mask);
    return;
  }
}

}  // namespace hlod
