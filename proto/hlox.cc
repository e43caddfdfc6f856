#include "proto/hlox.h"

#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "support/error.h"

namespace hlod {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x89HLOX\r\n\x1a";
constexpr uint32_t kFirstVersion = 1, kVersionWithPreparation = 2;
constexpr size_t kAlignment = 64;
constexpr uint64_t kLargestModule = INT32_MAX;  // No protobuf message is larger.
constexpr int kLargestWindowLog = 24;           // compress_module uses at most 19.

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t sections;
  uint64_t file_size;
  uint64_t checksum;
};

struct TableRow {
  uint64_t kind;
  uint64_t offset;
  uint64_t size;
};

/// A section's kind is its position here, counted from 1.
constexpr std::array kSections = {
    &HloxSections::program,     &HloxSections::code,          &HloxSections::constants,
    &HloxSections::module,      &HloxSections::gapped_module, &HloxSections::fixed,
    &HloxSections::preparation, &HloxSections::manifest,      &HloxSections::tensors};
/// The sections after this many are left out of a file if they are empty.
constexpr size_t kUsualSections = 4;

template <class T>
T load(std::string_view file, size_t offset) {
  T value;
  std::memcpy(&value, file.data() + offset, sizeof value);
  return value;
}

template <class T>
void store(std::string& file, size_t offset, const T& value) {
  std::memcpy(file.data() + offset, &value, sizeof value);
}

size_t row_offset(size_t row) { return sizeof(Header) + row * sizeof(TableRow); }

uint64_t checksum_of(std::string_view file) {
  const uint64_t seed = XXH3_64bits(file.data(), offsetof(Header, checksum));
  file.remove_prefix(sizeof(Header));
  return XXH3_64bits_withSeed(file.data(), file.size(), seed);
}

Header read_header(std::string_view file) {
  if (!looks_like_hlox(file)) refuse("this is not a .hlox executable");
  if (file.size() < sizeof(Header)) refuse("the executable is cut off within its header");
  const auto header = load<Header>(file, 0);
  if (header.version < kFirstVersion || header.version > kVersionWithPreparation) {
    refuse("the executable has format version {}, and this release of hlod reads {} to {}",
           header.version, kFirstVersion, kVersionWithPreparation);
  }
  if (header.file_size != file.size()) {
    refuse("the executable is {}: it has {} bytes and should have {}",
           file.size() < header.file_size ? "cut off" : "damaged", file.size(), header.file_size);
  }
  if (header.checksum != checksum_of(file)) {
    refuse("the executable is damaged: its checksum does not match");
  }
  if (row_offset(header.sections) > file.size()) {
    refuse("the executable is damaged: its table of {} sections does not fit", header.sections);
  }
  return header;
}

[[noreturn]] void refuse_damaged_module() { refuse("the module within the executable is damaged"); }

/// Takes the table of gaps off the front of a gapped module.
std::vector<ModuleGap> take_gaps(std::string_view& section) {
  if (section.size() < sizeof(uint64_t)) refuse_damaged_module();
  const auto count = load<uint64_t>(section, 0);
  section.remove_prefix(sizeof count);
  if (count > section.size() / sizeof(ModuleGap)) refuse_damaged_module();
  std::vector<ModuleGap> gaps(count);
  for (ModuleGap& gap : gaps) {
    gap = load<ModuleGap>(section, 0);
    section.remove_prefix(sizeof gap);
  }
  return gaps;
}

std::string fill_gaps(std::string_view rest, std::span<const ModuleGap> gaps,
                      std::string_view constants) {
  uint64_t size = rest.size();
  uint64_t last = 0;
  for (const auto& [position, offset, bytes, packing] : gaps) {
    if (position < std::exchange(last, position) || position > rest.size() ||
        offset > constants.size() || bytes > constants.size() - offset ||
        packing > Packing::varint_64) {
      refuse_damaged_module();
    }
    size += packed_size(constants.substr(offset, bytes), packing);
    if (size > kLargestModule) refuse_damaged_module();
  }

  std::string module;
  module.reserve(size);
  size_t copied = 0;
  for (const auto& [position, offset, bytes, packing] : gaps) {
    module += rest.substr(copied, position - copied);
    copied = position;
    append_packed(constants.substr(offset, bytes), packing, module);
  }
  module += rest.substr(copied);
  return module;
}

}  // namespace

bool looks_like_hlox(std::string_view bytes) { return bytes.starts_with(kMagic); }

std::string write_hlox(const HloxSections& sections) {
  std::vector<size_t> present;
  for (size_t i = 0; i < kSections.size(); ++i) {
    if (i < kUsualSections || !(sections.*kSections[i]).empty()) present.push_back(i);
  }
  const auto rows = static_cast<uint32_t>(present.size());
  std::string file(row_offset(rows), '\0');
  size_t at_most = file.size();
  for (const auto section : kSections) at_most += kAlignment + (sections.*section).size();
  file.reserve(at_most);

  for (size_t row = 0; row < rows; ++row) {
    const std::string_view bytes = sections.*kSections[present[row]];
    file.resize((file.size() + kAlignment - 1) / kAlignment * kAlignment);
    store(file, row_offset(row), TableRow{present[row] + 1, file.size(), bytes.size()});
    file += bytes;
  }

  Header header{.version = sections.preparation.empty() ? kFirstVersion : kVersionWithPreparation,
                .sections = rows,
                .file_size = file.size()};
  kMagic.copy(header.magic.data(), header.magic.size());
  store(file, 0, header);
  store(file, offsetof(Header, checksum), checksum_of(file));
  return file;
}

HloxSections read_hlox(std::string_view file) {
  const Header header = read_header(file);
  HloxSections sections;
  for (size_t row = 0; row < header.sections; ++row) {
    const auto [kind, offset, size] = load<TableRow>(file, row_offset(row));
    if (offset % kAlignment != 0 || offset > file.size() || size > file.size() - offset) {
      refuse("the executable is damaged: section {} is out of place", row);
    }
    if (kind >= 1 && kind <= kSections.size()) {
      sections.*kSections[kind - 1] = file.substr(offset, size);
    }
  }
  return sections;
}

std::string carried_module(const HloxSections& sections) {
  if (sections.gapped_module.empty()) return decompress_module(sections.module);
  std::string_view section = sections.gapped_module;
  const std::vector<ModuleGap> gaps = take_gaps(section);
  return fill_gaps(decompress_module(section), gaps, sections.constants);
}

std::string fixed_section(std::span<const int> positions) {
  std::string section(positions.size_bytes(), '\0');
  for (size_t i = 0; i < positions.size(); ++i) store(section, i * sizeof(int), positions[i]);
  return section;
}

std::vector<int> fixed_arguments(const HloxSections& sections) {
  std::vector<int> positions;
  for (std::string_view rest = sections.fixed; !rest.empty(); rest.remove_prefix(sizeof(int))) {
    const int position = rest.size() < sizeof(int) ? -1 : load<int>(rest, 0);
    if (position <= (positions.empty() ? -1 : positions.back())) {
      refuse("the executable is damaged: its fixed arguments cannot be read");
    }
    positions.push_back(position);
  }
  return positions;
}

std::string compress_gapped_module(std::string_view rest, std::span<const ModuleGap> gaps) {
  std::string table(sizeof(uint64_t), '\0');
  store(table, 0, uint64_t{gaps.size()});
  table.append(reinterpret_cast<const char*>(gaps.data()), gaps.size_bytes());
  return compress_module(rest).insert(0, table);
}

std::string compress_module(std::string_view module) {
  // Setting up a context costs more than compressing a small module.
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  std::string section(ZSTD_compressBound(module.size()), '\0');
  const size_t size = ZSTD_compressCCtx(context.get(), section.data(), section.size(),
                                        module.data(), module.size(), /*compressionLevel=*/1);
  if (ZSTD_isError(size)) fail(Fault::environment, "zstd failed: {}", ZSTD_getErrorName(size));
  section.resize(size);
  return section;
}

std::string decompress_module(std::string_view section) {
  // zstd's codes for an unknown size and for a bad frame are both past the limit.
  const uint64_t size = ZSTD_getFrameContentSize(section.data(), section.size());
  if (size > kLargestModule) refuse("the executable holds no readable module");

  // The size is only a claim, so memory is taken as the bytes arrive.
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, kLargestWindowLog);
  std::string module;
  ZSTD_inBuffer in{section.data(), section.size(), 0};
  ZSTD_outBuffer out{};
  size_t wanted = 0;
  do {
    module.resize(std::min(size, 2 * module.size() + 8 * section.size()));
    out = {module.data(), module.size(), out.pos};
    wanted = ZSTD_decompressStream(context.get(), &out, &in);
  } while (!ZSTD_isError(wanted) && out.pos == out.size && out.size < size);
  if (wanted != 0 || out.pos != size || in.pos != in.size) refuse_damaged_module();
  return module;
}

}  // namespace hlod
