// cuFFT's transforms along one dimension.

#include <complex>
#include <cstring>
#include <numbers>

#include "support/error.h"
#include "tests/cuda/simulator/machine.h"

namespace hlod::simulator {
namespace {

using Line = std::vector<std::complex<double>>;

constexpr size_t kWorkAreaBytes = 1024;

struct Plan {
  int type = 0;
  int64_t length = 0, batch = 0;
  int64_t input_stride = 0, input_distance = 0, output_stride = 0, output_distance = 0;
  void* workspace = nullptr;
  Handle stream = nullptr;
};

std::vector<Plan>& plans() {
  static auto* const all = new std::vector<Plan>;
  return *all;
}

/// Splits by the least prime factor of the length.
Line transform(const Line& x, int direction) {
  const size_t n = x.size();
  if (n == 1) return x;
  size_t factor = 2;
  while (n % factor != 0) ++factor;
  Line result(n);
  for (size_t first = 0; first < factor; ++first) {
    Line part;
    for (size_t i = first; i < n; i += factor) part.push_back(x[i]);
    part = transform(part, direction);
    for (size_t k = 0; k < n; ++k) {
      const double turns = static_cast<double>(k * first % n) / static_cast<double>(n);
      result[k] +=
          part[k % part.size()] * std::polar(1.0, 2 * std::numbers::pi * direction * turns);
    }
  }
  return result;
}

/// One side of a plan. A real signal has `length` samples, and its spectrum half as many and one.
template <class Real>
struct Lines {
  Lines(void* start, bool real, int64_t elements, int64_t step, int64_t apart, int64_t batch)
      : is_real(real),
        count(elements),
        stride(step),
        distance(apart),
        size(((batch - 1) * distance + (count - 1) * stride + 1) * (is_real ? 1 : 2)),
        numbers(device_array<Real>(start, size)) {
    if (pointer_to(start) % (2 * sizeof(Real)) != 0) refuse("a transform's array is misaligned");
  }

  Real* at(int64_t line, int64_t i) const {
    return numbers + (line * distance + i * stride) * (is_real ? 1 : 2);
  }

  bool is_real;
  int64_t count, stride, distance, size;
  Real* numbers;
};

template <class Real>
void execute(const Plan& plan, void* from, void* to, int direction) {
  const bool from_real = plan.type == kR2C || plan.type == kD2Z;
  const bool to_real = plan.type == kC2R || plan.type == kZ2D;
  const int64_t n = plan.length, half = n / 2 + 1;
  const Lines<Real> input(from, from_real, to_real ? half : n, plan.input_stride,
                          plan.input_distance, plan.batch);
  const Lines<Real> output(to, to_real, from_real ? half : n, plan.output_stride,
                           plan.output_distance, plan.batch);
  device_bytes(pointer_to(plan.workspace), kWorkAreaBytes);
  for (int64_t line = 0; line < plan.batch; ++line) {
    Line x(n);
    for (int64_t i = 0; i < n; ++i) {
      if (i >= input.count) {
        x[i] = std::conj(x[n - i]);
        continue;
      }
      x[i] = {input.at(line, i)[0], from_real ? 0 : input.at(line, i)[1]};
      if (to_real && 2 * i % n == 0 && x[i].imag() != 0) refuse("a spectrum is not Hermitian");
    }
    x = transform(x, direction);
    for (int64_t i = 0; i < output.count; ++i) {
      output.at(line, i)[0] = x[i].real();
      if (!to_real) output.at(line, i)[1] = x[i].imag();
    }
  }
  if (to_real) std::memset(input.numbers, 0x7f, input.size * sizeof(Real));  // As the manual warns.
}

}  // namespace

extern "C" {

Status cufftCreate(int* plan) {
  return call([&] {
    *plan = static_cast<int>(plans().size());
    plans().emplace_back();
  });
}

Status cufftDestroy(int plan) {
  return call([&] { plans().at(plan) = {}; });
}

Status cufftSetAutoAllocation(int, int allocates) { return allocates ? kInvalidValue : kSuccess; }

Status cufftMakePlanMany64(int plan, int rank, long long* lengths, long long* input_sizes,
                           long long input_stride, long long input_distance,
                           long long* output_sizes, long long output_stride,
                           long long output_distance, int type, long long batch,
                           size_t* workspace_bytes) {
  return call([&] {
    // Without sizes, the library would ignore the strides.
    if (rank != 1 || !input_sizes || !output_sizes || *lengths < 1) refuse("no such transform");
    plans().at(plan) = {type,           *lengths,      batch,          input_stride,
                        input_distance, output_stride, output_distance};
    *workspace_bytes = kWorkAreaBytes;
  });
}

Status cufftSetWorkArea(int plan, void* workspace) {
  return call([&] { plans().at(plan).workspace = workspace; });
}

Status cufftSetStream(int plan, Handle stream) {
  return call([&] { plans().at(plan).stream = stream; });
}

Status cufftXtExec(int plan, void* input, void* output, int direction) {
  return call([&] {
    const Plan own = plans().at(plan);
    const bool is_double = own.type == kD2Z || own.type == kZ2D || own.type == kZ2Z;
    Stream::of(own.stream).submit("fft", [=] {
      (is_double ? execute<double> : execute<float>)(own, input, output, direction);
    });
  });
}

}  // extern "C"

}  // namespace hlod::simulator
