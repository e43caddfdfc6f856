// The processor's floating-point mode while a kernel runs.
#pragma once

#include <fpu_control.h>
#include <xmmintrin.h>

namespace hlod {

/// Puts this thread in the mode that kernels run in: denormals flushed, rounding to nearest and
/// exceptions masked. The caller's mode comes back at the end of the scope, with its status flags.
/// The x87 unit, which computes in long doubles, has a mode of its own and cannot flush.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(_mm_getcsr()) {
    if ((saved_ & ~kStatusFlags) != kMode) _mm_setcsr(kMode);
    _FPU_GETCW(saved_x87_);
    if (saved_x87_ != kX87Mode) _FPU_SETCW(kX87Mode);
  }
  ~FlushDenormals() {
    if (_mm_getcsr() != saved_) _mm_setcsr(saved_);
    if (saved_x87_ != kX87Mode) _FPU_SETCW(saved_x87_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kStatusFlags = _MM_EXCEPT_MASK;
  static constexpr unsigned kDenormalsAreZero = 0x40;
  static constexpr unsigned kMode =
      _MM_FLUSH_ZERO_ON | kDenormalsAreZero | _MM_ROUND_NEAREST | _MM_MASK_MASK;
  static constexpr fpu_control_t kX87Mode = _FPU_DEFAULT;

  unsigned saved_;
  fpu_control_t saved_x87_;
};

}  // namespace hlod
