// The select-and-scatter kernel, which computes the gradient of a max pooling.

#include <algorithm>
#include <cstring>

#include "proto/executable.pb.h"
#include "runtime/abi/sizes.h"
#include "runtime/kernels/interpreter/function.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/odometer.h"

namespace hlod {
namespace {

constexpr int64_t kSelectLanes = 128;

using Dimension = proto::SelectAndScatter::Dimension;

bool is_windowed(const Dimension& dim) {
  return dim.window() != 1 || dim.stride() != 1 || dim.padding_low() != 0 ||
         dim.source() != dim.operand();
}

void check_sizes(const std::vector<Dimension>& dims) {
  if (dims.size() > kMostAxes) refuse("the executable is damaged: a window has too many axes");
  int64_t taps = 1;
  for (const Dimension& dim : dims) {
    taps = checked_product("a select-and-scatter", {taps, dim.source(), dim.window()});
  }
}

/// The leading dimensions that no window spans are the units of work, and the trailing ones are
/// processed as vector lanes.
class SelectAndScatter final : public Kernel {
 public:
  SelectAndScatter(const proto::SelectAndScatter& spec, Isa isa)
      : dims_(spec.dims().begin(), spec.dims().end()),
        select_(decode(spec.select().body()), isa),
        scatter_(decode(spec.scatter().body()), isa),
        moves_(scatter_.result_moves(0)) {
    check_sizes(dims_);
    const ElementType type = scatter_.body().nodes[scatter_.result(0)].type;
    keep_values_ = find_primitive(isa, ScalarOp::select, type, type);
    keep_offsets_ = find_primitive(isa, ScalarOp::select, ElementType::s64, ElementType::s64);
    for (; !dims_.empty() && !is_windowed(dims_.back()); dims_.pop_back()) {
      inner_ *= dims_.back().operand();
    }
    for (; !dims_.empty() && !is_windowed(dims_.front()); dims_.erase(dims_.begin())) {
      units_ *= dims_.front().operand();
    }
    for (const Dimension& dim : dims_) {
      operand_.push_back(dim.operand());
      source_.push_back(dim.source());
      window_.push_back(dim.window());
    }
    cycles_ = units_ * product(source_) * product(window_) * (inner_ + 40);
  }

  void run(void* const* buffers, int64_t begin, int64_t end) const override {
    Registers select_registers(select_.program(), kSelectLanes);
    Registers scatter_registers(scatter_.program(), kSelectLanes);
    Ints point(dims_.size()), tap(dims_.size()), candidates;
    int64_t source = begin * product(source_) * inner_;
    for (int64_t unit = begin; unit < end; ++unit) {
      do {
        candidates.clear();
        do {
          if (const auto row = row_under(unit, point, tap)) candidates.push_back(*row * inner_);
        } while (advance(tap.data(), window_));
        for (int64_t at = 0; at < inner_ && !candidates.empty(); at += kSelectLanes) {
          const int64_t count = std::min(inner_ - at, kSelectLanes);
          int64_t chosen[kSelectLanes];
          choose(moves_.at(buffers[0], at), candidates, count, select_registers, chosen);
          add(moves_.at(buffers[2], at), moves_.at(buffers[1], source + at), chosen, count,
              scatter_registers);
        }
        source += inner_;
      } while (advance(point.data(), source_));
    }
  }

 private:
  /// Returns the operand's row under one element of the window at `point`, or nothing for padding.
  std::optional<int64_t> row_under(int64_t unit, const Ints& point, const Ints& tap) const {
    int64_t row = unit;
    for (size_t d = 0; d < dims_.size(); ++d) {
      const int64_t at = point[d] * dims_[d].stride() + tap[d] - dims_[d].padding_low();
      if (at < 0 || at >= operand_[d]) return std::nullopt;
      row = row * operand_[d] + at;
    }
    return row;
  }

  void choose(void* operand, const Ints& candidates, int64_t count, Registers& registers,
              int64_t* chosen) const {
    void* best = registers.spare();
    std::memcpy(best, moves_.at(operand, candidates[0]), count * moves_.bytes);
    std::fill_n(chosen, count, candidates[0]);
    for (const int64_t candidate : IntSpan(candidates).subspan(1)) {
      void* const arguments[] = {best, moves_.at(operand, candidate)};
      select_.apply(registers, arguments, count);
      const void* keep = registers[select_.result(0)];
      int64_t offered[kSelectLanes];
      std::fill_n(offered, count, candidate);
      keep_offsets_(chosen, keep, chosen, offered, count);
      keep_values_(best, keep, best, arguments[1], count);
    }
    for (int64_t lane = 0; lane < count; ++lane) chosen[lane] += lane;
  }

  void add(void* result, void* source, const int64_t* chosen, int64_t count,
           Registers& registers) const {
    void* const arguments[] = {registers.spare(), source};
    moves_.gather(arguments[0], result, chosen, count);
    scatter_.apply(registers, arguments, count);
    moves_.scatter(result, registers[scatter_.result(0)], chosen, count);
  }

  std::vector<Dimension> dims_;
  Ints operand_, source_, window_;
  int64_t inner_ = 1;
  Function select_, scatter_;
  const Moves& moves_;
  Primitive keep_values_, keep_offsets_;
};

}  // namespace

std::unique_ptr<Kernel> make_select_and_scatter(const proto::SelectAndScatter& spec, Isa isa) {
  return std::make_unique<SelectAndScatter>(spec, isa);
}

}  // namespace hlod
