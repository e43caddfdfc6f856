// Calls a Fortran routine on one problem of a batch after another. Every argument of such a routine
// is a pointer, so this works by the sizes of elements and needs no template.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "runtime/abi/lapack.h"
#include "runtime/cpu/memory.h"

namespace hlod::lapack {

/// An operand or a result.
struct Array {
  ArrayType type;
  size_t buffer;
  int64_t bytes_each;  ///< For one problem.
};

/// What does not change from one run of a call to the next.
struct Site {
  Problem problem;
  void* function;
  std::vector<Array> operands, results;
};

struct Argument {
  enum class Kind { value, pointer, work, queried_work, omitted };

  // NOLINTBEGIN(google-explicit-constructor)
  /// Passes an integer or a character, which is the first byte of an integer, by reference.
  Argument(int64_t number) : kind(Kind::value), number(number) {}
  Argument(void* pointer) : kind(Kind::pointer), pointer(pointer) {}
  // NOLINTEND(google-explicit-constructor)
  Argument(Kind kind, ElementType type, int64_t count) : kind(kind), type(type), number(count) {}

  Kind kind;
  ElementType type = ElementType::s32;
  int64_t number = 0;
  void* pointer = nullptr;
};

/// Working memory of this many elements.
inline Argument work(ElementType type, int64_t count) {
  return {Argument::Kind::work, type, count};
}
/// Two arguments: working memory of the size that the routine asks for, and that size.
inline Argument work(ElementType type) { return {Argument::Kind::queried_work, type, 0}; }
/// Leaves an argument out unless `is_wanted`.
inline Argument only_if(bool is_wanted, Argument argument) {
  if (!is_wanted) argument.kind = Argument::Kind::omitted;
  return argument;
}

/// One thread's calls. They share their working memory.
class Call : public Problem {
 public:
  Call(const Site& site, void* const* buffers)
      : Problem(site.problem), site_(site), buffers_(buffers) {}

  void move_to(int64_t index) { index_ = index; }

  std::byte* operand(int number) const { return locate(site_.operands[number]); }
  std::byte* result(int number) const { return locate(site_.results[number]); }
  /// Returns a result that starts as a copy of an operand.
  std::byte* updated(int result, int operand) const;
  std::byte* updated(int number) const { return updated(number, number); }
  int32_t* info() const { return reinterpret_cast<int32_t*>(locate(site_.results.back())); }
  const Ints& operand_dims(int number) const { return site_.operands[number].type.dims; }

  /// Returns memory that lasts as long as this object, and is the same for every problem.
  std::byte* spare(size_t bytes);
  void clear_results() const;

  /// Calls the routine. Every call must have the same sizes.
  void operator()(std::initializer_list<Argument> arguments);

 private:
  static constexpr size_t kMostArguments = 18;

  std::byte* locate(const Array& array) const {
    return static_cast<std::byte*>(buffers_[array.buffer]) + index_ * array.bytes_each;
  }
  void invoke(std::initializer_list<Argument> arguments);
  void allocate_work(std::initializer_list<Argument> arguments);

  struct Work {
    std::byte* memory = nullptr;
    int32_t count = -1;  ///< This value asks the routine for a count.
  };

  const Site& site_;
  void* const* buffers_;
  int64_t index_ = 0;
  Work work_[kMostArguments];  ///< By the argument's position.
  Memory work_memory_, spare_;
};

}  // namespace hlod::lapack
