#include "runtime/exec/binding.h"

#include <algorithm>

#include "runtime/exec/shared_arrays.h"

namespace hlod {

std::vector<Result> prepare(const Executable& preparation, std::span<void* const> fixed,
                            Residence device) {
  std::vector<Argument> arguments;
  arguments.reserve(fixed.size());
  for (size_t i = 0; i < fixed.size(); ++i) {
    arguments.push_back({preparation.parameters()[i], fixed[i]});
  }
  // It draws no random numbers, so any seed will do.
  return preparation.run(arguments, /*seed=*/0, device);
}

Binding::Binding(const Program& program, const Executable* preparation,
                 std::span<const int> positions, std::span<const Argument> fixed, Residence arrays,
                 std::shared_ptr<const void> owner)
    : owner_(std::move(owner)), positions_(positions.begin(), positions.end()) {
  for (const Argument& argument : fixed) {
    const size_t bytes = argument.type.bytes();
    const auto begin = reinterpret_cast<uintptr_t>(argument.data);
    if (bytes > 0) borrowed_.push_back({begin, begin + bytes});
    void*& address = fixed_.emplace_back(const_cast<void*>(argument.data));
    if (arrays == program.residence()) continue;
    address = copies_.emplace_back(program.allocate(bytes)).get();
    program.copy_from_host(address, argument.data, bytes);
  }
  std::ranges::sort(borrowed_, {}, &Interval::begin);
  for (size_t i = 1; i < borrowed_.size(); ++i) {
    borrowed_[i].end = std::max(borrowed_[i].end, borrowed_[i - 1].end);
  }

  if (!preparation) return;
  for (Result& result : prepare(*preparation, fixed_, program.residence())) {
    const size_t bytes = preparation->results()[prepared_.size()].bytes();
    prepared_.push_back(program.residence() == Residence::host
                            ? share_array(std::move(result.memory), bytes)
                            : std::make_shared<const Memory>(std::move(result.memory)));
  }
}

std::vector<void*> Binding::complete(std::span<void* const> others) const {
  std::vector<void*> all;
  all.reserve(others.size() + fixed_.size() + prepared_.size());
  auto other = others.begin();
  for (size_t i = 0; i < fixed_.size(); ++i) {
    while (std::ssize(all) < positions_[i]) all.push_back(*other++);
    all.push_back(fixed_[i]);
  }
  all.insert(all.end(), other, others.end());
  for (const auto& memory : prepared_) all.push_back(memory->get());
  return all;
}

bool Binding::overlaps(Extent extent) const {
  const auto begin = reinterpret_cast<uintptr_t>(extent.data());
  const auto past =
      std::ranges::lower_bound(borrowed_, begin + extent.size(), {}, &Interval::begin);
  return past != borrowed_.begin() && std::prev(past)->end > begin;
}

}  // namespace hlod
