#include "compiler/backend/cpu/parameterized_routine.h"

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

std::string ParameterizedRoutine::fingerprint() const {
  Ints words = {std::ssize(routine->slots), std::ssize(callees)};
  for (const plan::Routine::Slot& slot : routine->slots) {
    words.insert(words.end(), {slot.is_held() ? slot.bytes : -1, slot.argument, slot.is_written});
  }
  put_steps(routine->steps, words);
  std::string kernels;
  for (size_t i = 0; i < callees.size(); ++i) {
    const auto& [kernel, units, offsets, first_immediate] = callees[i];
    kernels += kernel.fingerprint();
    words.insert(words.end(), {static_cast<int64_t>(routine->callees[i].copied_bytes), units,
                               first_immediate, std::ssize(kernels), std::ssize(offsets)});
    words.insert(words.end(), offsets.begin(), offsets.end());
  }
  return std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t)) +
         kernels;
}

int64_t ParameterizedRoutine::nodes() const {
  int64_t count = 0;
  for (const Callee& callee : callees) count += std::ssize(callee.kernel.nest.nodes);
  return count;
}

ParameterizedRoutine parameterize(const plan::Routine& routine,
                                  std::span<const VectorLayout> layouts,
                                  std::vector<uint64_t>& immediates) {
  ParameterizedRoutine parameterized{&routine};
  for (const plan::Routine::Callee& callee : routine.callees) {
    const VectorLayout& layout = layouts[parameterized.callees.size()];
    ParameterizedRoutine::Callee& made = parameterized.callees.emplace_back();
    if (!callee.nest) continue;
    std::vector<uint64_t> own;
    made.kernel = parameterize(*callee.nest, layout, own);
    made.units = layout.units(*callee.nest);
    made.offsets.assign(own.begin(), own.begin() + std::ssize(callee.nest->addresses));
    made.first_immediate = std::ssize(immediates);
    immediates.insert(immediates.end(), own.begin(), own.end());
  }
  return parameterized;
}

}  // namespace hlod::cpu
