// Tells whether a directory is on a network file system, and how much space is free there.
#pragma once

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>

namespace hlod {

/// The file system on which a directory lies, or would lie if it were made.
struct FileSystem {
  std::filesystem::path nearest;  ///< The directory, or its nearest ancestor that exists.
  bool is_network = false;
  int64_t free_bytes = 0;
};

inline FileSystem file_system_of(std::filesystem::path directory) {
  constexpr std::array<uint32_t, 10> kNetworkTypes = {
      NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC,
      AFS_SUPER_MAGIC, V9FS_MAGIC,       FUSE_SUPER_MAGIC,
      0x0bd00bd0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
  };
  struct statfs facts{};
  while (::statfs(directory.c_str(), &facts) != 0 && directory.has_relative_path()) {
    directory = directory.parent_path();
  }
  return {directory, std::ranges::count(kNetworkTypes, static_cast<uint32_t>(facts.f_type)) > 0,
          static_cast<int64_t>(facts.f_bavail * facts.f_bsize)};
}

}  // namespace hlod
