#include "proto/progress_page.h"

#include <sys/mman.h>

#include <array>
#include <atomic>

#include "support/error.h"

namespace hlod {

/// Each new name goes into the next slot, and is complete before `current` points to it.
struct ProgressPage::Page {
  using Name = std::array<std::atomic<char>, 24>;

  std::array<Name, 64> slots;
  std::atomic<size_t> current;
  std::atomic<double> fraction;
};

Descriptor ProgressPage::make_file() {
  Descriptor file(::memfd_create("hlod-progress", MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), sizeof(Page)) != 0) {
    fail(Fault::environment, "cannot make a worker's shared memory: {}", describe_errno());
  }
  return file;
}

ProgressPage::ProgressPage(const Descriptor& file)
    : page_(nullptr, [](Page* page) { ::munmap(page, sizeof(Page)); }) {
  void* mapped = ::mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped == MAP_FAILED) {
    fail(Fault::environment, "cannot map a worker's shared memory: {}", describe_errno());
  }
  page_.reset(static_cast<Page*>(mapped));
}

void ProgressPage::set(std::string_view phase, double fraction) {
  const size_t next = (page_->current + 1) % page_->slots.size();
  Page::Name& name = page_->slots[next];
  for (size_t i = 0; i < name.size(); ++i) {
    name[i].store(i < phase.size() ? phase[i] : '\0', std::memory_order_relaxed);
  }
  page_->fraction = fraction;
  page_->current = next;
}

WorkerProgress ProgressPage::read() const {
  WorkerProgress progress{.fraction = page_->fraction};
  // A crashing worker may have written garbage here, so only printable characters are kept.
  for (const char letter : page_->slots[page_->current % page_->slots.size()]) {
    if (letter >= ' ' && letter <= '~') progress.phase += letter;
  }
  return progress;
}

}  // namespace hlod
