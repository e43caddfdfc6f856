#include "cache/store/schema.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "cache/store/directory.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;
using sqlite::Database;

/// Script i takes an index from version i to version i + 1. A released script never changes,
/// not even in its comments.
constexpr std::array kMigrations = {R"sql(
  -- A hit follows row numbers from a shortcut to its entry to its blob, and reads no index.
  CREATE TABLE blobs (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,   -- SHA-256 of the original
    size INTEGER NOT NULL,
    stored_size INTEGER NOT NULL,  -- Less than `size` for a zstd frame
    bytes BLOB NOT NULL            -- Empty for a file
  );
  CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    level TEXT NOT NULL,
    target TEXT NOT NULL,
    replicas INTEGER NOT NULL,
    compile_microseconds INTEGER NOT NULL,
    argument_bytes INTEGER NOT NULL,
    result_bytes INTEGER NOT NULL,
    scratch_bytes INTEGER NOT NULL,
    size INTEGER NOT NULL,
    checksum INTEGER NOT NULL,  -- Of the executable, and the columns from `key` to `scratch_bytes`
    created INTEGER NOT NULL,   -- Microseconds since 1970
    last_used INTEGER NOT NULL,
    hits INTEGER NOT NULL,
    blob INTEGER NOT NULL
  );
  CREATE INDEX entries_by_use ON entries (last_used);
  CREATE INDEX entries_by_blob ON entries (blob);
  CREATE TABLE shortcuts (
    id INTEGER PRIMARY KEY,  -- A hash of `request`
    request TEXT NOT NULL,
    made INTEGER NOT NULL,
    key TEXT NOT NULL,
    owner INTEGER NOT NULL,
    name TEXT NOT NULL,
    family TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    note INTEGER NOT NULL,  -- A blob, or 0
    note_checksum INTEGER NOT NULL
  );
  CREATE INDEX shortcuts_by_key ON shortcuts (key, owner, made);
  CREATE INDEX shortcuts_by_family ON shortcuts (owner, family, made);
  CREATE INDEX shortcuts_by_name ON shortcuts (owner, name, made);
  CREATE INDEX shortcuts_by_owner ON shortcuts (owner, made);
  CREATE INDEX shortcuts_by_note ON shortcuts (note);
  CREATE TABLE failures (
    id INTEGER PRIMARY KEY,
    request TEXT NOT NULL UNIQUE,
    message BLOB NOT NULL,
    checksum INTEGER NOT NULL
  );
  CREATE TABLE totals (
    level TEXT NOT NULL,
    target TEXT NOT NULL,
    entries INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0,
    misses INTEGER NOT NULL DEFAULT 0,
    hits INTEGER NOT NULL DEFAULT 0,
    saved_microseconds INTEGER NOT NULL DEFAULT 0,
    UNIQUE (level, target)
  );
  -- Eviction acts on these sums, so a third guards them: the three add up to zero.
  CREATE TABLE files (count INTEGER NOT NULL, blocks INTEGER NOT NULL, guard INTEGER NOT NULL);
  INSERT INTO files VALUES (0, 0, 0);
  -- Files that may belong to no blob, because they are being written or removed.
  CREATE TABLE loose_files (digest TEXT NOT NULL);

  CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO totals (level, target, entries, bytes) VALUES (new.level, new.target, 1, new.size)
      ON CONFLICT DO UPDATE SET entries = entries + 1, bytes = bytes + new.size;
  END;
  CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    UPDATE totals SET entries = entries - 1, bytes = bytes - old.size
      WHERE level = old.level AND target = old.target;
  END;
  CREATE TRIGGER file_added AFTER INSERT ON blobs WHEN new.size > 65536 BEGIN
    UPDATE files SET count = count + 1, blocks = blocks + new.stored_size / 4096 + 1,
                     guard = guard - new.stored_size / 4096 - 2;
  END;
  CREATE TRIGGER file_removed AFTER DELETE ON blobs WHEN old.size > 65536 BEGIN
    UPDATE files SET count = count - 1, blocks = blocks - old.stored_size / 4096 - 1,
                     guard = guard + old.stored_size / 4096 + 2;
    INSERT INTO loose_files VALUES (old.digest);
  END;
  PRAGMA user_version = 1;
)sql",
                                    R"sql(
  -- A kernel that stays in use is stored again now and then, so the first row is the stalest.
  CREATE TABLE kernels (
    digest BLOB NOT NULL UNIQUE,
    last_used INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    code BLOB NOT NULL
  );
  CREATE TABLE kernel_totals (count INTEGER NOT NULL, bytes INTEGER NOT NULL);
  INSERT INTO kernel_totals VALUES (0, 0);
  CREATE TRIGGER kernel_added AFTER INSERT ON kernels BEGIN
    UPDATE kernel_totals SET count = count + 1, bytes = bytes + length(new.code);
  END;
  CREATE TRIGGER kernel_removed AFTER DELETE ON kernels BEGIN
    UPDATE kernel_totals SET count = count - 1, bytes = bytes - length(old.code);
  END;
  PRAGMA user_version = 2;
)sql",
                                    R"sql(
  ALTER TABLE entries ADD COLUMN origin TEXT NOT NULL DEFAULT '';
  PRAGMA user_version = 3;
)sql"};

constexpr const char* kPageLayout = "PRAGMA page_size = 4096; PRAGMA auto_vacuum = FULL";

/// Lets a reader use an index of version 2 without writing to it, as it must on a full or read-only
/// disk. If a writer upgrades the index meanwhile, the real column `origin` comes first and takes
/// that name.
constexpr const char* kReadVersion2 =
    "PRAGMA temp_store = MEMORY;"
    "CREATE TEMP VIEW entries AS SELECT *, '' AS origin FROM main.entries";

size_t version_of(Database& index, const fs::path& directory) {
  const auto version = static_cast<size_t>(index.integer("PRAGMA user_version"));
  if (version > kMigrations.size()) {
    fail(Fault::environment,
         "the cache in {} has version {}, and this release of hlod knows only {}: upgrade hlod or "
         "choose another cache directory",
         directory.string(), version, kMigrations.size());
  }
  return version;
}

std::vector<std::string> definitions_in(Database& index) {
  std::vector<std::string> definitions;
  for (auto rows = index.query("SELECT sql FROM sqlite_schema ORDER BY sql"); rows.next();) {
    definitions.emplace_back(rows.bytes());
  }
  return definitions;
}

/// SQLite keeps its tables' definitions as text, which may be damaged and still parse.
Database with_sound_tables(Database index, const fs::path& directory) {
  static const auto expected_by_version = [] {
    Database fresh(":memory:", Database::Access::create);
    std::vector<std::vector<std::string>> versions(1);
    for (const char* script : kMigrations) {
      fresh.run_script(script);
      versions.push_back(definitions_in(fresh));
    }
    return versions;
  }();
  // One transaction reads both, since another process may be upgrading the index.
  index.run("BEGIN");
  const std::vector<std::string>& expected = expected_by_version[version_of(index, directory)];
  const std::vector<std::string> found = definitions_in(index);
  index.run("COMMIT");
  if (!std::ranges::includes(found, expected)) {
    index.throw_corrupt("the definition of a table has changed");
  }
  return index;
}

bool has_index(const fs::path& directory) {
  return ::access(index_file(directory).c_str(), F_OK) == 0 ||
         (errno != ENOENT && errno != ENOTDIR);
}

/// Opens the index for reading. If it is from a later release, this throws without changing
/// anything, not even by creating an empty log beside it.
Database look_at_index(const fs::path& directory) {
  const fs::path file = index_file(directory);
  if (::access(log_of(file).c_str(), F_OK) != 0) {
    try {
      Database frozen(file, Database::Access::read_frozen);
      version_of(frozen, directory);
    } catch (const sqlite::Corrupt&) {
      // Another process may be creating it. The read below takes the locks, and is reliable.
    }
  }
  try {
    Database index(file, Database::Access::read);
    index.integer("PRAGMA user_version");
    return index;
  } catch (const sqlite::Corrupt&) {
    throw;
  } catch (const Error&) {
    // SQLite's locks need a shared-memory file, which cannot be created on a full or read-only
    // disk.
    const bool has_log = size_of(log_of(file)) > 0 && fs::exists(shared_memory_of(file));
    return {file, has_log ? Database::Access::read_with_log : Database::Access::read_frozen};
  }
}

Database upgraded(Database index, const fs::path& directory) {
  if (version_of(index, directory) < kMigrations.size()) {
    index.transaction([&] {
      for (size_t version = version_of(index, directory); version < kMigrations.size(); ++version) {
        index.run_script(kMigrations[version]);
      }
    });
  }
  return with_sound_tables(std::move(index), directory);
}

Database empty_memory() {
  Database memory(":memory:", Database::Access::create);
  memory.run_script(kPageLayout);
  return memory;
}

}  // namespace

Database open_index_for_writing(const fs::path& directory) {
  check_file_system(directory);
  make_directory(directory);
  const Descriptor lock = lock_directory(directory);
  if (has_index(directory)) {
    // The version is checked read-only, because closing a writable connection would checkpoint a
    // later release's log.
    Database earlier = look_at_index(directory);
    version_of(earlier, directory);
  } else {
    // A process that still has a deleted index open must not share SQLite's memory with the new
    // one.
    ::unlink(shared_memory_of(index_file(directory)).c_str());
  }
  ::unlink(
      // A live writer would hold the lock, so this one is a leftover.
      replacement_file(directory).c_str());

  Database index(index_file(directory), Database::Access::create);
  if (version_of(index, directory) == 0) index.run_script(kPageLayout);
  // A power cut may lose the last commits, which costs only recompiles.
  index.run_script(
      "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL; PRAGMA cell_size_check = ON;"
      "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY;"
      "PRAGMA journal_size_limit = 8000000; PRAGMA cache_size = -16000");
  return upgraded(std::move(index), directory);
}

std::optional<Database> open_index_for_reading(const fs::path& directory) {
  check_file_system(directory);
  if (!has_index(directory)) return std::nullopt;
  Database index = look_at_index(directory);
  const size_t version = version_of(index, directory);
  if (version == 0) return std::nullopt;
  if (version == 2) index.run_script(kReadVersion2);
  if (version >= 2) return with_sound_tables(std::move(index), directory);
  if (::access(directory.c_str(), W_OK) != 0) {
    fail(Fault::environment, "the cache in {} has version {}, and is upgraded only where writable",
         directory.string(), version);
  }
  return open_index_for_writing(directory);
}

Database new_index_in_memory() { return upgraded(empty_memory(), {}); }

Database copy_index_to_memory(const fs::path& directory) {
  Database memory = empty_memory();
  look_at_index(directory).copy_to(memory);
  memory.run_script("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY");
  return upgraded(std::move(memory), directory);
}

void check_version(Database& index, const fs::path& directory) { version_of(index, directory); }

}  // namespace hlod::cache
