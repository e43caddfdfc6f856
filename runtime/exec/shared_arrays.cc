#include "runtime/exec/shared_arrays.h"

#include <pthread.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

namespace hlod {
namespace {

class SharedArrays {
 public:
  using Key = std::pair<size_t, size_t>;  ///< An array's size, and a hash of its bytes.

  /// It is never destroyed, since a thread may be binding while the process exits.
  static SharedArrays& instance() {
    static SharedArrays* const arrays = new SharedArrays;
    return *arrays;
  }

  /// Returns the live array that has this key. If there is none, `array` becomes that.
  std::shared_ptr<const Memory> find_or_add(Key key, const std::shared_ptr<const Memory>& array) {
    const std::lock_guard lock(mutex_);
    if (arrays_.size() >= next_sweep_) {
      std::erase_if(arrays_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * arrays_.size() + 1;
    }
    std::weak_ptr<const Memory>& known = arrays_[key];
    if (std::shared_ptr<const Memory> live = known.lock()) return live;
    known = array;
    return array;
  }

 private:
  SharedArrays() {
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const Memory>> arrays_;
  size_t next_sweep_ = 0;
};

}  // namespace

std::shared_ptr<const Memory> share_array(Memory array, size_t bytes) {
  const std::string_view content(reinterpret_cast<const char*>(array.get()), bytes);
  const auto own = std::make_shared<const Memory>(std::move(array));
  const auto found =
      SharedArrays::instance().find_or_add({bytes, std::hash<std::string_view>{}(content)}, own);
  return found == own || std::memcmp(found->get(), content.data(), bytes) == 0 ? found : own;
}

}  // namespace hlod
