#include "compiler/explain/describe/xla_proto.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "compiler/explain/describe/costs.h"
#include "compiler/ir/custom_calls.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/read/hlo_proto/fields.h"
#include "compiler/read/hlo_proto/literals.h"
#include "compiler/read/hlo_proto/wire.h"
#include "support/text.h"

namespace hlod::compiler {
namespace {

using hlo::Computation;
using hlo::ComputationId;
using hlo::Id;
using hlo::Instruction;
using hlo::Op;

/// XLA prints no constant that has more.
constexpr int64_t kMostPrintedElements = 10;
constexpr size_t kLongestStem = 64;

/// A ragged dot, and a product of packed factors, have their kernels' forms, for which XLA has no
/// dimension numbers.
bool is_custom_call_to_xla(const Instruction& in) {
  return in.op == Op::custom_call || in.op == Op::fma || in.op == Op::ragged_dot ||
         has(in.op, hlo::internal) || in.attributes.number(hlo::Attr::terms) != 0 ||
         in.attributes.number(hlo::Attr::panel_columns) != 0;
}

/// Names a fusion after its root, and after the costliest kind of op that feeds it.
std::string stem_of_fusion(const Computation& code) {
  const Id root = code[code.root].op == Op::tuple ? code[code.root].operands.back() : code.root;
  const auto rank = [](const Instruction& in) {
    return int{is_transcendental(in.op)} + int{has(in.op, hlo::elementwise)};
  };
  const auto others = std::span(code.instructions).first(root);
  const auto costliest = std::ranges::max_element(others, {}, rank);
  const bool is_notable = costliest != others.end() && rank(*costliest) > 0;
  return (is_notable ? kind_of_work(*costliest) + "_" : "") + kind_of_work(code[root]) + "_fusion";
}

std::string stem_of(const hlo::Module& module, const Instruction& in) {
  std::string stem = kind_of_work(in);
  if (in.op == Op::fusion) stem = stem_of_fusion(module.computations[in.calls[0]]);
  if (in.op == Op::parameter && in.origin != hlo::kNone) stem = module.origins[in.origin].op_name;
  stem.resize(std::min(stem.size(), kLongestStem));
  std::ranges::replace_if(stem, [](unsigned char c) { return !std::isalnum(c) && c != '-'; }, '_');
  stem.erase(0, stem.find_first_not_of("_-0123456789"));
  return stem.empty() ? std::string(info(in.op).name) : stem;
}

void write_row_major(const hlo::Shape& shape, hlo_proto::Shape& message) {
  message.set_element_type(static_cast<int>(shape.element));
  for (const hlo::Shape* member : shape.members) write_row_major(*member, *message.add_members());
  if (!shape.is_array()) return;
  message.mutable_dims()->Add(shape.dims.begin(), shape.dims.end());
  message.mutable_is_dynamic()->Resize(shape.rank(), false);
  hlo_proto::Layout& layout = *message.mutable_layout();
  for (int d = shape.rank(); d-- > 0;) layout.add_minor_to_major(d);
}

/// XLA packs the elements of sub-byte types in ways that vary, so those are left out too.
void write_if_small(std::string_view elements, const hlo::Shape& shape,
                    hlo_proto::Instruction& out) {
  if (shape.elements() > kMostPrintedElements || is_sub_byte(shape.element)) return;
  const auto [field, packing] = hlo::elements_field(shape.element);
  std::string packed, literal;
  append_packed(elements, packing, packed);
  hlo::wire::append_field(field, packed, literal);
  out.mutable_literal()->ParseFromString(literal);
  write_row_major(shape, *out.mutable_literal()->mutable_shape());
}

class XlaWriter {
 public:
  XlaWriter(const FusedModule& fused, const InstructionTexts& names,
            const InstructionTexts& configs)
      : fused_(fused), module_(fused.module), names_(names), configs_(configs) {}

  void write(hlo_proto::Module& message) const {
    for (ComputationId id = 0; id < std::ssize(module_.computations); ++id) {
      const Computation& code = module_.computations[id];
      hlo_proto::Computation& out = *message.add_computations();
      out.set_id(proto_id(id));
      out.set_root_id(proto_id(id, code.root));
      for (Id own = 0; own < code.size(); ++own) {
        out.add_instructions(instruction(id, own).SerializeAsString());
        label_callees(code[own], names_[id][own], message);
      }
    }
    message.set_entry_id(message.computations().rbegin()->id());
    message.set_entry_name("main");
    message.mutable_computations()->rbegin()->set_name(message.entry_name());
  }

 private:
  static int64_t proto_id(ComputationId computation) { return computation + 1; }
  static int64_t proto_id(ComputationId computation, Id id) {
    return proto_id(computation) << 32 | id;
  }

  static void label_callees(const Instruction& in, const std::string& name,
                            hlo_proto::Module& all) {
    for (size_t i = 0; i < in.calls.size(); ++i) {
      hlo_proto::Computation& callee = *all.mutable_computations(in.calls[i]);
      if (!callee.name().empty()) continue;
      callee.set_is_fused(in.op == Op::fusion);
      if (in.op == Op::while_loop) {
        callee.set_name(name + (i == 0 ? ".condition" : ".body"));
      } else {
        callee.set_name(in.calls.size() == 1 ? name + ".body" : fmt::format("{}.body{}", name, i));
      }
    }
  }

  hlo_proto::Instruction instruction(ComputationId computation, Id id) const {
    const Computation& code = module_.computations[computation];
    const Instruction& in = code[id];
    hlo_proto::Instruction out;
    out.set_id(proto_id(computation, id));
    out.set_name(names_[computation][id]);
    for (const Id operand : in.operands) out.add_operand_ids(proto_id(computation, operand));
    for (const ComputationId callee : in.calls) out.add_callee_ids(proto_id(callee));
    // A proto lists the body before the condition.
    if (in.op == Op::while_loop) out.mutable_callee_ids()->SwapElements(0, 1);

    if (const auto given = fused_.laid_out.find(id);
        &code == &module_.entry() && given != fused_.laid_out.end()) {
      *out.mutable_shape() = *given->second;
    } else {
      write_row_major(*in.shape, *out.mutable_shape());
    }
    if (is_custom_call_to_xla(in)) {
      out.set_opcode("custom-call");
      out.set_target(as_utf8(kind_of_work(in)));
      out.set_api_version(in.op == Op::foreign_call ? hlo::foreign_call_of(in).api_version : 1);
      out.set_has_side_effect(hlo::is_foreign_effect(in));
    } else {
      out.set_opcode(kind_of_work(in));
      hlo::write_attributes(in, out);
    }
    // XLA insists on these even where they are empty, as they are for scalars.
    if (in.op == Op::convolution || in.op == Op::reduce_window || in.op == Op::select_and_scatter) {
      out.mutable_window();
    }
    if (in.op == Op::pad) out.mutable_padding();
    if (in.op == Op::fusion) out.set_fusion_kind("kLoop");
    if (in.op == Op::constant) write_if_small(module_.literal(in), *in.shape, out);
    out.set_config(configs_[computation][id]);
    if (in.origin != hlo::kNone && in.op != Op::constant && in.op != Op::get_tuple_element) {
      const hlo::Origin& origin = module_.origins[in.origin];
      out.mutable_metadata()->set_op_name(as_utf8(origin.op_name));
      out.mutable_metadata()->set_source_file(as_utf8(origin.source_file));
      out.mutable_metadata()->set_source_line(origin.source_line);
    }
    return out;
  }

  const FusedModule& fused_;
  const hlo::Module& module_;
  const InstructionTexts& names_;
  const InstructionTexts& configs_;
};

}  // namespace

std::string kind_of_work(const Instruction& in) {
  switch (in.op) {
    case Op::reshape: return "bitcast";  // It never moves data.
    case Op::custom_call: return std::string(custom_call_of(in).name);
    case Op::foreign_call: return hlo::foreign_target(in);
    case Op::exchange:
      return std::string(info(static_cast<Op>(in.attributes.number(hlo::Attr::collective))).name);
    default: return std::string(info(in.op).name);
  }
}

InstructionTexts name_instructions(const hlo::Module& module) {
  InstructionTexts names(module.computations.size());
  std::unordered_map<std::string, int> counts;
  // The entry goes first, so that its names have the smallest numbers.
  for (size_t id = names.size(); id-- > 0;) {
    for (const Instruction& in : module.computations[id].instructions) {
      const std::string stem = stem_of(module, in);
      names[id].push_back(fmt::format("{}.{}", stem, ++counts[stem]));
    }
  }
  return names;
}

void write_for_xla(const FusedModule& fused, const InstructionTexts& names,
                   const InstructionTexts& configs, hlo_proto::Module& message) {
  XlaWriter(fused, names, configs).write(message);
}

}  // namespace hlod::compiler
