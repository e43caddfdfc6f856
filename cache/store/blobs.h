// Blobs are the bytes of executables and notes. Each is named by its digest, compressed if that
// pays, and kept in the index if it is small.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hlod::cache {

/// Larger blobs are files, which are read faster than a chain of database pages.
constexpr int64_t kLargestInline = 64 << 10;

/// Bytes that have been hashed and perhaps compressed for storing. The original must outlive this.
class Blob {
 public:
  explicit Blob(std::string_view original);

  const std::string& digest() const { return digest_; }
  int64_t size() const { return std::ssize(original_); }
  std::string_view stored() const { return stored_; }
  bool is_file() const { return size() > kLargestInline; }

 private:
  std::string_view original_;
  std::unique_ptr<char[]> compressed_;
  std::string_view stored_;  // The original, or what `compressed_` holds.
  std::string digest_;
};

/// Restores the original, which had `size` bytes. If `stored` is damaged, the result is wrong,
/// which the caller's checksum detects.
std::string expand(std::string stored, int64_t size);

/// Whether `text` is 64 lowercase hex digits.
bool is_digest(std::string_view text);

/// The files of large blobs. Only the holder of the index's write lock may change them.
class BlobFiles {
 public:
  explicit BlobFiles(const std::filesystem::path& directory) : root_(directory / "blobs") {}

  std::filesystem::path path_of(std::string_view digest) const;

  std::vector<std::filesystem::path> list() const;

  /// Returns "" if there is no such file.
  std::string read(std::string_view digest) const;
  void write(const Blob& blob) const;
  static void remove(const std::filesystem::path& file);
  /// Removes the temporary files that a killed `write` left behind.
  void remove_temporaries() const;

 private:
  std::filesystem::path root_;
};

}  // namespace hlod::cache
