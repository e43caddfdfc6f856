// Reads rows straight from the pages of an SQLite file (sqlite.org/fileformat2.html). SQLite itself
// reaches a row only through the header, the schema and the pages above it, so one damaged byte can
// hide them all. What this finds may be wrong, and must be checked.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

namespace hlod::cache::sqlite {

constexpr size_t kPageSize = 4096;

/// A row of some table. Its columns are taken in turn, as from Rows. One that is the row's number
/// reads as 0, and so do all past the last.
class RawRow {
 public:
  RawRow(int64_t number, std::string record);

  int64_t number() const { return number_; }
  /// 0 if the row is ill-formed.
  size_t columns() const { return types_.size(); }
  int64_t integer();
  std::string_view bytes();

 private:
  int64_t number_;
  std::string record_;
  std::vector<uint64_t> types_;
  size_t column_ = 0;
  size_t offset_ = 0;
};

class Pages {
 public:
  struct Place {
    uint32_t page;
    uint32_t offset;
  };

  /// Includes what has been committed to `log`, which need not exist.
  Pages(const std::filesystem::path& file, const std::filesystem::path& log);

  void for_each_row(const std::function<void(Place, const RawRow&)>& visit);
  RawRow row_at(Place place) { return row_in(read_page(place.page), place.offset); }

 private:
  void find_logged_pages();
  std::string read_page(uint32_t number);
  RawRow row_in(std::string_view page, size_t offset);

  std::ifstream file_;
  std::ifstream log_;
  std::unordered_map<uint32_t, uint64_t> logged_;  // From a page to its offset in the log.
  uint32_t count_ = 0;
};

}  // namespace hlod::cache::sqlite
