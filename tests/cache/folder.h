// A cache in a scratch folder, and made-up things to put in it.
#pragma once

#include <algorithm>
#include <atomic>
#include <random>

#include "cache/cache.h"
#include "tests/scratch.h"

namespace hlod::cache {

constexpr size_t kInline = kLargestInline;
constexpr size_t kInFile = kLargestInline + 1;

inline std::string noise(size_t size, int seed) {
  std::string bytes(size, '\0');
  std::ranges::generate(bytes, std::minstd_rand(seed));
  return bytes;
}

/// Keys with the same first letter get the same bytes.
inline SharedArtifact artifact(const std::string& key, size_t size = 100, const char* level = "2") {
  return std::make_shared<Artifact>(
      Artifact{{key, level, "cpu:avx2", 1, 1500, 8, 16, 32}, noise(size, key[0])});
}

inline bool same(const SharedArtifact& a, const SharedArtifact& b) { return a && b && *a == *b; }

struct Folder {
  testing::Scratch scratch;
  std::filesystem::path path = scratch / "odd ?#% name";
  int64_t size_limit = 0;
  std::atomic<int> warnings = 0;

  Cache open() {
    return {path, size_limit, [this](std::string_view) { ++warnings; }};
  }
  Store store() const { return Store::open_for_reading(path).value(); }
  void run_sql(const char* sql) const {
    sqlite::Database(path / "index.db", sqlite::Database::Access::create).run_script(sql);
  }
  /// Makes SQLite reject the whole index, though the rows of its entries are intact.
  void damage_the_schema() const {
    run_sql(
        "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = sql || ' X' WHERE name = "
        "'failures'");
  }
  void make_version_2() const {
    run_sql("ALTER TABLE entries DROP COLUMN origin; PRAGMA user_version = 2");
  }
  void make_version_1() const {
    make_version_2();
    run_sql("DROP TABLE kernels; DROP TABLE kernel_totals; PRAGMA user_version = 1");
  }
};

}  // namespace hlod::cache
