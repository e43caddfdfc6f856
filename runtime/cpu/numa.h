// The NUMA nodes that this process may run on.
#pragma once

#include <string>
#include <vector>

namespace hlod {

/// Returns the processors of each node that has any of those `allowed`. `root` is prefixed to the
/// paths under /sys.
std::vector<std::vector<int>> numa_nodes(const std::vector<int>& allowed,
                                         const std::string& root = "");

int count_numa_nodes();

/// Ties this thread to a node, as number `thread` of a pool that has one for each processor.
/// Neighbouring threads take neighbouring shares of an array, so its pages stay near their users.
void stay_on_node_of(int thread);

}  // namespace hlod
