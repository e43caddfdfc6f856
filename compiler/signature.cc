#include "compiler/signature.h"

#include <algorithm>
#include <map>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/origins.h"
#include "proto/signature.pb.h"
#include "support/error.h"

namespace hlod::compiler {
namespace {

/// Writes a shape as a framework sees it, which undoes passes::transpose_to_layouts(). Frameworks
/// abort on an array that has no layout. This drops the formats that it uses, if there are any.
void write_laid_out(const hlo::Shape& shape, std::span<const hlo::Format>& formats,
                    hlo_proto::Shape& message) {
  message.set_element_type(static_cast<int>(shape.element));
  if (shape.is_tuple()) {
    for (const hlo::Shape* member : shape.members) {
      write_laid_out(*member, formats, *message.add_members());
    }
    return;
  }
  Ints order;
  if (!formats.empty()) {
    order = formats.front().major_to_minor;
    formats = formats.subspan(1);
  }
  if (shape.is_token()) return;
  if (order.empty()) order = counting(shape.rank());
  for (const int64_t position : inverse(order)) message.add_dims(shape.dims[position]);
  message.mutable_is_dynamic()->Resize(shape.rank(), false);
  message.mutable_layout()->mutable_minor_to_major()->Add(order.rbegin(), order.rend());
}

void write_tiling(const hlo::Tiling& tiling, hlo_proto::Sharding& message) {
  if (tiling.members.empty()) return;
  const int64_t parts = product(tiling.tiles) * tiling.terms;
  const int64_t copies = std::ssize(tiling.members) / parts;
  if (tiling.terms == std::ssize(tiling.members))
    return message.set_kind(hlo_proto::Sharding::UNREDUCED);
  message.set_kind(hlo_proto::Sharding::TILED);
  message.mutable_tiles()->Add(tiling.tiles.begin(), tiling.tiles.end());
  if (tiling.terms > 1) {
    message.add_tiles(tiling.terms);
    message.add_extra_dims(hlo_proto::Sharding::UNREDUCED);
    if (copies > 1) message.add_extra_dims(hlo_proto::Sharding::REPLICATED);
  }
  if (copies > 1) message.add_tiles(copies);
  message.set_last_dim_replicates(copies > 1 && tiling.terms == 1);
  for (int64_t part = 0; part < parts; ++part) {
    for (int64_t copy = 0; copy < copies; ++copy) {
      message.add_devices(tiling.members[copy * parts + part]);
    }
  }
}

void write_tilings(const hlo::Shape& shape, const std::vector<hlo::Tiling>& tilings,
                   hlo_proto::Sharding& message) {
  if (!shape.is_tuple()) return write_tiling(tilings.front(), message);
  message.set_kind(hlo_proto::Sharding::TUPLE);
  for (const hlo::Tiling& tiling : tilings) write_tiling(tiling, *message.add_members());
  if (tilings.empty()) message.add_members();  // XLA gives an empty tuple one sharding.
}

/// Finds which of the parameters' arrays and tokens the donations cover.
class DonatedLeaves {
 public:
  explicit DonatedLeaves(const hlo::Module& module) {
    for (const hlo::Id id : module.entry().parameters) {
      all_.members.push_back(module.entry()[id].shape);
    }
    if (module.donations.empty()) return;
    // A range adds one where it starts and takes one away where it ends.
    Ints changes(starts_of(all_).back() + 1);
    for (const auto& [parameter, path] : module.donations) {
      const hlo::Shape* shape = &all_;
      int64_t first = 0, end = 0;
      for (size_t step = 0; step <= path.size(); ++step) {
        const int64_t index = step == 0 ? parameter : path[step - 1];
        if (index < 0 || index >= std::ssize(shape->members)) {
          refuse("the module donates parameter {}, or a part of it, but has no such", parameter);
        }
        end = first + starts_of(*shape)[index + 1];
        first += starts_of(*shape)[index];
        shape = shape->members[index];
      }
      ++changes[first];
      --changes[end];
    }
    for (int64_t place = 0, covering = 0; place + 1 < std::ssize(changes); ++place) {
      if ((covering += changes[place]) > 0) places.push_back(place);
    }
  }

  Ints places;

 private:
  /// Where each member's leaves begin among a tuple's, and where the last ends.
  const Ints& starts_of(const hlo::Shape& tuple) {
    Ints& starts = starts_[&tuple];
    if (!starts.empty()) return starts;
    starts.push_back(0);
    for (const hlo::Shape* member : tuple.members) {
      starts.push_back(starts.back() + std::ssize(leaves_and_tokens(member)));
    }
    return starts;
  }

  hlo::Shape all_;  ///< The parameters, as the members of one tuple.
  std::map<const hlo::Shape*, Ints> starts_;
};

}  // namespace

std::string write_signature(const hlo::Module& module,
                            const std::optional<passes::Partitioning>& tilings) {
  const hlo::Computation& entry = module.entry();
  google::protobuf::Arena arena;
  auto& signature = *google::protobuf::Arena::CreateMessage<v1::Signature>(&arena);
  signature.set_name(module.name);
  std::span<const hlo::Format> parameters = module.parameter_formats;
  std::span<const hlo::Format> results = module.result_formats;
  for (const hlo::Format& each : parameters) signature.add_parameter_memories(each.memory_kind);
  for (const hlo::Format& each : results) signature.add_result_memories(each.memory_kind);
  for (size_t i = 0; i < entry.parameters.size(); ++i) {
    const hlo::Shape& shape = *entry[entry.parameters[i]].shape;
    write_laid_out(shape, parameters, *signature.mutable_shape()->add_parameters());
    signature.mutable_shape()->add_parameter_names(fmt::format("p{}", i));
    if (tilings) write_tilings(shape, tilings->parameters[i], *signature.add_parameter_shardings());
  }
  const hlo::Shape& result = *entry[entry.root].shape;
  write_laid_out(result, results, *signature.mutable_shape()->mutable_result());
  if (tilings) {
    write_tilings(result, tilings->results, *signature.mutable_result_sharding());
    for (const auto& [number, tiling] : tilings->groups) {
      v1::Signature::Group& group = *signature.add_groups();
      group.set_number(number);
      write_tiling(tiling, *group.mutable_sharding());
    }
  }
  const DonatedLeaves donated(module);
  signature.mutable_donated()->Add(donated.places.begin(), donated.places.end());
  signature.set_calls_host(calls_host(module));
  signature.set_has_foreign_calls(std::ranges::any_of(module.computations, [](const auto& each) {
    return std::ranges::count(each.instructions, hlo::Op::foreign_call, &hlo::Instruction::op) > 0;
  }));
  signature.set_has_effects(!find_effects(module).back().empty());
  write_origins(module, signature);
  return signature.SerializeAsString();
}

}  // namespace hlod::compiler
