// Finds the control groups whose limits apply to this process.
#pragma once

#include <fstream>
#include <string>
#include <vector>

namespace hlod {

/// Returns the folders whose limits on `controller` apply to this process: that of its cgroup
/// (version 1 or 2), and those of the ancestors. Tests set `root`, which is put in front of the
/// paths under /proc and /sys.
inline std::vector<std::string> cgroup_folders(const std::string& controller,
                                               const std::string& root = "") {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    const std::string mount = root + "/sys/fs/cgroup" + (unified ? "" : "/" + controller);
    // The walk ends at the mount itself, which is where a container sees its own group.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      folders.push_back(mount + path);
    }
  }
  return folders;
}

}  // namespace hlod
