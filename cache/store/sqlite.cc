#include "cache/store/sqlite.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include "support/descriptor.h"

namespace hlod::cache::sqlite {
namespace {

constexpr int kBusyMilliseconds = 10'000;
constexpr int kMillisecondsForReaders = 50;
constexpr std::chrono::seconds kFrozenFor{1};

const char* file_of(sqlite3* connection) { return sqlite3_db_filename(connection, "main"); }

uint64_t inode_of(const char* file) {
  struct stat facts{};
  return ::stat(file, &facts) == 0 ? facts.st_ino : 0;
}

bool file_has_moved(sqlite3* connection) {
  int moved = 0;
  sqlite3_file_control(connection, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

/// Byte 18 is the version of the file format that a writer must know, which is 1 or 2.
bool header_forbids_writing(sqlite3* connection) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file);
  uint8_t version = 0;
  if (file && file->pMethods) file->pMethods->xRead(file, &version, 1, 18);
  return version > 2;
}

bool shows_damage(sqlite3* connection, int code) {
  switch (code) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:  // Our SQL is valid, so this means that a table or column is missing.
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH: return true;
    case SQLITE_READONLY: return header_forbids_writing(connection);
    default: return false;
  }
}

void check(sqlite3* connection, int code) {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  if (shows_damage(connection, code)) throw Corrupt(connection, sqlite3_errmsg(connection));
  const int cause =
      code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(connection) : 0;
  const std::string message =
      fmt::format("{}: {}{}", file_of(connection), sqlite3_errmsg(connection),
                  cause != 0 ? fmt::format(" ({})", describe_errno(cause)) : "");
  if (code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT ||
      sqlite3_extended_errcode(connection) == SQLITE_IOERR_SHMSIZE) {
    throw DiskFull(message);
  }
  throw Error(Fault::environment, message);
}

void check(sqlite3_stmt* statement, int code) { check(sqlite3_db_handle(statement), code); }

std::string uri_of(const std::filesystem::path& file) {
  if (file == ":memory:") return file;
  std::string uri = "file://";
  for (const char byte : std::filesystem::absolute(file).string()) {
    const bool special = byte == '%' || byte == '?' || byte == '#';
    uri += special ? fmt::format("%{:02x}", int{byte}) : std::string(1, byte);
  }
  return uri;
}

/// SQLite reads a null pointer as NULL, and an empty view may hold one.
const char* data_of(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

Corrupt::Corrupt(sqlite3* connection, std::string_view problem)
    : Error(Fault::environment, fmt::format("{} is damaged: {}", file_of(connection), problem)),
      inode_(inode_of(file_of(connection))) {
  if (file_has_moved(connection)) inode_ = 0;
}

bool Corrupt::concerns(const std::filesystem::path& file) const {
  return inode_ != 0 && inode_ == inode_of(file.c_str());
}

Rows::~Rows() {
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

bool Rows::next() {
  column_ = 0;
  const int code = sqlite3_step(statement_);
  check(statement_, code);
  return code == SQLITE_ROW;
}

int64_t Rows::integer() { return sqlite3_column_int64(statement_, column_++); }

std::string_view Rows::bytes() {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column_++))};
}

void Rows::bind(int position, int64_t number) {
  check(statement_, sqlite3_bind_int64(statement_, position, number));
}

void Rows::bind(int position, std::string_view text) {
  check(statement_, sqlite3_bind_text64(statement_, position, data_of(text), text.size(),
                                        SQLITE_STATIC, SQLITE_UTF8));
}

void Rows::bind(int position, Bytes blob) {
  check(statement_, sqlite3_bind_blob64(statement_, position, data_of(blob.bytes),
                                        blob.bytes.size(), SQLITE_STATIC));
}

Database::Database(const std::filesystem::path& file, Access access) {
  std::string uri = uri_of(file);
  if (access == Access::read_frozen) uri += "?immutable=1";
  if (access == Access::read_with_log) uri += "?readonly_shm=1";
  const int mode =
      access == Access::create ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  sqlite3* opened = nullptr;
  const int code =
      sqlite3_open_v2(uri.c_str(), &opened, mode | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(opened);
  if (code != SQLITE_OK) fail(Fault::environment, "{}: {}", file.string(), sqlite3_errstr(code));
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
  if (access == Access::read_frozen || access == Access::read_with_log) {
    frozen_until_ = std::chrono::steady_clock::now() + kFrozenFor;
  }
}

void Database::run_script(const char* sql) {
  check(connection_.get(), sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
}

void Database::copy_to(Database& other) {
  sqlite3* destination = other.connection_.get();
  sqlite3_backup* backup = sqlite3_backup_init(destination, "main", connection_.get(), "main");
  if (!backup) check(destination, sqlite3_errcode(destination));
  const int copied = sqlite3_backup_step(backup, -1);
  check(destination, sqlite3_backup_finish(backup));
  if (copied != SQLITE_DONE) {
    fail(Fault::environment, "{}: {}", file_of(connection_.get()), sqlite3_errstr(copied));
  }
}

int64_t Database::last_row_added() const { return sqlite3_last_insert_rowid(connection_.get()); }

int64_t Database::rows_changed() const { return sqlite3_changes(connection_.get()); }

void Database::throw_corrupt(std::string_view problem) const {
  throw Corrupt(connection_.get(), problem);
}

void Database::empty_log() {
  sqlite3* connection = connection_.get();
  sqlite3_busy_timeout(connection, kMillisecondsForReaders);
  const int code =
      sqlite3_wal_checkpoint_v2(connection, nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  if (code != SQLITE_BUSY) check(connection, code);
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
}

bool Database::has_moved() const {
  return file_has_moved(connection_.get()) ||
         (frozen_until_ && std::chrono::steady_clock::now() > *frozen_until_);
}

sqlite3_stmt* Database::prepared(const char* sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* made = nullptr;
    check(connection_.get(), sqlite3_prepare_v2(connection_.get(), sql, -1, &made, nullptr));
    statement.reset(made);
  }
  return statement.get();
}

void Database::roll_back() {
  // Some failures end the transaction by themselves, so this one may fail in turn.
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Database::Release::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

void Database::Release::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

}  // namespace hlod::cache::sqlite
