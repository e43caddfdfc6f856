#include "compiler/read/mlir/bytecode/reader.h"

#include <memory>
#include <utility>

#include "compiler/read/mlir/bytecode/container.h"
#include "compiler/read/mlir/bytecode/decoder.h"
#include "compiler/read/mlir/bytecode/locations.h"
#include "compiler/read/mlir/bytecode/op_attributes.h"

namespace hlod::mlir {
namespace bytecode {
namespace {

/// The bits of the byte that says which parts an op has.
enum OpPart : uint8_t {
  kHasDictionary = 0x01,
  kHasResults = 0x02,
  kHasOperands = 0x04,
  kHasSuccessors = 0x08,
  kHasRegions = 0x10,
  kHasUseListOrders = 0x20,
  kHasProperties = 0x40,
};

/// Skips the order in which MLIR keeps the uses of some of `values` values, which means nothing to
/// the program.
void skip_use_list_orders(size_t values, Cursor& in) {
  for (size_t left = values > 1 ? in.count() : 1; left > 0; --left) {
    if (values > 1) in.varint();
    for (uint64_t uses = in.flagged().value; uses > 0; --uses) in.varint();
  }
}

class Reader {
 public:
  Reader(std::string_view bytes, Context& context)
      : file_(read_container(bytes)),
        context_(context),
        decoder_(file_, context),
        locations_(file_, decoder_, context),
        attributes_(file_, decoder_, context),
        unclaimed_(file_.operations.rest().size()) {}

  const Operation& read_module() {
    Cursor in = file_.operations;
    const Region top = read_block(in);
    in.expect_end("the ops");
    if (top.operation_count == 1 && top.first_operation->name == "builtin.module") {
      return *top.first_operation;
    }
    return *context_.make(Operation{.name = "builtin.module",
                                    .regions = {context_.make(top), 1},
                                    .place = file_.operations.place()});
  }

 private:
  /// An operand is the index of a slot. Each region reserves slots for the values that it defines,
  /// after those of the regions around it, and frees them at its end.
  struct Scope {
    size_t first = 0;  ///< The slot that index 0 means. An isolated region starts again from 0.
    size_t next = 0;   ///< The slot of the next value that this region defines.
  };

  static constexpr Value kUndefined = -1;

  /// Counts ops, regions or values before memory is allocated for them. Each has a byte of its own,
  /// so together they cannot outnumber the bytes. Checking each count against the bytes that remain
  /// would not be enough, since every level of nesting could claim those again.
  size_t claim(uint64_t count, const Cursor& in) {
    if (count > unclaimed_) in.damaged("it has too few bytes for {} more ops or values", count);
    unclaimed_ -= count;
    return count;
  }

  void define(ValueRange values, const Cursor& in) {
    if (values.size > slots_.size() - scope_.next) {
      in.damaged("a region has more values than it declares");
    }
    for (int32_t i = 0; i < values.size; ++i) slots_[scope_.next++] = values[i];
  }

  Value read_operand(Cursor& in) {
    const uint64_t index = in.varint();
    if (index >= slots_.size() - scope_.first || slots_[scope_.first + index] == kUndefined) {
      in.refuse(fmt::format("value {} is used before it is defined", index));
    }
    return slots_[scope_.first + index];
  }

  void read_arguments(Region& region, Cursor& in) {
    const std::span locations = context_.allocate<const Location*>(in.count());
    region.arguments = {context_.value_count(), static_cast<int32_t>(locations.size())};
    region.argument_locations = locations;
    for (const Location*& location : locations) {
      const auto [type, has_location] =
          file_.version >= kOptionalArgumentLocations ? in.flagged() : Flagged{in.varint(), true};
      context_.add_value(&decoder_.type(in, type));
      location = has_location ? locations_.read(in) : nullptr;
    }
    define(region.arguments, in);
    if (file_.version >= kUseListOrders && in.byte()) skip_use_list_orders(locations.size(), in);
  }

  Region read_block(Cursor& in) {
    const auto [count, has_arguments] = in.flagged();
    const std::span operations = context_.allocate<Operation>(claim(count, in));
    Region region{.first_operation = operations.data(), .operation_count = operations.size()};
    if (has_arguments) read_arguments(region, in);
    for (Operation& operation : operations) read_operation(*std::construct_at(&operation), in);
    return region;
  }

  Region read_region(bool is_isolated, Cursor& in) {
    const uint64_t blocks = in.varint();
    if (blocks == 0) return {};
    if (blocks > 1) in.refuse(fmt::format("a region has {} blocks, but may have only one", blocks));
    const size_t first_slot = slots_.size();
    const Scope outer = std::exchange(
        scope_, {.first = is_isolated ? first_slot : scope_.first, .next = first_slot});
    slots_.resize(first_slot + claim(in.varint(), in), kUndefined);
    const Region region = read_block(in);
    slots_.resize(first_slot);
    scope_ = outer;
    return region;
  }

  std::span<const Region> read_regions(bool is_function, Cursor& in) {
    if (++depth_ > kMaxNesting) {
      in.refuse(fmt::format("regions nest more than {} deep", kMaxNesting));
    }
    const auto [count, is_isolated] = in.flagged();
    const std::span regions = context_.allocate<Region>(claim(count, in));
    const auto read_all = [&, is_isolated = is_isolated](Cursor& from) {
      for (Region& region : regions) region = read_region(is_isolated || is_function, from);
    };
    // Isolated regions have a section of their own, so that a reader could skip them.
    if (is_isolated && file_.version >= kRegionSections) {
      uint8_t id = 0;
      Cursor section = in.section(id);
      read_all(section);
      section.expect_end("an op's regions");
    } else {
      read_all(in);
    }
    --depth_;
    return regions;
  }

  void read_operation(Operation& op, Cursor& in) {
    op.place = in.place();
    const OpAttributes::Kind& kind = attributes_.read_kind(in);
    op.name = kind.name;
    const uint8_t parts = in.byte();
    op.location = locations_.read(in);
    op.attributes = attributes_.read(kind, parts & kHasDictionary, parts & kHasProperties, in);
    op.results.first = context_.value_count();
    if (parts & kHasResults) {
      op.results.size = static_cast<int32_t>(in.count());
      for (int32_t i = 0; i < op.results.size; ++i) context_.add_value(&decoder_.type(in));
    }
    if (parts & kHasOperands) {
      const std::span operands = context_.allocate<Value>(in.count());
      for (Value& operand : operands) operand = read_operand(in);
      op.operands = operands;
    }
    if (parts & kHasSuccessors) in.refuse("an op branches to a block, which StableHLO never does");
    if (parts & kHasUseListOrders) skip_use_list_orders(op.results.size, in);
    if (parts & kHasRegions) op.regions = read_regions(op.name == "func.func", in);
    // This comes last, so that an op's regions cannot use its results.
    define(op.results, in);
  }

  const Container file_;
  Context& context_;
  Decoder decoder_;
  Locations locations_;
  OpAttributes attributes_;
  std::vector<Value> slots_;
  Scope scope_;
  size_t unclaimed_;
  int depth_ = 0;
};

}  // namespace
}  // namespace bytecode

bool is_bytecode(std::string_view bytes) { return bytes.starts_with(bytecode::kMagic); }

const Operation& read_bytecode(std::string_view bytes, Context& context) {
  return bytecode::Reader(bytes, context).read_module();
}

}  // namespace hlod::mlir
