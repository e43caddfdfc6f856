#include "cache/cache.h"

#include "cache/store/checksum.h"
#include "support/files.h"
#include "tests/cache/folder.h"
#include "tests/catch.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;

TEST_CASE_METHOD(Folder, "an artifact is found at once, and after a restart") {
  const auto stored = artifact("aa", GENERATE(size_t{0}, kInline, kInFile, size_t{9} << 20));
  {
    Cache cache = open();
    CHECK_FALSE(cache.find_key("aa"));
    cache.put(stored);
    cache.put_shortcut("request", Shortcut{.key = "aa"});
    CHECK(same(cache.find_request("request"), stored));
  }
  {
    Cache cache = open();
    CHECK(same(cache.find_key("aa"), stored));
    CHECK(same(cache.find_request("request"), stored));
    CHECK_FALSE(cache.find_request("another"));
  }
  CHECK(store().entry("aa")->hits == 3);
  CHECK(fs::exists(path / "blobs") == (stored->hlox.size() >= kInFile));
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);
  CHECK(warnings == 0);
}

TEST_CASE_METHOD(Folder, "entries are listed by prefix and summed by level") {
  {
    Cache cache = open();
    for (const char* key : {"a0", "af", "b0"}) cache.put(artifact(key));
    cache.put(artifact("c0", 7, "eager"));
    cache.find_key("b0");
  }
  CHECK(store().entries().size() == 4);
  CHECK(store().entries({.key_prefix = "a"}).size() == 2);
  CHECK(store().entries({.key_prefix = "af"}).size() == 1);
  CHECK(store().entries({.key_prefix = "%"}).empty());
  const std::vector<Totals> totals = store().totals();
  REQUIRE(totals.size() == 2);
  CHECK(totals[0].bytes == 300);
  CHECK(totals[0].saved_microseconds == 1500);
  CHECK(totals[1].level == "eager");
}

TEST_CASE_METHOD(Folder, "shortcuts and failures are found while pending and once written") {
  const Shortcut first{"aa", 7, "step", "f", noise(GENERATE(size_t{0}, kInline, kInFile), 1)};
  const auto check = [&](Cache& cache) {
    const auto requests = [&](const ShortcutQuery& query) {
      std::string found;
      for (const DatedShortcut& dated : cache.shortcuts(query)) found += dated.request;
      return found;
    };
    CHECK(cache.find_shortcut("c") == first);
    CHECK(requests({7, ShortcutQuery::any, "", 9}) == "abc");
    CHECK(requests({7, ShortcutQuery::any, "", 2}) == "ab");
    CHECK(requests({7, ShortcutQuery::family, "f", 9}) == "ac");
    CHECK(requests({7, ShortcutQuery::name, "step", 9}) == "bc");
    CHECK(requests({7, ShortcutQuery::key, "bb", 9}) == "ab");
    CHECK(requests({8, ShortcutQuery::any, "", 9}) == "d");
    CHECK(cache.entries_of(7, "", "", 9).size() == 2);
    CHECK(cache.entries_of(7, "", "", 1).at(0).key == "aa");
    CHECK(cache.entries_of(7, "", "aa", 9).at(0).key == "bb");
    CHECK(cache.entries_of(7, "eager", "", 9).at(0).key == "bb");
    CHECK(cache.entries_of(8, "eager", "", 9).empty());
    CHECK(cache.find_failure("e") == "no such op");
    CHECK_FALSE(cache.find_failure("a"));
    CHECK(cache.peek_key("aa"));
    CHECK(cache.problem().empty());
  };
  {
    Cache cache = open();
    cache.put(artifact("aa"));
    cache.put(artifact("bb", 9, "eager"));
    cache.put_shortcut("c", first);
    cache.put_shortcut("b", {"bb", 7, "step", "g"});
    cache.put_shortcut("a", {"bb", 7, "other", "f"});
    cache.put_shortcut("d", {"aa", 8, "step", "f"});
    cache.put_failure("e", "no such op");
    check(cache);
  }
  Cache cache = open();
  check(cache);
  CHECK(store().entry("aa")->hits == 0);
  CHECK(warnings == 0);
}

TEST_CASE_METHOD(Folder, "equal executables are stored once, until the last entry goes") {
  const size_t size = GENERATE(kInline, kInFile);
  open().put(artifact("a1", size));
  const int64_t with_one = store().disk_bytes();
  open().put(artifact("a2", size));
  CHECK(store().disk_bytes() == with_one);
  Writer(path).remove({"a1"});
  CHECK(same(store().find_key("a2"), artifact("a2", size)));
  Writer(path).remove({"a2"});
  CHECK(store().disk_bytes() <= with_one - kInline);
}

TEST_CASE_METHOD(Folder, "kernels are found at once and after a restart, unless damaged") {
  const auto codes = [](Cache& cache) {
    std::string found;
    for (const SharedKernel& kernel : cache.find_kernels({"a", "b", "c"})) {
      found += kernel ? kernel->code : "-";
    }
    return found;
  };
  {
    Cache cache = open();
    cache.put_kernels({{"a", "1"}, {"c", "33"}});
    CHECK(codes(cache) == "1-33");
  }
  run_sql("UPDATE kernels SET code = x'32' WHERE rowid = 1");
  CHECK(store().verify().damaged_kernels == std::vector<int64_t>{1});
  {
    Cache cache = open();
    CHECK(codes(cache) == "--33");
    CHECK(warnings == 1);
    cache.put_kernels({{"a", "1"}});
  }
  CHECK(store().verify().is_clean());
  CHECK(store().kernel_totals().count == 2);
  CHECK(store().kernel_totals().bytes == 3);
}

TEST_CASE_METHOD(Folder, "kernels and entries are evicted in one order of use") {
  open().put_kernels({{"used", noise(200'000, 1)}, {"unused", noise(200'000, 2)}});
  run_sql("UPDATE kernels SET last_used = 1");
  open().put(artifact("aa", 200'000));
  open().find_kernels({"used"});
  open().put(artifact("bb", 200'000));
  const auto evict_one = [&] { return Writer(path, store().disk_bytes()).keep_within_limit(); };
  CHECK(evict_one() == 0);
  CHECK_FALSE(open().find_kernels({"unused"})[0]);
  CHECK(evict_one() == 1);
  CHECK_FALSE(store().entry("aa"));
  CHECK(open().find_kernels({"used"})[0]);
}

TEST_CASE("the memory for kernels is bounded, and keeps those in use") {
  KernelMemory memory(100'000);
  std::vector<std::string> digests;
  for (int i = 0; i < 100; ++i) {
    memory.put({std::make_shared<Kernel>(
        Kernel{digests.emplace_back(std::to_string(i)), noise(5000, i)})});
    CHECK(memory.find({"0"})[0]);
  }
  CHECK(std::ranges::count(memory.find(digests), nullptr) >= 80);
}

TEST_CASE_METHOD(Folder, "a damaged entry is a miss, until it is stored again") {
  const auto [size, damage] = GENERATE(table<size_t, const char*>({
      {kInline, "UPDATE blobs SET bytes = zeroblob(length(bytes))"},
      {kInline, "DELETE FROM blobs"},
      {kInline, "UPDATE entries SET scratch_bytes = 0"},
      {kInFile, "UPDATE blobs SET digest = ''"},
      {kInFile, "UPDATE blobs SET size = 1"},
  }));
  CAPTURE(damage);
  const auto stored = artifact("aa", size);
  open().put(stored);
  run_sql(damage);
  CHECK_FALSE(open().find_key("aa"));
  CHECK(warnings == 1);
  open().put(stored);
  CHECK(same(open().find_key("aa"), stored));
}

TEST_CASE_METHOD(Folder, "one key's row does not pass for another's") {
  open().put(artifact("aa"));
  run_sql("UPDATE entries SET key = 'bb'");
  CHECK_FALSE(open().find_key("bb"));
}

TEST_CASE_METHOD(Folder, "a corrupt index is set aside") {
  open().put(artifact("aa"));
  std::string index = read_file(path / "index.db");
  const size_t intact = GENERATE(0, 4096);
  std::fill(index.begin() + intact, index.end(), '\x55');
  write_file_atomically(path / "index.db", index);
  open().put(artifact("bb"));
  CHECK(warnings == 1);
  CHECK(fs::exists(path / "index.db.damaged"));
  CHECK(open().find_key("bb"));
}

TEST_CASE_METHOD(Folder, "a table's definition that is damaged but parses is found, and mended") {
  open().put(artifact("aa"));
  run_sql(
      "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'PRIM', 'PRIN')");
  CHECK_THROWS_AS(store(), sqlite::Corrupt);
  CHECK(same(open().find_key("aa"), artifact("aa")));
}

TEST_CASE_METHOD(Folder, "an index of version 2 is read as it is, and upgraded whole by a writer") {
  {
    Cache cache = open();
    cache.put(artifact("aa", kInFile));
    cache.put_shortcut("request", {.key = "aa", .note = "note"});
    cache.put_kernels({{"digest", "code"}});
    cache.put_failure("refused", "why");
  }
  // The checksum that version 2 stored for this entry.
  CHECK(store().entry("aa")->checksum ==
        checksum_of("aa 2 cpu:avx2 1 1500 8 16 32", noise(kInFile, 'a')));
  make_version_2();
  const std::string before = read_file(path / "index.db");
  Store early_reader = store();
  CHECK(same(early_reader.find_request("request"), artifact("aa", kInFile)));
  CHECK(early_reader.verify().is_clean());
  CHECK(read_file(path / "index.db") == before);

  const auto fetched =
      std::make_shared<Artifact>(Artifact{artifact("bb")->summary, std::string("code"), "key"});
  open().put(fetched);
  CHECK(same(early_reader.find_key("bb"), fetched));
  Cache cache = open();
  CHECK(same(cache.find_request("request"), artifact("aa", kInFile)));
  CHECK(cache.find_shortcut("request")->note == "note");
  CHECK(cache.find_kernels({"digest"})[0]->code == "code");
  CHECK(cache.find_failure("refused") == "why");
  CHECK(warnings == 0);
}

TEST_CASE_METHOD(Folder, "an entry's origin survives a rebuild, and decides whether it is served") {
  open().put(artifact("aa"));
  make_version_2();
  const auto fetched =
      std::make_shared<Artifact>(Artifact{artifact("bb")->summary, std::string("code"), "key"});
  open().put(fetched);
  open().put_shortcut("request", {.key = "bb"});
  damage_the_schema();

  std::string trusted = "key";
  Cache cache(
      path, 0, [](std::string_view) {},
      [&](const std::string& origin) { return origin == trusted; });
  CHECK(same(cache.find_request("request"), fetched));
  trusted = "another key";
  CHECK_FALSE(cache.find_request("request"));
  CHECK_FALSE(cache.find_key("bb"));
  CHECK_FALSE(cache.peek_key("bb"));
  CHECK(same(cache.find_key("aa"), artifact("aa")));

  run_sql("UPDATE entries SET origin = ''");
  CHECK_THROWS_AS(store().find_key("bb"), Damaged);
}

TEST_CASE_METHOD(Folder, "an index from a later release is left untouched") {
  open().put(artifact("aa"));
  run_sql("PRAGMA user_version = 99");
  const std::string before = read_file(path / "index.db");
  open().put(artifact("bb"));
  CHECK_FALSE(open().find_key("aa"));
  CHECK(warnings > 0);
  CHECK(read_file(path / "index.db") == before);
  CHECK_THROWS_WITH(store(), ContainsSubstring("version 99"));
}

TEST_CASE_METHOD(Folder, "a cache that cannot be made only warns") {
  write_file_atomically(path, "a file in the way");
  open().put(artifact("aa"));
  CHECK_FALSE(open().find_key("aa"));
  CHECK(warnings > 0);
}

TEST_CASE_METHOD(Folder, "a cache that is deleted while in use starts again") {
  Writer(path).apply({.artifacts = {{"aa", artifact("aa")}}});
  {
    Cache cache = open();
    CHECK_FALSE(cache.find_key("bb"));
    fs::remove_all(path);
    CHECK_FALSE(cache.find_key("aa"));
    cache.put(artifact("bb"));
  }
  CHECK(open().find_key("bb"));
}

TEST_CASE_METHOD(Folder, "threads of two caches on one folder lose nothing") {
  std::atomic<int> wrong = 0;
  {
    std::array<Cache, 2> caches = {open(), open()};
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        Cache& cache = caches[thread % 2];
        for (int i = 0; i < 100; ++i) {
          const auto stored = artifact(fmt::format("{}-{}", thread, i), i % 10 ? 100 : kInFile);
          cache.put(stored);
          wrong += !same(cache.find_key(stored->summary.key), stored);
        }
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(warnings == 0);
  CHECK(store().entries().size() == 400);
}

}  // namespace
}  // namespace hlod::cache
