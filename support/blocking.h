// Lets code that is about to wait tell the event loop whose thread it may be running on.
#pragma once

#include <functional>
#include <utility>

namespace hlod {

/// While one of these exists, the first `about_to_block` on its thread calls `on_block`.
class BlockingWatch {
 public:
  explicit BlockingWatch(std::function<void()> on_block) : on_block_(std::move(on_block)) {
    current_ = this;
  }
  BlockingWatch(const BlockingWatch&) = delete;
  ~BlockingWatch() { current_ = nullptr; }

  bool has_blocked() const { return current_ != this; }

 private:
  friend void about_to_block();

  static inline thread_local BlockingWatch* current_ = nullptr;
  std::function<void()> on_block_;
};

/// Call this before a wait, or before work that takes much longer than a cache hit.
inline void about_to_block() {
  if (BlockingWatch* watch = std::exchange(BlockingWatch::current_, nullptr)) watch->on_block_();
}

}  // namespace hlod
