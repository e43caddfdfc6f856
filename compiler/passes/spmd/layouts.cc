#include "compiler/passes/spmd/layouts.h"

#include "compiler/passes/spmd/appender.h"
#include "support/error.h"

namespace hlod::passes {
namespace {

using NextFormat = std::vector<hlo::Format>::const_iterator;

bool any_is_reordered(const std::vector<hlo::Format>& formats, std::string_view role) {
  for (size_t i = 0; i < formats.size(); ++i) {
    if (!formats[i].problem.empty()) refuse("{}, of {} {}", formats[i].problem, role, i);
  }
  return std::ranges::any_of(formats, [](auto& format) { return !format.major_to_minor.empty(); });
}

/// The shape of a value as it lies in memory. `format` moves past those that it uses.
const Shape* stored_shape(hlo::Module& module, const Shape* shape, NextFormat& format) {
  if (shape->is_tuple()) {
    std::vector<const Shape*> members;
    for (const Shape* member : shape->members) {
      members.push_back(stored_shape(module, member, format));
    }
    return module.shapes.tuple(std::move(members));
  }
  const Ints& order = format++->major_to_minor;
  return order.empty() ? shape : module.shapes.array(shape->element, picked(shape->dims, order));
}

}  // namespace

void transpose_to_layouts(hlo::Module& module) {
  const bool reorders_parameters = any_is_reordered(module.parameter_formats, "parameter");
  if (!any_is_reordered(module.result_formats, "result") && !reorders_parameters) return;

  const hlo::Computation& old = module.entry();
  hlo::Computation entry;
  Appender out(module, entry, old[old.root].origin);
  const auto transposed = [&](Id x, Ints order) {
    if (order.empty()) return x;
    const Shape* shape =
        module.shapes.array(out.shape(x)->element, picked(out.shape(x)->dims, order));
    return out.add({Op::transpose, shape, {x}, {{Attr::dimensions, std::move(order)}}});
  };

  Ids arguments;
  auto next = module.parameter_formats.cbegin();
  for (const Id id : old.parameters) {
    auto first = next;
    const Id stored = out.parameter(stored_shape(module, old[id].shape, first), old[id].origin);
    arguments.push_back(out.map_leaves(
        stored, [&](Id x) { return transposed(x, inverse(next++->major_to_minor)); }));
  }
  const auto callee = static_cast<hlo::ComputationId>(module.computations.size()) - 1;
  const Id results = out.add({Op::call, old[old.root].shape, std::move(arguments), {}, {callee}});
  next = module.result_formats.cbegin();
  entry.root = out.map_leaves(results, [&](Id x) { return transposed(x, next++->major_to_minor); });
  module.computations.push_back(std::move(entry));
}

}  // namespace hlod::passes
