#include "compiler/read/hlo_text/printer.h"

#include <fmt/core.h>

#include "compiler/ir/spelling.h"
#include "compiler/read/hlo_text/attribute_syntax.h"
#include "compiler/read/hlo_text/foreign_syntax.h"
#include "compiler/read/hlo_text/literal_syntax.h"

namespace hlod::hlo {
namespace {

std::string print_names(char prefix, const Ids& ids) {
  std::string text;
  for (const Id id : ids) text += fmt::format("{}{}{}", text.empty() ? "" : ", ", prefix, id);
  return text;
}

std::string print_arguments(const Module& module, const Instruction& instruction) {
  switch (instruction.op) {
    case Op::parameter: return std::to_string(instruction.attributes.number(Attr::index));
    case Op::constant: return print_array(*instruction.shape, module.literal(instruction));
    default: return print_names('v', instruction.operands);
  }
}

std::string print_calls(const Instruction& instruction) {
  const auto keys = callee_keys(instruction.op);
  if (instruction.op == Op::conditional) {
    return fmt::format(", {}={{{}}}", kBranchesKey, print_names('c', instruction.calls));
  }
  std::string text;
  for (size_t i = 0; i < instruction.calls.size(); ++i) {
    text += fmt::format(", {}=c{}", i < keys.size() ? keys[i] : "calls", instruction.calls[i]);
  }
  return text;
}

/// Prints an instruction from its shape on.
std::string print_definition(const Module& module, const Computation& computation,
                             const Instruction& in) {
  const std::string arguments = print_arguments(module, in);
  if (in.op == Op::foreign_call) return print_foreign_call(computation, in, arguments);
  return fmt::format("{} {}({}){}{}", to_string(*in.shape), info(in.op).name, arguments,
                     print_attributes(in), print_calls(in));
}

}  // namespace

std::string to_text(const Module& module) {
  std::string text = "HloModule module\n";
  for (size_t number = 0; number < module.computations.size(); ++number) {
    const Computation& computation = module.computations[number];
    text += fmt::format("\n{}c{} {{\n", &computation == &module.entry() ? "ENTRY " : "", number);
    for (Id id = 0; id < computation.size(); ++id) {
      text += fmt::format("  {}v{} = {}\n", id == computation.root ? "ROOT " : "", id,
                          print_definition(module, computation, computation[id]));
    }
    text += "}\n";
  }
  return text;
}

}  // namespace hlod::hlo
