#include "compiler/read/hlo_text/printer.h"

#include <fmt/core.h>

#include "compiler/ir/spelling.h"
#include "compiler/read/hlo_text/attribute_syntax.h"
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

}  // namespace

std::string to_text(const Module& module) {
  std::string text = "HloModule module\n";
  for (size_t number = 0; number < module.computations.size(); ++number) {
    const Computation& computation = module.computations[number];
    text += fmt::format("\n{}c{} {{\n", &computation == &module.entry() ? "ENTRY " : "", number);
    for (Id id = 0; id < computation.size(); ++id) {
      const Instruction& instruction = computation[id];
      text += fmt::format("  {}v{} = {} {}({}){}{}\n", id == computation.root ? "ROOT " : "", id,
                          to_string(*instruction.shape), info(instruction.op).name,
                          print_arguments(module, instruction), print_attributes(instruction),
                          print_calls(instruction));
    }
    text += "}\n";
  }
  return text;
}

}  // namespace hlod::hlo
