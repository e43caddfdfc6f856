// cuDNN's forward convolution, with features last.

#include <array>

#include "support/error.h"
#include "tests/cuda/simulator/machine.h"

namespace hlod::simulator {
namespace {

constexpr Status kBadParameter = 2000;
constexpr size_t kWorkspaceBytes = 1024;

using Pair = std::array<int64_t, 2>;  ///< Down, and across.

/// For a filter, `batch` counts the outputs.
struct Tensor {
  int type = kDnnF32;
  int64_t batch = 0, features = 0;
  Pair sides{};

  int64_t elements() const { return batch * sides[0] * sides[1] * features; }
  int64_t at(int64_t image, int64_t row, int64_t column) const {
    return ((image * sides[0] + row) * sides[1] + column) * features;
  }
};

struct Convolution {
  Pair padding{}, stride{}, dilation{};
  int64_t groups = 1;
  bool may_use_tf32 = true;
};

struct Library {
  Handle stream = nullptr;
};

template <class T>
T& at(Handle handle) {
  return *static_cast<T*>(handle);
}

template <class T>
Status create(Handle* handle) {
  *handle = new T;
  return kSuccess;
}

Status describe(Handle handle, int format, Tensor tensor) {
  at<Tensor>(handle) = tensor;
  const bool fits = tensor.elements() > 0 && tensor.elements() <= INT32_MAX;
  return format == kFeaturesLast && fits ? kSuccess : kBadParameter;
}

bool agree(const Tensor& x, const Tensor& w, const Convolution& how, const Tensor& y) {
  for (const int d : {0, 1}) {
    const int64_t span = (w.sides[d] - 1) * how.dilation[d] + 1;
    if (y.sides[d] != 1 + (x.sides[d] + 2 * how.padding[d] - span) / how.stride[d]) return false;
  }
  return x.batch == y.batch && x.features == w.features * how.groups && y.features == w.batch;
}

template <class T>
void convolve(const Tensor& x, const void* input, const Tensor& w, const void* filters,
              const Convolution& how, const Tensor& y, void* output) {
  const T* const xs = device_array<T>(input, x.elements());
  const T* const ws = device_array<T>(filters, w.elements());
  T* const ys = device_array<T>(output, y.elements());
  const auto factor = [&](T v) -> double {
    return how.may_use_tf32 && sizeof v == 4 ? to_tf32(v) : v;
  };
  for (int64_t i = 0; i < y.elements(); ++i) {
    const int64_t feature = i % y.features, place = i / y.features;
    const int64_t column = place % y.sides[1], row = place / y.sides[1] % y.sides[0];
    const int64_t image = place / y.sides[1] / y.sides[0];
    const int64_t group = feature / (y.features / how.groups);
    double sum = 0;
    for (int64_t tap = 0; tap < w.sides[0] * w.sides[1]; ++tap) {
      const int64_t down = tap / w.sides[1], across = tap % w.sides[1];
      const int64_t r = row * how.stride[0] + down * how.dilation[0] - how.padding[0];
      const int64_t c = column * how.stride[1] + across * how.dilation[1] - how.padding[1];
      if (r < 0 || r >= x.sides[0] || c < 0 || c >= x.sides[1]) continue;
      const T* pixel = xs + x.at(image, r, c) + group * w.features;
      const T* weights = ws + w.at(feature, down, across);
      for (int64_t k = 0; k < w.features; ++k) sum += factor(pixel[k]) * factor(weights[k]);
    }
    ys[i] = sum;
  }
}

}  // namespace

extern "C" {

Status cudnnCreate(Handle* library) { return create<Library>(library); }
Status cudnnCreateTensorDescriptor(Handle* tensor) { return create<Tensor>(tensor); }
Status cudnnCreateFilterDescriptor(Handle* filter) { return create<Tensor>(filter); }
Status cudnnCreateConvolutionDescriptor(Handle* how) { return create<Convolution>(how); }
Status cudnnDestroyTensorDescriptor(Handle tensor) { return destroy<Tensor>(tensor); }
Status cudnnDestroyFilterDescriptor(Handle filter) { return destroy<Tensor>(filter); }
Status cudnnDestroyConvolutionDescriptor(Handle how) { return destroy<Convolution>(how); }

Status cudnnSetStream(Handle library, Handle stream) {
  at<Library>(library).stream = stream;
  return kSuccess;
}

Status cudnnSetTensor4dDescriptor(Handle tensor, int format, int type, int batch, int features,
                                  int height, int width) {
  return describe(tensor, format, {type, batch, features, {height, width}});
}

Status cudnnSetFilter4dDescriptor(Handle filter, int type, int format, int outputs, int features,
                                  int height, int width) {
  return describe(filter, format, {type, outputs, features, {height, width}});
}

Status cudnnSetConvolution2dDescriptor(Handle how, int padding_down, int padding_across,
                                       int stride_down, int stride_across, int dilation_down,
                                       int dilation_across, int mode, int) {
  at<Convolution>(how) = {{padding_down, padding_across},
                          {stride_down, stride_across},
                          {dilation_down, dilation_across}};
  return mode == kCrossCorrelation && std::min(padding_down, padding_across) >= 0 ? kSuccess
                                                                                  : kBadParameter;
}

Status cudnnSetConvolutionGroupCount(Handle how, int groups) {
  at<Convolution>(how).groups = groups;
  return kSuccess;
}

Status cudnnSetConvolutionMathType(Handle how, int math) {
  at<Convolution>(how).may_use_tf32 = math != kOnlyFma;
  return kSuccess;
}

Status cudnnGetConvolutionForwardWorkspaceSize(Handle, Handle input, Handle filter, Handle how,
                                               Handle output, int, size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return agree(at<Tensor>(input), at<Tensor>(filter), at<Convolution>(how), at<Tensor>(output))
             ? kSuccess
             : kBadParameter;
}

Status cudnnConvolutionForward(Handle library, const void*, Handle input, const void* x,
                               Handle filter, const void* w, Handle convolution, int,
                               void* workspace, size_t workspace_bytes, const void*, Handle output,
                               void* y) {
  return call([&] {
    const Tensor from = at<Tensor>(input), weights = at<Tensor>(filter), to = at<Tensor>(output);
    const Convolution how = at<Convolution>(convolution);
    if (workspace_bytes < kWorkspaceBytes) refuse("the workspace is too small");
    Stream::of(at<Library>(library).stream).submit("convolution", [=] {
      device_bytes(pointer_to(workspace), workspace_bytes);
      (from.type == kDnnF64 ? convolve<double> : convolve<float>)(from, x, weights, w, how, to, y);
    });
  });
}

}  // extern "C"

}  // namespace hlod::simulator
