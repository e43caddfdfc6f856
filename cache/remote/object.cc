#include "cache/remote/object.h"

#include <zstd.h>

#include "cache/remote/text.h"
#include "support/numbers.h"
#include "support/sha256.h"

namespace hlod::cache::remote {
namespace {

constexpr std::string_view kFirstLine = "hlod-remote 1\n";
constexpr size_t kMostHeaderBytes = 64 << 10;

struct Header {
  Summary summary;
  int64_t size = 0;
  std::string encoding;
  std::string digest;

  void for_each_line(const auto& visit) {
    visit("key", summary.key);
    visit("level", summary.level);
    visit("target", summary.target);
    visit("replicas", summary.replicas);
    visit("compile-microseconds", summary.compile_microseconds);
    visit("argument-bytes", summary.argument_bytes);
    visit("result-bytes", summary.result_bytes);
    visit("scratch-bytes", summary.scratch_bytes);
    visit("size", size);
    visit("encoding", encoding);
    visit("digest", digest);
  }
};

void require(bool sound, std::string_view otherwise) {
  if (!sound) throw RemoteError(RemoteError::bad_entry, "{}", otherwise);
}

constexpr std::string_view kDamagedHeader = "its header is damaged";

std::string_view take_line(std::string_view& lines, std::string_view name) {
  std::string_view line = take_until(lines, '\n');
  require(take_until(line, ' ') == name, kDamagedHeader);
  return line;
}

void assign(std::string& field, std::string_view text) { field = text; }

void assign(int64_t& field, std::string_view text) {
  field = parse_number<int64_t>(text).value_or(-1);
  require(field >= 0, kDamagedHeader);
}

/// Returns "" unless compression saves at least an eighth.
std::string compressed(std::string_view bytes) {
  std::string smaller(bytes.size() - bytes.size() / 8, '\0');
  const size_t size = ZSTD_compress(smaller.data(), smaller.size(), bytes.data(), bytes.size(),
                                    ZSTD_CLEVEL_DEFAULT);
  smaller.resize(ZSTD_isError(size) ? 0 : size);
  return smaller;
}

std::string decoded(const Header& header, std::string_view payload) {
  constexpr std::string_view mismatch = "its contents are not as its header describes them";
  if (header.encoding == "none") {
    require(payload.size() == header.size, mismatch);
    return std::string(payload);
  }
  require(header.encoding == "zstd" &&
              ZSTD_getFrameContentSize(payload.data(), payload.size()) == header.size,
          mismatch);
  std::string bytes(header.size, '\0');
  require(
      ZSTD_decompress(bytes.data(), bytes.size(), payload.data(), payload.size()) == bytes.size(),
      mismatch);
  return bytes;
}

}  // namespace

std::string object_name(const std::string& key) {
  if (key.size() < 2 || !is_made_of(key, ""))
    throw RemoteError(RemoteError::permanent, "a key is malformed");
  return key + ".v1";
}

void check_object_size(uint64_t bytes) {
  require(bytes <= kMostArtifactBytes + kMostHeaderBytes, "it is over 2 GiB");
}

std::string pack(const Artifact& artifact, const Keys& keys) {
  if (artifact.hlox.size() > kMostArtifactBytes) {
    throw RemoteError(RemoteError::permanent, "an executable is over 2 GiB");
  }
  const std::string smaller = compressed(artifact.hlox);
  const std::string_view payload = smaller.empty() ? artifact.hlox.view() : smaller;
  Header header{artifact.summary, std::ssize(artifact.hlox), smaller.empty() ? "none" : "zstd",
                sha256_hex(payload)};

  std::string object(kFirstLine);
  header.for_each_line([&](std::string_view name, const auto& value) {
    object += fmt::format("{} {}\n", name, value);
  });
  object += fmt::format("checksum {}\nsignature {}\n\n", sha256_hex(object), keys.sign(object));
  object += payload;
  return object;
}

Artifact unpack(std::string_view object, const std::string& key, const Keys& keys) {
  require(object.starts_with(kFirstLine), "it is not an hlod object of version 1");
  const size_t blank = object.substr(0, kMostHeaderBytes).find("\n\n");
  require(blank != std::string_view::npos, kDamagedHeader);
  std::string_view lines = object.substr(0, blank + 1).substr(kFirstLine.size());
  const std::string_view payload = object.substr(blank + 2);

  Header header;
  header.for_each_line(
      [&](std::string_view name, auto& field) { assign(field, take_line(lines, name)); });
  const std::string_view described(object.begin(), lines.begin());
  require(take_line(lines, "checksum") == sha256_hex(described), kDamagedHeader);
  const std::string_view signature = take_line(lines, "signature");
  require(lines.empty(), kDamagedHeader);

  require(header.summary.key == key, "it belongs to another key");
  std::string signer = keys.verify(described, signature);
  require(header.digest == sha256_hex(payload), "its contents do not match their digest");
  check_object_size(header.size);
  return {header.summary, share(decoded(header, payload)), std::move(signer)};
}

}  // namespace hlod::cache::remote
