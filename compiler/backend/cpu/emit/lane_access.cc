#include "compiler/backend/cpu/emit/lane_access.h"

#include <limits>

#include "compiler/backend/cpu/vector_layout.h"

namespace hlod::cpu {
namespace {

using llvm::Value;

/// The memory from the lowest lane of an access to its highest, as one long vector.
struct LaneRange {
  LaneRange(llvm::IRBuilderBase& ir, const LaneAccess& access, llvm::Type* element)
      : type(llvm::FixedVectorType::get(element, access.width * std::abs(access.stride))),
        places(access.width),
        lanes(type->getNumElements(), llvm::PoisonMaskElem) {
    const int64_t lowest = access.stride < 0 ? (access.width - 1) * access.stride : 0;
    start = lowest == 0 ? access.first : ir.CreateGEP(element, access.first, ir.getInt64(lowest));
    llvm::SmallVector<llvm::Constant*, 64> used(lanes.size(), ir.getFalse());
    for (int lane = 0; lane < access.width; ++lane) {
      places[lane] = static_cast<int>(lane * access.stride - lowest);
      lanes[places[lane]] = lane;
      used[places[lane]] = ir.getInt1(lane < access.lanes);
    }
    mask = llvm::ConstantVector::get(used);
  }

  llvm::FixedVectorType* type;
  llvm::SmallVector<int, 64> places;  ///< The position of each lane in the range.
  llvm::SmallVector<int, 64> lanes;   ///< The lane at each position.
  Value* start;
  llvm::Constant* mask;
};

llvm::Align alignment(const llvm::Type* type) {
  return llvm::Align(type->getScalarSizeInBits() / 8);
}

}  // namespace

llvm::Constant* first_lanes(llvm::IRBuilderBase& ir, int lanes, int width) {
  llvm::SmallVector<llvm::Constant*, 16> used;
  for (int lane = 0; lane < width; ++lane) used.push_back(ir.getInt1(lane < lanes));
  return llvm::ConstantVector::get(used);
}

/// Narrow distances let one instruction gather twice as many lanes.
Value* LaneAccess::distances(llvm::IRBuilderBase& ir) const {
  const bool narrow = !offsets && std::abs(stride) < std::numeric_limits<int32_t>::max() / width;
  llvm::SmallVector<llvm::Constant*, 16> steps;
  for (int lane = 0; lane < width; ++lane) {
    steps.push_back(llvm::ConstantInt::getSigned(ir.getIntNTy(narrow ? 32 : 64), lane * stride));
  }
  Value* regular = llvm::ConstantVector::get(steps);
  return offsets ? ir.CreateAdd(offsets, regular) : regular;
}

Value* LaneAccess::load(llvm::IRBuilderBase& ir, llvm::Type* element, Isa isa) const {
  const llvm::Align align = alignment(element);
  if (is_uniform()) return ir.CreateAlignedLoad(element, first, align);
  if (offsets || !loads_by_shuffle(stride, static_cast<int>(align.value()), isa)) {
    auto* type = llvm::FixedVectorType::get(element, width);
    return ir.CreateMaskedGather(type, ir.CreateGEP(element, first, distances(ir)), align,
                                 first_lanes(ir, lanes, width), llvm::Constant::getNullValue(type));
  }
  const LaneRange range(ir, *this, element);
  Value* all = range.mask->isAllOnesValue()
                   ? static_cast<Value*>(ir.CreateAlignedLoad(range.type, range.start, align))
                   : ir.CreateMaskedLoad(range.type, range.start, align, range.mask,
                                         llvm::Constant::getNullValue(range.type));
  return stride == 1 ? all : ir.CreateShuffleVector(all, range.places);
}

void LaneAccess::store(llvm::IRBuilderBase& ir, Value* value, Isa isa) const {
  llvm::Type* element = value->getType()->getScalarType();
  const llvm::Align align = alignment(element);
  if (is_uniform()) {
    ir.CreateAlignedStore(value, first, align);
  } else if (offsets || !stores_by_shuffle(stride, isa)) {
    ir.CreateMaskedScatter(value, ir.CreateGEP(element, first, distances(ir)), align,
                           first_lanes(ir, lanes, width));
  } else {
    const LaneRange range(ir, *this, element);
    if (stride != 1) value = ir.CreateShuffleVector(value, range.lanes);
    if (range.mask->isAllOnesValue()) {
      ir.CreateAlignedStore(value, range.start, align);
    } else {
      ir.CreateMaskedStore(value, range.start, align, range.mask);
    }
  }
}

}  // namespace hlod::cpu
