#include "compiler/backend/cpu/general_routine.h"

namespace hlod::cpu {
namespace {

void put_steps(const plan::Block& block, Ints& words) {
  words.push_back(std::ssize(block));
  for (const plan::Step& step : block) {
    words.insert(words.end(), {static_cast<int64_t>(step.kind), step.kernel, std::ssize(step.uses),
                               std::ssize(step.blocks)});
    for (const plan::Use& use : step.uses) words.push_back(use.buffer);
    for (const plan::Block& inner : step.blocks) put_steps(inner, words);
  }
}

}  // namespace

std::string GeneralRoutine::fingerprint() const {
  Ints words = {std::ssize(routine->slots), std::ssize(works)};
  for (const plan::Routine::Slot& slot : routine->slots) {
    words.insert(words.end(), {slot.is_held() ? slot.bytes : -1, slot.argument, slot.is_written});
  }
  put_steps(routine->steps, words);
  std::string kernels;
  for (size_t i = 0; i < works.size(); ++i) {
    const auto& [kernel, units, offsets, first_immediate] = works[i];
    kernels += kernel.fingerprint();
    words.insert(words.end(), {static_cast<int64_t>(routine->works[i].copied_bytes), units,
                               first_immediate, std::ssize(kernels), std::ssize(offsets)});
    words.insert(words.end(), offsets.begin(), offsets.end());
  }
  return std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)) +
         kernels;
}

int64_t GeneralRoutine::nodes() const {
  int64_t count = 0;
  for (const Work& work : works) count += std::ssize(work.kernel.nest.nodes);
  return count;
}

GeneralRoutine generalise(const plan::Routine& routine, std::span<const VectorLayout> layouts,
                          std::vector<uint64_t>& immediates) {
  GeneralRoutine general{&routine};
  for (const plan::Routine::Work& work : routine.works) {
    const VectorLayout& layout = layouts[general.works.size()];
    GeneralRoutine::Work& made = general.works.emplace_back();
    if (!work.nest) continue;
    std::vector<uint64_t> own;
    made.kernel = generalise(*work.nest, layout, own);
    made.units = layout.units(*work.nest);
    made.offsets.assign(own.begin(), own.begin() + std::ssize(work.nest->addresses));
    made.first_immediate = std::ssize(immediates);
    immediates.insert(immediates.end(), own.begin(), own.end());
  }
  return general;
}

}  // namespace hlod::cpu
