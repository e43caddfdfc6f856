#include "cache/store/blobs.h"

#include <zstd.h>

#include <memory>

#include "support/error.h"
#include "support/files.h"
#include "support/sha256.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSmallestCompressed = 1024;
/// Negative levels leave out Huffman coding, which is most of the time that decoding takes.
constexpr int kLevel = -1;
constexpr const char* kTemporaryFolder = "drafts";

}  // namespace

Blob::Blob(std::string_view original)
    : original_(original), stored_(original), digest_(sha256_hex(original)) {
  if (original.size() < kSmallestCompressed) return;
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  // Saving less than half is not worth decompressing on every hit. The buffer is left
  // uninitialised, so that only the part that zstd fills takes memory.
  const size_t half = original.size() / 2;
  auto buffer = std::make_unique_for_overwrite<char[]>(half);
  const size_t size = ZSTD_compressCCtx(context.get(), buffer.get(), half, original.data(),
                                        original.size(), kLevel);
  if (ZSTD_isError(size)) return;
  compressed_ = std::move(buffer);
  stored_ = {compressed_.get(), size};
}

std::string expand(std::string stored, int64_t size) {
  // The frame and the row must agree on the size before memory is taken for it.
  if (std::ssize(stored) >= size ||
      ZSTD_getFrameContentSize(stored.data(), stored.size()) != static_cast<uint64_t>(size)) {
    return stored;
  }
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  std::string original(size, '\0');
  ZSTD_decompressDCtx(context.get(), original.data(), size, stored.data(), stored.size());
  return original;
}

bool is_digest(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path BlobFiles::path_of(std::string_view digest) const {
  // A damaged digest must not give a path outside the cache.
  return is_digest(digest) ? root_ / digest.substr(0, 2) / digest
                           : root_ / kTemporaryFolder / "none";
}

std::vector<fs::path> BlobFiles::list() const {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& folder : fs::directory_iterator(root_, absent)) {
    if (folder.filename().native().size() != 2) continue;
    for (const auto& file : fs::directory_iterator(folder, absent)) files.push_back(file);
  }
  return files;
}

std::string BlobFiles::read(std::string_view digest) const {
  try {
    return read_file(path_of(digest));
  } catch (const Error& error) {
    if (error.fault() == Fault::refused) return {};
    throw;
  }
}

void BlobFiles::write(const Blob& blob) const {
  const fs::path temporary = root_ / kTemporaryFolder / blob.digest();
  const fs::path file = path_of(blob.digest());
  std::error_code error;
  fs::create_directories(temporary.parent_path(), error);
  write_file_atomically(temporary, blob.stored());
  fs::create_directory(file.parent_path(), error);
  if (!error) fs::rename(temporary, file, error);
  if (error) fail(Fault::environment, "cannot write {}: {}", file.string(), error.message());
}

void BlobFiles::remove(const fs::path& file) {
  std::error_code absent_or_not_empty;
  fs::remove(file, absent_or_not_empty);
  fs::remove(file.parent_path(), absent_or_not_empty);
}

void BlobFiles::remove_temporaries() const {
  std::error_code absent;
  fs::remove_all(root_ / kTemporaryFolder, absent);
}

}  // namespace hlod::cache
