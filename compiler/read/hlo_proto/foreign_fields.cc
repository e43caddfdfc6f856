#include "compiler/read/hlo_proto/foreign_fields.h"

namespace hlod::hlo {
namespace {

/// The parser has bounded the depth of the message.
void collect_layouts(const hlo_proto::Shape& shape, std::vector<Ints>& layouts) {
  for (const hlo_proto::Shape& member : shape.members()) collect_layouts(member, layouts);
  if (shape.element_type() == static_cast<int>(ElementType::tuple)) return;
  const auto& order = shape.layout().minor_to_major();
  layouts.emplace_back(order.begin(), order.end());
}

/// `layout` moves past those that it uses.
void write_with_layouts(const Shape& shape, std::vector<Ints>::const_iterator& layout,
                        hlo_proto::Shape& message) {
  message.set_element_type(static_cast<int>(shape.element));
  message.mutable_dims()->Add(shape.dims.begin(), shape.dims.end());
  for (const Shape* member : shape.members) {
    write_with_layouts(*member, layout, *message.add_members());
  }
  if (shape.is_array()) {
    message.mutable_layout()->mutable_minor_to_major()->Add(layout->begin(), layout->end());
  }
  if (!shape.is_tuple()) ++layout;
}

}  // namespace

void read_foreign_fields(const hlo_proto::Instruction& message, StatedCall& call) {
  call.api_version = message.api_version();
  call.has_side_effect = message.has_side_effect();
  call.fixes_layouts = message.has_fixed_layouts();
  for (const auto& operand : message.operand_layouts()) {
    collect_layouts(operand, call.operand_layouts);
  }
  collect_layouts(message.shape(), call.result_layouts);
  for (const hlo_proto::ResultAlias& alias : message.result_aliases()) {
    call.aliases.push_back({{alias.result_path().begin(), alias.result_path().end()},
                            alias.operand(),
                            {alias.operand_path().begin(), alias.operand_path().end()}});
  }
}

void write_foreign_fields(const Computation& computation, const Instruction& in,
                          hlo_proto::Instruction& message) {
  const StatedCall call = state_foreign_call(computation, in);
  message.set_target(call.target);
  message.set_api_version(static_cast<int32_t>(call.api_version));
  message.set_config(call.config);
  message.set_has_side_effect(call.has_side_effect);
  message.set_has_fixed_layouts(call.fixes_layouts);
  auto layout = call.result_layouts.begin();
  write_with_layouts(*in.shape, layout, *message.mutable_shape());
  layout = call.operand_layouts.begin();
  for (const Id id : in.operands) {
    write_with_layouts(*computation[id].shape, layout, *message.add_operand_layouts());
  }
  for (const auto& [result_path, operand, operand_path] : call.aliases) {
    hlo_proto::ResultAlias& alias = *message.add_result_aliases();
    alias.mutable_result_path()->Add(result_path.begin(), result_path.end());
    alias.set_operand(operand);
    alias.mutable_operand_path()->Add(operand_path.begin(), operand_path.end());
  }
}

}  // namespace hlod::hlo
