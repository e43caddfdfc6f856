// Sweeps faults over a cache: at every step of a write, and across the bytes that it has stored.
// SWEEP_STRIDE=1 takes every step and byte, where by default a sweep takes evenly spaced ones.

#include <sys/wait.h>

#include <csignal>

#include "cache/store/directory.h"
#include "cache/store/rebuild.h"
#include "support/environment.h"
#include "support/files.h"
#include "tests/cache/fault_injection.h"
#include "tests/cache/folder.h"
#include "tests/catch.h"

namespace hlod::cache {
namespace {

namespace fs = std::filesystem;
using Artifacts = std::vector<SharedArtifact>;

size_t stride(size_t usual) {
  const std::string chosen = environment_variable("SWEEP_STRIDE");
  return chosen.empty() ? usual : std::stoul(chosen);
}

std::string request_for(const SharedArtifact& artifact) { return "for " + artifact->summary.key; }

void put_all(Cache& cache, const Artifacts& artifacts) {
  for (const SharedArtifact& artifact : artifacts) {
    const std::string& key = artifact->summary.key;
    cache.put_kernels({{key, noise(300, key[0])}});
    cache.put(artifact);
    cache.put_shortcut(request_for(artifact), {.key = key, .note = "note of " + key});
  }
}

struct Census {
  int lost = 0;
  int wrong = 0;
};

/// Asks for each artifact, and for what was stored with it, in every way that there is.
Census census(Cache& cache, const Artifacts& artifacts) {
  Census census;
  for (const SharedArtifact& artifact : artifacts) {
    const std::string& key = artifact->summary.key;
    const SharedArtifact by_key = cache.peek_key(key);
    const SharedArtifact by_request = cache.find_request(request_for(artifact));
    const auto shortcut = cache.find_shortcut(request_for(artifact));
    const SharedKernel kernel = cache.find_kernels({key})[0];
    census.lost += !by_key;
    census.wrong += (by_key && !same(by_key, artifact)) ||
                    (by_request && !same(by_request, artifact)) ||
                    (shortcut && shortcut->note != "note of " + key) ||
                    (kernel && kernel->code != noise(300, key[0]));
  }
  return census;
}

struct Sweep : Folder {
  const fs::path original = scratch / "original";

  void store_all(const Artifacts& artifacts) {
    Cache cache = open();
    put_all(cache, artifacts);
  }

  void save() const { fs::rename(path, original); }
  void restore() const {
    fs::remove_all(path);
    if (fs::exists(original)) fs::copy(original, path, fs::copy_options::recursive);
  }

  /// Whether the fault struck before another process had stored `added`.
  bool store_all_with(const std::string& fault, int step, const Artifacts& added,
                      const Artifacts& others) {
    const pid_t child = ::fork();
    if (child == 0) {
      testing::inject_fault(fault, step, path);
      const int wrong = [&] {
        Cache cache = open();
        put_all(cache, added);
        return census(cache, added).wrong + census(cache, others).wrong;
      }();
      ::_exit(wrong);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    const bool struck = fs::remove(path.string() + ".struck");
    REQUIRE(status == (struck && fault == "kill" ? SIGKILL : 0));
    return struck;
  }

  void check_is_whole() const {
    Store reader = store();
    REQUIRE(reader.verify().is_clean());
    const auto files = std::ranges::count_if(
        reader.entries(), [&](const Entry& entry) { return reader.file_of(entry).has_value(); });
    REQUIRE(std::ssize(BlobFiles(path).list()) == files);
  }

  /// Does what `hlocache verify --repair` does.
  void repair() const {
    try {
      Writer writer(path);
      writer.repair(writer.verify());
    } catch (const sqlite::Corrupt& corrupt) {
      set_index_aside(path, corrupt);
      salvage(path);
      Writer(path).remove_stray_files();
    }
  }
};

TEST_CASE_METHOD(Sweep, "a fault at any step of a write harms no other entry") {
  const std::string scene = GENERATE("no cache", "upgrade and eviction", "salvage");
  const std::string fault = GENERATE("kill", "io-error", "full-disk");
  const Artifacts added = {artifact("x", 5000), artifact("y", kInFile), artifact("a2", 100)};
  Artifacts kept;
  if (scene != "no cache") {
    kept = {artifact("a", 100), artifact("b", 5000), artifact("c", kInFile)};
    store_all({artifact("oldest", 500'000)});
    store_all(kept);
    if (scene == "salvage") {
      damage_the_schema();
    } else {
      size_limit = (store().disk_bytes() + 30'000) * 8 / 7;
      make_version_1();
    }
    save();
  }

  int step = 1;
  for (bool struck = true; struck; step += stride(5)) {
    CAPTURE(scene, fault, step);
    restore();
    struck = store_all_with(fault, step, added, kept);
    {
      Cache cache = open();
      const Census others = census(cache, kept);
      REQUIRE(others.lost + others.wrong == 0);
      const Census news = census(cache, added);
      REQUIRE(news.wrong + (struck ? 0 : news.lost) == 0);
      put_all(cache, added);
    }
    check_is_whole();
    for (const SharedArtifact& each : added) REQUIRE(store().entry(each->summary.key));
    REQUIRE(store().entry("oldest").has_value() == (scene == "salvage"));
  }
  CHECK(step > 50);
}

Artifacts a_few_of_each_kind() {
  Artifacts artifacts = {artifact("x", 5000), artifact("y", kInFile), artifact("z", kInFile)};
  for (const char* key : {"a", "b", "c", "d"}) artifacts.push_back(artifact(key, 40));
  artifacts.push_back(std::make_shared<Artifact>(
      Artifact{artifact("compressed")->summary, std::string(kInFile, 'z')}));
  return artifacts;
}

TEST_CASE_METHOD(Sweep,
                 "a flipped byte of the index gives nothing wrong, and seldom costs two entries") {
  const Artifacts artifacts = a_few_of_each_kind();
  store_all(artifacts);
  const std::string index = read_file(index_file(path));
  save();

  size_t used = 0;
  int mild = 0, severe = 0;
  for (size_t offset = 0; offset < index.size(); ++offset) {
    const bool is_padding = index.compare(offset, 16, std::string(16, '\0')) == 0;
    const bool is_version = offset >= 60 && offset < 64;  // That reads as a later release's.
    if (is_padding || is_version || used++ % stride(101) != 0) continue;
    std::string damaged = index;
    damaged[offset] ^= static_cast<char>(used % 3 == 0 ? 0xff : 1 << used % 8);
    CAPTURE(offset, int{index[offset]}, int{damaged[offset]});
    restore();
    write_file_atomically(index_file(path), damaged);
    {
      Cache cache = open();
      REQUIRE(census(cache, artifacts).wrong == 0);
    }
    repair();
    check_is_whole();
    Cache cache = open();
    const Census after = census(cache, artifacts);
    REQUIRE(after.wrong == 0);
    ++(after.lost <= 1 ? mild : severe);
  }
  // Damage to a header, or to the definition of a table, can hide every row from SQLite.
  CHECK(severe * 4 < mild);
}

TEST_CASE_METHOD(Sweep, "an index or a log that is cut short gives nothing wrong") {
  const Artifacts artifacts = a_few_of_each_kind();
  const Artifacts earlier(artifacts.begin(), artifacts.begin() + 4);
  const bool is_log = GENERATE(false, true);
  store_all(is_log ? earlier : artifacts);
  {
    // An open connection keeps the log from being folded in.
    const Writer holder(path);
    if (is_log) store_all({artifacts.begin() + 4, artifacts.end()});
    fs::copy(path, original, fs::copy_options::recursive);
  }
  const fs::path file = is_log ? log_of(index_file(path)) : index_file(path);
  const int64_t whole = size_of(original / file.filename());
  REQUIRE(whole > 0);

  for (int64_t size = 0; size < whole; size += 64 * stride(61)) {
    CAPTURE(is_log, size);
    restore();
    fs::resize_file(file, size);
    {
      Cache cache = open();
      REQUIRE(census(cache, artifacts).wrong == 0);
      if (is_log) REQUIRE(census(cache, earlier).lost == 0);
    }
    repair();
    store_all(artifacts);
    check_is_whole();
    REQUIRE(store().entries().size() == artifacts.size());
  }
}

TEST_CASE_METHOD(Sweep, "a damaged file costs its own entry") {
  const Artifacts artifacts = a_few_of_each_kind();
  store_all(artifacts);
  const fs::path file = store().file_of(*store().entry(GENERATE("y", "compressed"))).value();
  const std::string bytes = read_file(file);
  Cache cache = open();
  for (size_t offset = 0; offset < bytes.size(); offset += offset < 32 ? 1 : stride(997)) {
    std::string flipped = bytes;
    flipped[offset] ^= static_cast<char>(1 << offset % 8);
    for (const std::string& damaged : {flipped, bytes.substr(0, offset)}) {
      CAPTURE(offset, damaged.size());
      write_file_atomically(file, damaged);
      const Census after = census(cache, artifacts);
      REQUIRE(after.wrong == 0);
      REQUIRE(after.lost <= 1);  // A zstd frame has bits that mean nothing.
    }
  }
}

}  // namespace
}  // namespace hlod::cache
