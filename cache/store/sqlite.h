// A small C++ wrapper for SQLite, with ownership and exceptions.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "support/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hlod::cache::sqlite {

/// The size of a page of the index, which schema.cc sets.
inline constexpr int64_t kPageSize = 4096;

/// The file is not a database, or is a damaged one.
class Corrupt : public Error {
 public:
  Corrupt(sqlite3* connection, std::string_view problem);

  /// Whether the damaged file is still the one at this path.
  bool concerns(const std::filesystem::path& file) const;

 private:
  uint64_t inode_;
};

/// The disk, or the user's quota, has no room for a write.
struct DiskFull : Error {
  explicit DiskFull(const std::string& message) : Error(Fault::environment, message) {}
};

struct Bytes {
  std::string_view bytes;
};

/// One run of a statement. Text that was bound to it must outlive it.
class Rows {
 public:
  Rows(const Rows&) = delete;
  ~Rows();

  /// Moves to the first or next row, if there is one.
  bool next();

  // Each of these takes the next column of the row.
  int64_t integer();
  std::string_view bytes();  ///< Of a text or a blob. Valid until `next`.

 private:
  friend class Database;

  template <class... Values>
  explicit Rows(sqlite3_stmt* statement, const Values&... values) : statement_(statement) {
    [[maybe_unused]] int position = 0;
    (bind(++position, values), ...);
  }
  void bind(int position, int64_t number);
  void bind(int position, std::string_view text);
  void bind(int position, Bytes blob);

  sqlite3_stmt* statement_;
  int column_ = 0;
};

/// A connection, for one thread at a time.
class Database {
 public:
  enum class Access {
    create,
    read,
    // These two create no file beside the database, so they work on a full or read-only disk.
    read_frozen,    ///< Sees neither the log nor any later change.
    read_with_log,  ///< Reads the log into memory. The file of shared memory must exist.
  };

  Database(const std::filesystem::path& file, Access access);

  /// `sql` must be a string literal, because the prepared statement is cached by its address.
  template <class... Values>
  Rows query(const char* sql, const Values&... values) {
    return Rows(prepared(sql), values...);
  }

  template <class... Values>
  void run(const char* sql, const Values&... values) {
    query(sql, values...).next();
  }

  /// Returns the first column of the first row, or 0 if there is no row.
  template <class... Values>
  int64_t integer(const char* sql, const Values&... values) {
    Rows row = query(sql, values...);
    return row.next() ? row.integer() : 0;
  }

  /// Like `query`, for a statement that is built at run time. Each distinct text is kept forever.
  template <class... Values>
  Rows query_composed(const std::string& sql, const Values&... values) {
    return query(composed_.insert(sql).first->c_str(), values...);
  }

  int64_t last_row_added() const;
  int64_t rows_changed() const;
  [[noreturn]] void throw_corrupt(std::string_view problem) const;

  /// Checkpoints the write-ahead log and truncates it, unless a reader is still using it.
  void empty_log();

  void run_script(const char* sql);

  /// Replaces all that `other` holds with a copy of this database.
  void copy_to(Database& other);

  /// Runs `work` in a write transaction, and rolls back if it throws.
  template <class Work>
  void transaction(const Work& work) {
    run("BEGIN IMMEDIATE");
    try {
      work();
      run("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  /// Whether the file has been deleted or replaced since it was opened. A connection that cannot
  /// see changes also says so after a second, so that it gets reopened.
  bool has_moved() const;

 private:
  struct Release {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  sqlite3_stmt* prepared(const char* sql);
  void roll_back();

  std::unique_ptr<sqlite3, Release> connection_;
  std::optional<std::chrono::steady_clock::time_point> frozen_until_;
  std::unordered_set<std::string> composed_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, Release>> statements_;
};

}  // namespace hlod::cache::sqlite
