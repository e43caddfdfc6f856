#include "cache/cache.h"

#include <algorithm>
#include <chrono>

#include "cache/store/directory.h"
#include "cache/store/rebuild.h"
#include "cache/store/removal.h"
#include "support/blocking.h"

namespace hlod::cache {
namespace {

constexpr size_t kMostPendingBytes = 8 << 20;
/// This delay lets the answer reach its client first, and lets a burst of requests share a
/// transaction.
constexpr std::chrono::milliseconds kRestBeforeWrite{2};
/// Each write invalidates the readers' page caches, so under a flood of hits the counts are written
/// less often.
constexpr std::chrono::milliseconds kLongestRest{250};
/// The constructor waits this long for a salvage or an upgrade, which then goes on in the
/// background.
constexpr std::chrono::seconds kLongestStart{2};
/// Evicting from a full disk copies the whole index, so a failed attempt is not repeated for each
/// write.
constexpr std::chrono::minutes kFullDiskEvictionInterval{1};
constexpr size_t kLongestFailure = 16 << 10;

constexpr size_t kKernelMemory = 32 << 20;
/// A compile uses hundreds of kernels, so a kernel's time of last use is updated only this often.
constexpr std::chrono::microseconds kKernelUseInterval = std::chrono::minutes(10);

}  // namespace

Cache::Cache(std::filesystem::path directory, int64_t size_limit, Warn warn, Trusts trusts)
    : directory_(std::move(directory)),
      size_limit_(size_limit),
      warn_(std::move(warn)),
      trusts_(std::move(trusts)),
      kernels_(kKernelMemory),
      rest_after_hits_(kRestBeforeWrite) {
  thread_ = std::thread([this] {
    prepare();
    write_until_closed();
  });
  std::unique_lock lock(mutex_);
  room_.wait_for(lock, kLongestStart, [&] { return prepared_; });
}

Cache::~Cache() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  close_readers();  // So the writer closes last, and checkpoints the log.
  work_.ring_within({});
  thread_.join();
}

std::unique_ptr<Store> Cache::take_reader() {
  for (std::atomic<Store*>& idle : idle_readers_) {
    if (std::unique_ptr<Store> store{idle.exchange(nullptr)}) return store;
  }
  return nullptr;
}

void Cache::keep_reader(std::unique_ptr<Store> store) {
  for (std::atomic<Store*>& idle : idle_readers_) {
    if (store) store.reset(idle.exchange(store.release()));
  }
}

void Cache::close_readers() {
  for (std::atomic<Store*>& idle : idle_readers_) delete idle.exchange(nullptr);
}

/// Gives `read` a database connection of its own, so that a large read does not delay the others.
template <class Read>
auto Cache::read_store(const Read& read) -> decltype(read(std::declval<Store&>())) {
  std::unique_ptr<Store> store = take_reader();
  try {
    if (!store || store->has_moved()) {
      std::optional<Store> opened = Store::open_for_reading(directory_);
      if (!opened) return {};
      store = std::make_unique<Store>(std::move(*opened));
    }
    auto found = read(*store);
    keep_reader(std::move(store));
    return found;
  } catch (const sqlite::Corrupt& error) {
    warn_(fmt::format("cannot read from the cache: {}", error.what()));
    const std::lock_guard lock(mutex_);
    corrupt_ = error;
    work_.ring_within(kRestBeforeWrite);
  } catch (const std::exception& error) {
    // A problem with the whole cache has already been reported.
    if (!problem().ends_with(error.what())) {
      warn_(fmt::format("cannot read from the cache: {}", error.what()));
    }
  }
  return {};
}

std::atomic<uint64_t>& Cache::last_batch_of(const std::string& name) {
  return last_batches_[std::hash<std::string>()(name) % last_batches_.size()];
}

template <class Map, class Take>
auto Cache::find_pending(Map Changes::* map, const std::string& name, const Take& take) {
  using Found = std::optional<std::decay_t<decltype(take(Map().at(name)))>>;
  if (last_batch_of(name) <= written_batch_) return Found();
  const std::lock_guard lock(mutex_);
  for (const Map* pending : {&(queued_.*map), &(being_written_.*map)}) {
    const auto found = pending->find(name);
    if (found != pending->end()) return Found(take(found->second));
  }
  return Found();
}

SharedArtifact Cache::if_trusted(SharedArtifact artifact) const {
  const bool is_withdrawn =
      artifact && !artifact->origin.empty() && trusts_ && !trusts_(artifact->origin);
  return is_withdrawn ? nullptr : std::move(artifact);
}

SharedArtifact Cache::count_hit(SharedArtifact artifact) {
  if (!artifact) return nullptr;
  hits_.add(artifact->summary.key);
  work_.ring_within(rest_after_hits_.load());
  return artifact;
}

SharedArtifact Cache::find_key(const std::string& key) { return count_hit(peek_key(key)); }

SharedArtifact Cache::find_request(const std::string& request) {
  const auto key = find_pending(&Changes::shortcuts, request,
                                [](const DatedShortcut& dated) { return dated.shortcut.key; });
  if (key) return find_key(*key);
  return count_hit(if_trusted(
      read_store([&](Store& store) { return store.find_request(request, read_large_); })));
}

SharedArtifact Cache::peek_key(const std::string& key) {
  const auto pending = find_pending(&Changes::artifacts, key, std::identity());
  return if_trusted(pending ? *pending : read_store([&](Store& store) {
    return store.find_key(key, read_large_);
  }));
}

std::optional<Shortcut> Cache::find_shortcut(const std::string& request) {
  auto pending = find_pending(&Changes::shortcuts, request, std::mem_fn(&DatedShortcut::shortcut));
  if (pending) return pending;
  return read_store([&](Store& store) { return store.find_shortcut(request); });
}

std::optional<std::string> Cache::find_failure(const std::string& request) {
  if (auto pending = find_pending(&Changes::failures, request, std::identity())) return pending;
  return read_store([&](Store& store) { return store.find_failure(request); });
}

std::vector<DatedShortcut> Cache::pending_shortcuts(const ShortcutQuery& query) {
  std::vector<DatedShortcut> found;
  const std::lock_guard lock(mutex_);
  for (const Changes* pending : {&queued_, &being_written_}) {
    for (const auto& [request, dated] : pending->shortcuts) {
      if (!query.matches(dated)) continue;
      const auto& [key, owner, name, family, note] = dated.shortcut;
      found.push_back({request, dated.made, {key, owner, name, family}});
    }
  }
  return found;
}

// The next two functions read the pending changes before the store. A record that is written in
// between is then seen twice, and never missed.

std::vector<DatedShortcut> Cache::shortcuts(const ShortcutQuery& query) {
  std::vector<DatedShortcut> found = pending_shortcuts(query);
  std::ranges::move(read_store([&](Store& store) { return store.shortcuts(query); }),
                    std::back_inserter(found));
  std::ranges::sort(found, std::greater(), &DatedShortcut::made);
  std::unordered_set<std::string> seen;
  std::erase_if(found, [&](const DatedShortcut& dated) {
    return seen.size() == query.limit || !seen.insert(dated.request).second;
  });
  return found;
}

std::vector<Summary> Cache::entries_of(uint32_t owner, const std::string& level,
                                       const std::string& after_key, size_t limit) {
  std::map<std::string, Summary> by_key;
  for (const DatedShortcut& dated : pending_shortcuts({.owner = owner})) {
    const std::string& key = dated.shortcut.key;
    const SharedArtifact artifact = key > after_key ? peek_key(key) : nullptr;
    if (artifact && (level.empty() || artifact->summary.level == level)) {
      by_key[key] = artifact->summary;
    }
  }
  const auto stored = [&](Store& store) {
    return store.entries_of(owner, level, after_key, limit);
  };
  for (const Summary& summary : read_store(stored)) by_key[summary.key] = summary;

  std::vector<Summary> page;
  for (auto& [key, summary] : by_key) {
    if (page.size() < limit) page.push_back(std::move(summary));
  }
  return page;
}

template <class Add>
void Cache::enqueue(const std::string& name, size_t bytes, const Add& add) {
  about_to_block();
  std::unique_lock lock(mutex_);
  add();
  last_batch_of(name) = queued_batch_;
  work_.ring_within(kRestBeforeWrite);
  pending_bytes_ += bytes;
  room_.wait(lock, [&] { return pending_bytes_ <= kMostPendingBytes; });
}

void Cache::put(SharedArtifact artifact) {
  enqueue(artifact->summary.key, artifact->hlox.size(), [&] {
    Use& use = queued_.uses[artifact->summary.key];
    ++use.misses;
    use.last = timestamp();
    queued_.artifacts[artifact->summary.key] = artifact;
  });
}

void Cache::put_shortcut(const std::string& request, Shortcut shortcut) {
  enqueue(request, shortcut.note.size(),
          [&] { queued_.shortcuts[request] = {request, timestamp(), std::move(shortcut)}; });
}

void Cache::put_failure(const std::string& request, std::string message) {
  if (message.size() > kLongestFailure) return;
  enqueue(request, message.size(), [&] { queued_.failures[request] = std::move(message); });
}

std::vector<SharedKernel> Cache::find_kernels(const std::vector<std::string>& digests) {
  std::vector<SharedKernel> found = kernels_.find(digests);
  if (std::ranges::count(found, nullptr) > 0) {
    read_store([&](Store& store) {
      store.find_kernels(digests, found);
      return true;
    });
    kernels_.put(found);
  }
  std::vector<Kernel> due;
  const int64_t long_ago = timestamp() - kKernelUseInterval.count();
  for (const SharedKernel& kernel : found) {
    if (kernel && kernel->last_used < long_ago) due.push_back(*kernel);
  }
  put_kernels(std::move(due));
  return found;
}

void Cache::put_kernels(std::vector<Kernel> kernels) {
  if (kernels.empty()) return;
  std::vector<SharedKernel> shared;
  size_t bytes = 0;
  const int64_t now = timestamp();
  for (Kernel& kernel : kernels) {
    bytes += kernel.code.size();
    kernel.last_used = now;
    shared.push_back(std::make_shared<Kernel>(std::move(kernel)));
  }
  kernels_.put(shared);

  const std::lock_guard lock(mutex_);
  if (queued_kernel_bytes_ > kMostPendingBytes) return;
  work_.ring_within(kRestBeforeWrite);
  std::ranges::move(shared, std::back_inserter(queued_.kernels));
  queued_kernel_bytes_ += bytes;
}

std::string Cache::problem() {
  const std::lock_guard lock(mutex_);
  return problem_;
}

void Cache::set_problem(const std::string& problem) {
  const std::lock_guard lock(mutex_);
  problem_ = problem;
}

/// Creates, upgrades or repairs the index, and cleans up after any process that was killed.
void Cache::prepare() {
  try {
    file_system_warning_ = check_file_system(directory_);
    if (!file_system_warning_.empty()) warn_(file_system_warning_);
    set_problem(file_system_warning_);
    salvage_entries();
  } catch (const std::exception&) {
    // The write below hits the same error, and reports it.
  }
  write({});
  const std::lock_guard lock(mutex_);
  prepared_ = true;
  room_.notify_all();
}

void Cache::write_until_closed() {
  for (bool is_last = false; !is_last;) {
    work_.wait();
    std::unique_lock lock(mutex_);
    is_last = closing_;
    const std::optional<sqlite::Corrupt> corrupt = std::exchange(corrupt_, {});
    being_written_ = std::exchange(queued_, {});
    const uint64_t batch = queued_batch_++;
    queued_kernel_bytes_ = 0;
    const size_t bytes = pending_bytes_;
    lock.unlock();
    const std::chrono::milliseconds rest(hits_.move_into(being_written_.uses));
    rest_after_hits_ = std::clamp(rest, kRestBeforeWrite, kLongestRest);
    if (corrupt) rebuild(*corrupt);
    if (corrupt || !being_written_.empty()) write(being_written_);
    lock.lock();
    pending_bytes_ -= bytes;
    being_written_ = {};
    written_batch_ = batch;
    room_.notify_all();
  }
}

void Cache::write(const Changes& changes) {
  const auto attempt = [&] {
    if (!writer_ || writer_->has_moved()) {
      writer_.emplace(directory_, size_limit_);
      writer_->remove_stray_files();
      writer_->keep_within_limit();
    }
    if (!changes.empty()) writer_->apply(changes);
  };
  try {
    try {
      attempt();
    } catch (const sqlite::Corrupt& error) {
      rebuild(error);
      attempt();
    } catch (const sqlite::DiskFull&) {
      if (!evict_from_full_disk()) throw;
      attempt();
    }
    if (!changes.adds_nothing()) set_problem(file_system_warning_);
  } catch (const std::exception& error) {
    const std::string message = fmt::format("cannot write to the cache: {}", error.what());
    // A read-only cache cannot count its hits, which is not worth a warning each time.
    if (!changes.adds_nothing() || message != problem()) warn_(message);
    set_problem(message);
    writer_.reset();
    // A reader that was opened on a full disk has mapped SQLite's locks read-only, and that mapping
    // would block every writer in this process.
    close_readers();
  }
}

/// Returns whether it evicted anything. A cache within its own limit keeps its entries, even if
/// something else has filled the disk.
bool Cache::evict_from_full_disk() {
  writer_.reset();
  const auto now = std::chrono::steady_clock::now();
  if (now < next_full_disk_eviction_) return false;
  if (auto store = Store::open_for_reading(directory_); !store || !store->exceeds(size_limit_)) {
    return false;
  }
  next_full_disk_eviction_ = now + kFullDiskEvictionInterval;
  remove_from(directory_, size_limit_, &Writer::keep_within_limit);
  next_full_disk_eviction_ = {};
  return true;
}

void Cache::rebuild(const sqlite::Corrupt& corrupt) {
  writer_.reset();
  try {
    set_index_aside(directory_, corrupt);
    salvage_entries();
  } catch (const std::exception& error) {
    warn_(fmt::format("cannot rebuild the cache's index: {}", error.what()));
  }
}

void Cache::salvage_entries() {
  if (const std::optional<int64_t> whole = salvage(directory_)) {
    warn_(
        fmt::format("the cache's index was damaged, and is set aside as {}: {} entries were whole",
                    damaged_file(directory_).string(), *whole));
  }
}

}  // namespace hlod::cache
