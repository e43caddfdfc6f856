#include "compiler/read/hlo_proto/writer.h"

#include <climits>
#include <unordered_map>

#include "compiler/read/hlo_proto/fields.h"
#include "compiler/read/hlo_proto/foreign_fields.h"
#include "compiler/read/hlo_proto/literals.h"
#include "compiler/read/hlo_proto/wire.h"

namespace hlod::hlo {
namespace {

namespace pb = hlo_proto;

/// No id is 0, because that is what the entry's id reads as in a file that is cut off.
int64_t proto_id(ComputationId id) { return id + 1; }

[[noreturn]] void refuse_too_large() {
  refuse("the module is larger than a proto's limit of 2 GiB");
}

void write_shape(const Shape& shape, pb::Shape& message) {
  message.set_element_type(static_cast<int>(shape.element));
  message.mutable_dims()->Add(shape.dims.begin(), shape.dims.end());
  for (const Shape* member : shape.members) write_shape(*member, *message.add_members());
}

/// Appends `inner` as a field of `message`.
void append_message(int field, const GappedProto& inner, GappedProto& message) {
  wire::append_varint(wire::bytes_tag(field), message.bytes);
  wire::append_varint(inner.size(), message.bytes);
  for (const GappedProto::Gap& gap : inner.gaps) {
    message.gaps.push_back({message.bytes.size() + gap.position, gap.elements, gap.packing});
  }
  message.bytes += inner.bytes;
  message.missing += inner.missing;
}

GappedProto write_literal(const Literal& elements, ElementType element, const pb::Shape& shape) {
  constexpr size_t kSmallestGap = 64 << 10;
  const auto [field, packing] = elements_field(element);
  const size_t size = packed_size(elements, packing);
  GappedProto literal;
  wire::append_field(pb::Literal::kShapeFieldNumber, shape.SerializeAsString(), literal.bytes);
  wire::append_varint(wire::bytes_tag(field), literal.bytes);
  wire::append_varint(size, literal.bytes);
  if (elements.size() < kSmallestGap) {
    append_packed(elements, packing, literal.bytes);
  } else {
    literal.gaps.push_back({literal.bytes.size(), elements, packing});
    literal.missing = size;
  }
  return literal;
}

/// Writes all of an instruction's fields except the ids of itself, its operands and its callees.
GappedProto write_form(const Module& module, const Computation& computation,
                       const Instruction& instruction) {
  pb::Instruction message;
  const std::string_view opcode = info(instruction.op).name;
  message.set_opcode(opcode.data(), opcode.size());
  if (instruction.op == Op::foreign_call) {
    write_foreign_fields(computation, instruction, message);
  } else {
    write_shape(*instruction.shape, *message.mutable_shape());
    write_attributes(instruction, message);
  }
  GappedProto form;
  if (!message.SerializeToString(&form.bytes)) refuse_too_large();
  if (instruction.op == Op::constant) {
    const Literal& elements = module.literals[instruction.attributes.number(Attr::literal)];
    append_message(pb::Instruction::kLiteralFieldNumber,
                   write_literal(elements, instruction.shape->element, message.shape()), form);
  }
  return form;
}

struct SameForm {
  size_t operator()(const Instruction* in) const { return hash_of_form(*in); }
  bool operator()(const Instruction* a, const Instruction* b) const {
    return a->op == b->op && a->shape == b->shape && a->attributes == b->attributes;
  }
};

class ProtoWriter {
 public:
  explicit ProtoWriter(const Module& module) : module_(module) {}

  GappedProto computation(ComputationId id) {
    const Computation& computation = module_.computations[id];
    GappedProto message;
    for (Id own = 0; own < computation.size(); ++own) {
      append_message(pb::Computation::kInstructionsFieldNumber, instruction(computation, own),
                     message);
    }
    wire::append_field(pb::Computation::kIdFieldNumber, proto_id(id), message.bytes);
    wire::append_field(pb::Computation::kRootIdFieldNumber, computation.root, message.bytes);
    return message;
  }

 private:
  /// The result is valid until the next call.
  const GappedProto& instruction(const Computation& computation, Id id) {
    constexpr int64_t kLargestKeptConstant = 256;
    const Instruction& in = computation[id];
    // A foreign call's fields also depend on the shapes of its operands.
    if (in.op == Op::foreign_call ||
        (in.op == Op::constant && in.shape->bytes() > kLargestKeptConstant)) {
      instruction_ = write_form(module_, computation, in);
    } else {
      const auto [form, is_new] = forms_.try_emplace(&in);
      if (is_new) form->second = write_form(module_, computation, in);
      instruction_ = form->second;
    }
    wire::append_field(pb::Instruction::kIdFieldNumber, id, instruction_.bytes);
    for (const Id operand : in.operands) {
      wire::append_field(pb::Instruction::kOperandIdsFieldNumber, operand, instruction_.bytes);
    }
    for (size_t i = 0; i < in.calls.size(); ++i) {
      // A proto lists the body before the condition.
      const size_t place = in.op == Op::while_loop ? 1 - i : i;
      wire::append_field(pb::Instruction::kCalleeIdsFieldNumber, proto_id(in.calls[place]),
                         instruction_.bytes);
    }
    return instruction_;
  }

  const Module& module_;
  std::unordered_map<const Instruction*, GappedProto, SameForm, SameForm> forms_;
  GappedProto instruction_;
};

}  // namespace

GappedProto write_gapped_proto(const Module& module) {
  ProtoWriter writer(module);
  GappedProto message;
  const auto count = static_cast<ComputationId>(module.computations.size());
  for (ComputationId id = 0; id < count; ++id) {
    append_message(pb::Module::kComputationsFieldNumber, writer.computation(id), message);
  }
  wire::append_field(pb::Module::kEntryIdFieldNumber, proto_id(count - 1), message.bytes);
  if (message.size() > INT_MAX) refuse_too_large();
  return message;
}

std::string write_proto(const Module& module) {
  const GappedProto proto = write_gapped_proto(module);
  std::string message;
  message.reserve(proto.size());
  size_t copied = 0;
  for (const auto& [position, elements, packing] : proto.gaps) {
    message.append(proto.bytes, copied, position - copied);
    copied = position;
    append_packed(elements, packing, message);
  }
  message.append(proto.bytes, copied);
  return message;
}

}  // namespace hlod::hlo
