#include "cache/store/pages.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cache/store/blobs.h"
#include "support/error.h"

namespace hlod::cache::sqlite {
namespace {

constexpr char kTableLeaf = 13;
constexpr size_t kLeafHeader = 8;
constexpr size_t kLogHeader = 32;
constexpr size_t kFrameHeader = 24;
constexpr uint64_t kLargestRow = 2 * kLargestInline;

// The types of a column. Those below kZero are integers, and those from kFirstString are strings.
constexpr uint64_t kZero = 8;
constexpr uint64_t kOne = 9;
constexpr uint64_t kFirstString = 12;

uint64_t length_of(uint64_t type) {
  constexpr std::array<uint64_t, kFirstString> kLengths = {0, 1, 2, 3, 4, 6, 8, 8};
  return type < kFirstString ? kLengths[type] : (type - kFirstString) / 2;
}

std::string_view take(std::string_view& bytes, size_t count) {
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(taken.size());
  return taken;
}

uint64_t big_endian(std::string_view bytes, uint64_t high_bits = 0) {
  for (const uint8_t byte : bytes) high_bits = high_bits << 8 | byte;
  return high_bits;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int i = 0; i < 8; ++i) {
    const uint64_t byte = big_endian(take(bytes, 1));
    number = number << 7 | (byte & 0x7f);
    if (byte < 0x80) return number;
  }
  return big_endian(take(bytes, 1), number);
}

/// How much of a record lies in its leaf. The rest is in a chain of overflow pages.
size_t bytes_in_leaf(size_t size) {
  constexpr size_t kMost = kPageSize - 35;
  constexpr size_t kLeast = (kPageSize - 12) * 32 / 255 - 23;
  if (size <= kMost) return size;
  const size_t remainder = kLeast + (size - kLeast) % (kPageSize - 4);
  return remainder <= kMost ? remainder : kLeast;
}

/// What cannot be read is zeros.
std::string read_at(std::ifstream& file, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

}  // namespace

RawRow::RawRow(int64_t number, std::string record) : number_(number), record_(std::move(record)) {
  std::string_view header = record_;
  offset_ = std::min<uint64_t>(take_varint(header), record_.size());
  uint64_t end = offset_;
  while (record_.size() - header.size() < offset_ && end <= record_.size()) {
    end += length_of(types_.emplace_back(take_varint(header)));
  }
  if (end != record_.size()) types_.clear();
}

std::string_view RawRow::bytes() {
  if (column_ == types_.size()) return {};
  const size_t length = length_of(types_[column_++]);
  return std::string_view(record_).substr(std::exchange(offset_, offset_ + length), length);
}

int64_t RawRow::integer() {
  const uint64_t type = column_ < types_.size() ? types_[column_] : kZero;
  const std::string_view digits = bytes();
  if (digits.empty() || type >= kZero) return type == kOne;
  return static_cast<int64_t>(big_endian(digits, (digits[0] & 0x80) != 0 ? UINT64_MAX : 0));
}

Pages::Pages(const std::filesystem::path& file, const std::filesystem::path& log)
    : file_(file, std::ios::binary), log_(log, std::ios::binary) {
  if (!file_.is_open()) fail(Fault::environment, "cannot read {}", file.string());
  count_ = (std::filesystem::file_size(file) + kPageSize - 1) / kPageSize;
  if (log_.is_open()) find_logged_pages();
}

void Pages::find_logged_pages() {
  const std::string salt = read_at(log_, 16, 8);
  std::unordered_map<uint32_t, uint64_t> uncommitted;
  for (uint64_t offset = kLogHeader;; offset += kFrameHeader + kPageSize) {
    const std::string frame = read_at(log_, offset, kFrameHeader);
    // A frame with another salt is left from before the log was last started again.
    if (!log_ || frame.substr(8, 8) != salt) return;
    uncommitted[big_endian(frame.substr(0, 4))] = offset + kFrameHeader;
    if (const uint64_t pages_after_commit = big_endian(frame.substr(4, 4))) {
      for (const auto& [page, place] : std::exchange(uncommitted, {})) logged_[page] = place;
      count_ = std::min<uint64_t>(pages_after_commit, count_ + logged_.size());
    }
  }
}

std::string Pages::read_page(uint32_t number) {
  const auto logged = logged_.find(number);
  if (logged != logged_.end()) return read_at(log_, logged->second, kPageSize);
  return read_at(file_, (number - uint64_t{1}) * kPageSize, kPageSize);
}

void Pages::for_each_row(const std::function<void(Place, const RawRow&)>& visit) {
  for (uint32_t number = 2; number <= count_; ++number) {
    const std::string page = read_page(number);
    // The page's header may be what is damaged, so well-formed rows overrule its type and count.
    const size_t promised = page[0] == kTableLeaf ? big_endian(page.substr(3, 2)) : 0;
    std::string_view offsets = std::string_view(page).substr(kLeafHeader);
    for (size_t count = 0; !offsets.empty(); ++count) {
      const auto offset = static_cast<uint32_t>(big_endian(take(offsets, 2)));
      const RawRow row = row_in(page, offset);
      if (row.columns() == 0 && count >= promised) break;
      visit({number, offset}, row);
    }
  }
}

RawRow Pages::row_in(std::string_view page, size_t offset) {
  take(page, offset);
  const uint64_t size = take_varint(page);
  const auto number = static_cast<int64_t>(take_varint(page));
  if (size > kLargestRow) return {number, {}};

  std::string record(take(page, bytes_in_leaf(size)));
  for (uint64_t next = big_endian(take(page, 4)); next != 0 && record.size() < size;) {
    const std::string overflow = read_page(next);
    next = big_endian(overflow.substr(0, 4));
    record.append(overflow, 4, size - record.size());
  }
  return {number, std::move(record)};
}

}  // namespace hlod::cache::sqlite
