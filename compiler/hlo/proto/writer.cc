#include "compiler/hlo/writer.h"

#include <climits>
#include <unordered_map>

#include "compiler/hlo/proto/fields.h"
#include "compiler/hlo/proto/wire.h"

namespace hlod::hlo {
namespace {

namespace pb = hlo_proto;

/// Never 0, which is what the entry's id reads as in a file that has lost its end.
int64_t proto_id(ComputationId id) { return id + 1; }

[[noreturn]] void refuse_too_large() {
  refuse("the module is larger than a proto's limit of 2 GiB");
}

void write_shape(const Shape& shape, pb::Shape& message) {
  message.set_element_type(static_cast<int>(shape.element));
  message.mutable_dims()->Add(shape.dims.begin(), shape.dims.end());
  for (const Shape* member : shape.members) write_shape(*member, *message.add_members());
}

/// All of an instruction but its place in the graph.
std::string write_form(const Module& module, const Instruction& instruction) {
  pb::Instruction message;
  const std::string_view opcode = info(instruction.op).name;
  message.set_opcode(opcode.data(), opcode.size());
  write_shape(*instruction.shape, *message.mutable_shape());
  write_attributes(instruction, message);
  if (instruction.op == Op::constant) {
    pb::Literal& literal = *message.mutable_literal();
    write_shape(*instruction.shape, *literal.mutable_shape());
    write_elements(instruction.shape->element, module.literal(instruction), literal);
  }
  std::string form;
  if (!message.SerializeToString(&form)) refuse_too_large();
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

  std::string computation(ComputationId id) {
    const Computation& computation = module_.computations[id];
    std::string message;
    for (Id own = 0; own < computation.size(); ++own) {
      wire::append_field(pb::Computation::kInstructionsFieldNumber,
                         instruction(computation[own], own), message);
    }
    wire::append_field(pb::Computation::kIdFieldNumber, proto_id(id), message);
    wire::append_field(pb::Computation::kRootIdFieldNumber, computation.root, message);
    return message;
  }

 private:
  /// Lasts until the next call.
  std::string_view instruction(const Instruction& in, Id id) {
    constexpr int64_t kLargestKeptConstant = 256;
    if (in.op == Op::constant && in.shape->bytes() > kLargestKeptConstant) {
      instruction_ = write_form(module_, in);
    } else {
      const auto [form, is_new] = forms_.try_emplace(&in);
      if (is_new) form->second = write_form(module_, in);
      instruction_ = form->second;
    }
    wire::append_field(pb::Instruction::kIdFieldNumber, id, instruction_);
    for (const Id operand : in.operands) {
      wire::append_field(pb::Instruction::kOperandIdsFieldNumber, operand, instruction_);
    }
    for (size_t i = 0; i < in.calls.size(); ++i) {
      const size_t place = in.op == Op::while_loop ? 1 - i : i;  // The body is first.
      wire::append_field(pb::Instruction::kCalleeIdsFieldNumber, proto_id(in.calls[place]),
                         instruction_);
    }
    return instruction_;
  }

  const Module& module_;
  std::unordered_map<const Instruction*, std::string, SameForm, SameForm> forms_;
  std::string instruction_;
};

}  // namespace

std::string write_proto(const Module& module) {
  ProtoWriter writer(module);
  std::string message;
  const auto count = static_cast<ComputationId>(module.computations.size());
  for (ComputationId id = 0; id < count; ++id) {
    wire::append_field(pb::Module::kComputationsFieldNumber, writer.computation(id), message);
  }
  wire::append_field(pb::Module::kEntryIdFieldNumber, proto_id(count - 1), message);
  if (message.size() > INT_MAX) refuse_too_large();
  return message;
}

}  // namespace hlod::hlo
