#include "sdk/pjrt/module.h"

#include <algorithm>

#include "runtime/abi/array_type.h"

namespace hlod::pjrt {
namespace {

void collect_leaves(const hlo::Shape& shape, std::vector<const hlo::Shape*>& found) {
  if (!is_tuple(shape)) found.push_back(&shape);
  for (const hlo::Shape& member : shape.members()) collect_leaves(member, found);
}

/// Frameworks abort on an array without a layout, and ours are all row-major.
void lay_out(hlo::Shape& shape) {
  shape.clear_layout();
  for (hlo::Shape& member : *shape.mutable_members()) lay_out(member);
  if (is_tuple(shape) || is_token(shape)) return;
  hlo::Layout& layout = *shape.mutable_layout();
  for (int dim = shape.dims_size(); dim-- > 0;) layout.add_minor_to_major(dim);
}

/// Adds the places, among all the parameters' leaves, that a list of aliases or donors names.
template <class List>
void add_donated(std::string_view bytes, pb::Signature& signature) {
  const std::vector<const hlo::Shape*> all = parameter_leaves(signature.shape());
  const auto list = parse<List>(bytes);
  for (const auto& entry : list.entries()) {
    const auto member = [](const auto& shapes, int64_t index) {
      if (index < 0 || index >= shapes.size()) refuse("a donation names no parameter");
      return &shapes[index];
    };
    const hlo::Shape* shape = member(signature.shape().parameters(), entry.parameter());
    for (const int64_t index : entry.path()) shape = member(shape->members(), index);
    for (const hlo::Shape* leaf : leaves(*shape)) {
      signature.add_donated(std::ranges::find(all, leaf) - all.begin());
    }
  }
}

/// Whether the eager level spends no pass over memory on it.
bool is_free(std::string_view opcode) {
  constexpr std::string_view kFree[] = {"parameter", "constant",  "tuple",   "get-tuple-element",
                                        "call",      "broadcast", "reshape", "transpose",
                                        "slice",     "iota"};
  return std::ranges::find(kFree, opcode) != std::end(kFree);
}

}  // namespace

bool is_tuple(const hlo::Shape& shape) {
  return shape.element_type() == static_cast<int>(ElementType::tuple);
}

bool is_token(const hlo::Shape& shape) {
  return shape.element_type() == static_cast<int>(ElementType::token);
}

std::vector<const hlo::Shape*> leaves(const hlo::Shape& shape) {
  std::vector<const hlo::Shape*> found;
  collect_leaves(shape, found);
  return found;
}

std::vector<const hlo::Shape*> parameter_leaves(const hlo::ProgramShape& shape) {
  std::vector<const hlo::Shape*> found;
  for (const hlo::Shape& parameter : shape.parameters()) collect_leaves(parameter, found);
  return found;
}

pb::Signature signature_of(const hlo::Module& module) {
  pb::Signature signature;
  signature.set_name(module.name());
  hlo::ProgramShape& shape = *signature.mutable_shape() = module.shape();
  for (hlo::Shape& parameter : *shape.mutable_parameters()) lay_out(parameter);
  lay_out(*shape.mutable_result());
  add_donated<pb::Aliases>(module.aliases(), signature);
  add_donated<pb::Donors>(module.donors(), signature);
  return signature;
}

std::string_view default_level(const hlo::Module& module) {
  // Code generation takes milliseconds. The interpreter takes a fraction of a microsecond for each
  // instruction, and a pass over memory that fusion would save.
  constexpr int kFewInstructions = 96;
  constexpr int kFewPasses = 24;
  constexpr int64_t kCheapElements = 1 << 20;

  int instructions = 0;
  for (const hlo::Computation& each : module.computations()) {
    instructions += each.instructions_size();
  }
  if (instructions > kFewInstructions) return "2";
  int passes = 0;
  int64_t elements = 0;
  for (const hlo::Computation& computation : module.computations()) {
    for (const std::string& bytes : computation.instructions()) {
      const auto instruction = parse<hlo::Instruction>(bytes);
      if (instruction.opcode() == "while") return "2";
      if (is_free(instruction.opcode())) continue;
      const auto& dims = instruction.shape().dims();
      const int64_t own = product(Ints(dims.begin(), dims.end()));
      ++passes;
      elements += own;
    }
  }
  // The results have to be written at any level. Any other array may be one that fusion never
  // stores.
  for (const hlo::Shape* result : leaves(module.shape().result())) {
    elements -= product(Ints(result->dims().begin(), result->dims().end()));
  }
  return passes <= kFewPasses && elements <= kCheapElements ? "eager" : "2";
}

bool is_library_call(const hlo::Module& module) {
  // JAX leaves its own frames out, so such a module has one stack at most: that of the call.
  std::string_view name = module.name();
  const hlo::StackFrames& stack = module.stack_frames();
  if (!name.starts_with("jit_")) return false;
  for (int i = 0; i < stack.frames_size(); ++i) {
    if (stack.frames(i).caller_id() != i) return false;
  }
  // So has a user's function of one line, but that is on the stack, and gave the module its name.
  name.remove_prefix(4);
  return std::ranges::none_of(stack.functions(), [&](std::string_view function) {
    function.remove_prefix(function.rfind('.') + 1);
    return name == (function == "<lambda>" ? "_lambda" : function);
  });
}

}  // namespace hlod::pjrt
