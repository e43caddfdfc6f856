#include "runtime/kernels/attention/problem.h"

#include <cstring>

#include "proto/executable.pb.h"
#include "runtime/abi/element_type.h"
#include "runtime/cpu/memory.h"
#include "support/error.h"

namespace hlod::attention {
namespace {

void require_sound(bool holds) {
  if (!holds) refuse("the executable is damaged: an attention kernel has impossible operands");
}

Element element_of(ElementType type) {
  switch (type) {
    case ElementType::bf16: return Element::bf16;
    case ElementType::f16: return Element::f16;
    case ElementType::pred: return Element::pred;
    default: require_sound(type == ElementType::f32); return Element::f32;
  }
}

}  // namespace

Problem::Problem(const proto::Attention& spec, int operands, Isa isa)
    : routines(isa == Isa::avx512 ? avx512_routines
               : isa == Isa::avx2 ? avx2_routines
                                  : portable_routines),
      causal(spec.causal()) {
  require_sound(spec.operands_size() == operands && spec.operands(kQuery).dims_size() == 5 &&
                spec.operands(kValue).dims_size() == 4);
  for (const proto::Attention::Operand& operand : spec.operands()) {
    const auto type = static_cast<ElementType>(operand.type());
    View& view = views_.emplace_back(View{element_of(type)});
    require_sound(operand.strides_size() <= std::ssize(view.strides) &&
                  std::ranges::all_of(operand.dims(), [](int64_t size) { return size > 0; }));
    view.offset = operand.offset() * byte_size(type);
    for (int d = 0; d < operand.strides_size(); ++d) {
      view.strides[d] = operand.strides(d) * byte_size(type);
    }
  }
  const auto &query = spec.operands(kQuery).dims(), &value = spec.operands(kValue).dims();
  queries = query[1];
  heads_each = query[2];
  group = query[3];
  depth = query[4];
  keys = value[1];
  value_depth = value[3];
  heads = query[0] * heads_each;
  rows = queries * group;
  panels = Split::at_most({0, rows}, kSide, kGrain);
}

const char* Problem::start_of(void* const* buffers, int operand, int64_t head) const {
  const View& view = views_[operand];
  return static_cast<const char*>(buffers[operand]) + view.offset +
         head / heads_each * view.strides[0] + head % heads_each * view.strides[2];
}

Rows Problem::by_query(void* const* buffers, int operand, int64_t head, Range range) const {
  const auto& [element, offset, strides] = views_[operand];
  const bool is_mask = operand == kBias || operand == kMask;
  Rows found;
  found.element = element;
  found.count = range.size();
  found.length = operand == kQuery ? depth : operand == kGradient ? value_depth : 1;
  found.offset = 0;
  found.step = strides[4];
  found.ahead = (is_mask ? 1 : divide_up(kSide, group)) * strides[1];
  const char* position = start_of(buffers, operand, head) + range.begin / group * strides[1];
  for (int64_t i = 0, member = range.begin % group; i < found.count; ++i) {
    found.starts[i] = position + member * strides[3];
    if (++member < group) continue;
    member = 0;
    position += strides[1];
  }
  return found;
}

Rows Problem::by_key(void* const* buffers, int operand, int64_t head, Range range) const {
  const auto& [element, offset, strides] = views_[operand];
  Rows found;
  found.element = element;
  found.count = range.size();
  found.length = operand == kKey ? depth : value_depth;
  found.offset = 0;
  found.step = strides[3];
  found.ahead = kSide * strides[1];
  const int64_t stride = strides[1];
  const char* start = start_of(buffers, operand, head) + range.begin * stride;
  for (int64_t i = 0; i < range.size(); ++i) found.starts[i] = start + i * stride;
  return found;
}

float Problem::scalar(void* const* buffers, int operand) const {
  float value = 0;
  std::memcpy(&value, start_of(buffers, operand, 0), sizeof value);
  return value;
}

bool Problem::is_uniform(int operand) const { return views_[operand].strides == View{}.strides; }

int64_t Problem::product_cycles(int64_t features) const {
  constexpr int64_t kCyclesPerHead = 300, kRowsPerKeyRead = 3;
  const int64_t seen = visible({0, keys}, rows).size();
  return heads * (kCyclesPerHead + (rows + kRowsPerKeyRead) * seen * divide_up(features, kGrain));
}

Matrix Workspace::matrix(int64_t rows, int64_t columns) {
  const int64_t step = round_up(columns, kGrain) | kGrain;
  return {take(rows * step), step};
}

Matrix Workspace::block(int64_t lines) { return {take(round_up(lines, kGrain) * kSide), kSide}; }

float* Workspace::take(int64_t floats) {
  thread_local std::vector<Memory> buffers;
  if (taken_ == buffers.size()) buffers.emplace_back();
  Memory& buffer = buffers[taken_++];
  const size_t bytes = floats * sizeof(float);
  if (!buffer || buffer.get_deleter().bytes < bytes) buffer = allocate(bytes);
  return reinterpret_cast<float*>(buffer.get());
}

}  // namespace hlod::attention
