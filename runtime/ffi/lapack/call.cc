#include "runtime/ffi/lapack/call.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "support/error.h"

namespace hlod::lapack {
namespace {

constexpr int64_t kWorkAlignment = 64;

/// Returns the count that a routine has left in the first element of its working memory.
int64_t count_asked(ElementType type, const std::byte* memory) {
  if (type == ElementType::s32) return *reinterpret_cast<const int32_t*>(memory);
  if (component_type(type) == ElementType::f64) {
    return static_cast<int64_t>(*reinterpret_cast<const double*>(memory));
  }
  // A float may have rounded the count down.
  return static_cast<int64_t>(*reinterpret_cast<const float*>(memory) * (1 + 0x1p-22));
}

}  // namespace

std::byte* Call::updated(int result_number, int operand_number) const {
  std::byte *to = result(result_number), *from = operand(operand_number);
  if (to != from) std::memcpy(to, from, site_.results[result_number].bytes_each);
  return to;
}

std::byte* Call::spare(size_t bytes) {
  if (!spare_) spare_ = allocate(bytes);
  return spare_.get();
}

void Call::clear_results() const {
  for (const Array& array : site_.results)
    std::fill_n(locate(array), array.bytes_each, std::byte{});
}

void Call::operator()(std::initializer_list<Argument> arguments) {
  if (!work_memory_) allocate_work(arguments);
  invoke(arguments);
}

void Call::allocate_work(std::initializer_list<Argument> arguments) {
  using enum Argument::Kind;
  alignas(kWorkAlignment) std::byte answers[kMostArguments][16] = {};
  for (size_t i = 0; i < arguments.size(); ++i) work_[i].memory = answers[i];
  if (std::ranges::count(arguments, queried_work, &Argument::kind) > 0) invoke(arguments);

  std::array<int64_t, kMostArguments + 1> starts{};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments.begin()[i];
    int64_t count = argument.kind == Argument::Kind::work ? argument.number : 0;
    if (argument.kind == queried_work) {
      count = count_asked(argument.type, answers[i]);
      if (count < 1 || count > INT32_MAX) {
        refuse("a matrix of {} by {} is too large for {}, which counts in 32 bits", m, n,
               name_of(routine, type));
      }
      work_[i].count = static_cast<int32_t>(count);
    }
    const int64_t bytes = count * byte_size(argument.type);
    starts[i + 1] = starts[i] + (bytes / kWorkAlignment + 1) * kWorkAlignment;
  }
  work_memory_ = allocate(starts[arguments.size()]);
  for (size_t i = 0; i < arguments.size(); ++i) work_[i].memory = work_memory_.get() + starts[i];
}

void Call::invoke(std::initializer_list<Argument> arguments) {
  // The length of each character follows the declared arguments, and any more are ignored.
  std::array<uintptr_t, kMostArguments + 2> words;
  words.fill(1);
  int32_t values[kMostArguments];
  size_t count = 0;
  const auto pass = [&](const void* pointer) {
    words[count++] = reinterpret_cast<uintptr_t>(pointer);
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    using enum Argument::Kind;
    const Argument& argument = arguments.begin()[i];
    values[i] = static_cast<int32_t>(argument.number);
    if (argument.kind == value) pass(&values[i]);
    if (argument.kind == pointer) pass(argument.pointer);
    if (argument.kind == work || argument.kind == queried_work) pass(work_[i].memory);
    if (argument.kind == queried_work) pass(&work_[i].count);
  }
  std::apply(
      [&](auto... each) { reinterpret_cast<void (*)(decltype(each)...)>(site_.function)(each...); },
      words);
}

}  // namespace hlod::lapack
