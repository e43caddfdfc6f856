#include "runtime/kernels/gemm/window.h"

#include <algorithm>
#include <utility>

#include "proto/executable.pb.h"
#include "runtime/kernels/gemm/workspace.h"
#include "support/error.h"

namespace hlod::gemm {
namespace {

/// Runs shorter than this spend too much time on setting up their pointers, so they are joined.
constexpr int64_t kLongRun = 64;

Range interior_of(const Window::Axis& axis) {
  const int64_t last_origin = axis.input - 1 - (axis.kernel - 1) * axis.kernel_dilation;
  if (axis.input_dilation > 1 || last_origin + axis.padding < 0) return {};
  return {divide_up(std::max<int64_t>(axis.padding, 0), axis.stride),
          std::min((last_origin + axis.padding) / axis.stride + 1, axis.output)};
}

}  // namespace

Window::Window(const proto::Convolution& spec, int64_t run_features) : run_length(run_features) {
  const Axis batch{spec.batch(), 1, spec.batch(), 1, 0, 1, 1};
  const Axis features{spec.features(), spec.features(), 1, 1, 0, 1, 1};
  axes.push_back(spec.features_first() ? features : batch);
  for (const auto& d : spec.spatial()) {
    if (std::min({d.input(), d.kernel(), d.output(), d.stride(), d.input_dilation(),
                  d.kernel_dilation()}) < 1) {
      refuse("spatial dimension {} of a convolution has a size, stride or dilation below 1",
             axes.size() - 1);
    }
    axes.push_back({d.input(), d.kernel(), d.output(), d.stride(), d.padding_low(),
                    d.input_dilation(), d.kernel_dilation()});
  }

  if (spec.features_first()) axes.push_back(batch);

  int64_t step = spec.features_first() ? 1 : spec.features();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    axis->step = step;
    axis->interior = interior_of(*axis);
    step *= axis->input;
    rows *= axis->output;
    runs *= axis->kernel;
  }

  if (spec.features_first()) {
    const auto stays_inside = [](const Axis& axis) { return axis.interior.size() == axis.output; };
    if (spec.groups() != 1 || !std::ranges::all_of(axes, stays_inside)) {
      refuse("a convolution with its features first has groups or padding");
    }
    Axis& along = axes[axes.size() - 2];
    run_length = std::exchange(along.kernel, 1);
    run_step = along.kernel_dilation * along.step;
    runs /= run_length;
    return;
  }

  Axis& last = axes.back();
  joined = spec.groups() == 1 && run_features < kLongRun && last.kernel > 1 &&
           last.input_dilation == 1 && last.kernel_dilation == 1;
  if (joined) {
    runs /= last.kernel;
    run_length *= last.kernel;
    last.input *= run_features;
    last.stride *= run_features;
    last.padding *= run_features;
    last.kernel = last.step = 1;
  }
}

void Window::slice(int64_t most_length, int64_t most_runs) {
  run_groups = Split::at_most({0, runs}, std::clamp<int64_t>(most_runs, 1, kMostRuns));
  run_pieces = Split::at_most({0, run_length}, most_length);
}

}  // namespace hlod::gemm
