// Adds instructions to a module that has not been flattened.
#pragma once

#include <functional>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/order.h"
#include "compiler/passes/builder.h"

namespace hlod::passes {

/// Appends instructions to a computation that may still hold tuples and calls, as Builder's cannot.
class Appender {
 public:
  Appender(hlo::Module& module, hlo::Computation& computation, hlo::OriginId origin)
      : module_(module), computation_(computation), origin_(origin) {}

  const Shape* shape(Id id) const { return computation_[id].shape; }

  Id add(Instruction instruction) {
    if (instruction.origin == hlo::kNone) instruction.origin = origin_;
    computation_.instructions.push_back(std::move(instruction));
    return computation_.size() - 1;
  }

  Id parameter(const Shape* shape, hlo::OriginId origin = hlo::kNone) {
    const int64_t number = std::ssize(computation_.parameters);
    return computation_.parameters.emplace_back(
        add({Op::parameter, shape, {}, {{Attr::index, {number}}}, {}, origin}));
  }

  Id constant(const Shape* shape, std::string bytes) {
    const int64_t literal = std::ssize(module_.literals);
    module_.literals.emplace_back(std::move(bytes));
    return add({Op::constant, shape, {}, {{Attr::literal, {literal}}}});
  }

  Id tuple(Ids members) {
    std::vector<const Shape*> shapes;
    for (const Id member : members) shapes.push_back(shape(member));
    return add({Op::tuple, module_.shapes.tuple(std::move(shapes)), std::move(members)});
  }

  Ids members(Id tuple) {
    Ids all;
    for (const Shape* member : shape(tuple)->members) {
      all.push_back(
          add({Op::get_tuple_element, member, {tuple}, {{Attr::index, {std::ssize(all)}}}}));
    }
    return all;
  }

  /// Gives `value` with each of its arrays and tokens replaced, depth first.
  Id map_leaves(Id value, const std::function<Id(Id)>& replace) {
    if (!shape(value)->is_tuple()) return replace(value);
    Ids all = members(value);
    for (Id& member : all) member = map_leaves(member, replace);
    return tuple(std::move(all));
  }

  Id zeros(const Shape* of) {
    if (of->is_token()) return add({Op::after_all, of});
    if (of->is_tuple()) {
      Ids all;
      for (const Shape* member : of->members) all.push_back(zeros(member));
      return tuple(std::move(all));
    }
    const Shape* scalar = module_.shapes.scalar(of->element);
    return add({Op::broadcast, of, {constant(scalar, std::string(scalar->bytes(), '\0'))}});
  }

  /// Goes from a whole array to this device's tile, or the other way. Each replica has its own copy
  /// of the array, so its partitions form groups of their own.
  Id move(hlo::CustomCallKind how, const hlo::Tiling& tiling, Id from, const Shape* result) {
    if (tiling.is_whole()) return from;
    Ints config = tiling.tiles;
    for (int64_t replica = 0; replica < module_.grid.replicas; ++replica) {
      for (const int64_t partition : tiling.members) {
        config.push_back(replica * module_.grid.partitions + partition);
      }
    }
    return add({Op::custom_call,
                result,
                {from},
                {{Attr::target, {custom_call_number(how)}}, {Attr::config, std::move(config)}}});
  }

 private:
  hlo::Module& module_;
  hlo::Computation& computation_;
  hlo::OriginId origin_;
};

/// Puts operands before their users again, after earlier instructions have come to use new ones.
inline void restore_order(const hlo::Module& module, hlo::Computation& computation) {
  const Ints all = counting(computation.size());
  order_instructions(module, computation, Ids(all.begin(), all.end()));
}

}  // namespace hlod::passes
