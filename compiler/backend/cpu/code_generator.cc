#include "compiler/backend/cpu/code_generator.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/backend/cpu/emit/library_calls.h"
#include "compiler/backend/kernel_batch.h"
#include "compiler/plan/code_size.h"
#include "compiler/plan/fusion/nest_builder.h"
#include "runtime/abi/cycles.h"

namespace hlod::cpu {

/// The functions that some kernels need, and how each kernel calls one.
struct CodeGenerator::Functions {
  std::vector<ParameterizedKernel> nests;
  std::vector<ParameterizedRoutine> routines;
  /// For now, each `entry` is an index into `nests` or `routines`.
  std::vector<proto::Generated> calls;
};

CodeGenerator::Functions CodeGenerator::find_functions(const plan::Plan& plan) const {
  Functions functions;
  std::unordered_map<std::string, size_t> nest_positions, routine_positions;
  const auto position_of = [](auto parameterized, auto& distinct, auto& positions) {
    const auto [found, is_new] = positions.emplace(parameterized.fingerprint(), distinct.size());
    if (is_new) distinct.push_back(std::move(parameterized));
    return found->second;
  };
  for (const plan::Kernel& kernel : plan.kernels) {
    if (!kernel.generated) continue;
    proto::Generated& call = functions.calls.emplace_back();
    std::vector<uint64_t> immediates;
    if (const std::optional<Nest>& nest = kernel.nest) {
      const VectorLayout layout = layout_of(*nest);
      call.set_entry(
          position_of(parameterize(*nest, layout, immediates), functions.nests, nest_positions));
      call.set_units(layout.units(*nest));
      call.set_cycles(cycles_of(*nest, layout));
    } else if (const std::optional<plan::Routine>& routine = kernel.routine) {
      std::vector<VectorLayout> layouts;
      for (const plan::Routine::Callee& callee : routine->callees) {
        layouts.push_back(callee.nest ? layout_of(*callee.nest) : VectorLayout());
      }
      call.set_entry(position_of(parameterize(*routine, layouts, immediates), functions.routines,
                                 routine_positions));
      call.set_units(1);
      call.set_cycles(kCyclesOfLoop);
    }
    call.mutable_immediates()->Add(immediates.begin(), immediates.end());
  }
  return functions;
}

VectorLayout CodeGenerator::layout_of(const Nest& nest) const {
  const auto found = tuned_.empty() ? tuned_.end() : tuned_.find(plan::fingerprint(nest));
  return found == tuned_.end() ? choose_layout(nest, isa_) : found->second;
}

void CodeGenerator::use_layout(const Nest& nest, const VectorLayout& layout) {
  tuned_[plan::fingerprint(nest)] = layout;
}

bool CodeGenerator::can_generate(const Nest& nest) const {
  // Fusion stays below this, but a reducer is as large as the module makes it.
  constexpr int64_t kLargestCode = 2400;
  if (plan::code_size(nest) > kLargestCode) return false;
  return std::ranges::all_of(nest.nodes, [&](const Node& node) {
    return can_emit_node(node,
                         node.used().empty() ? node.type : nest.nodes[node.used().back()].type,
                         codegen::machine_of(isa_));
  });
}

int64_t CodeGenerator::parts(const Nest& nest) const { return layout_of(nest).parts(nest); }

std::string CodeGenerator::generate(plan::Plan& plan, compiler::KernelStore* store,
                                    const compiler::ProgressListener& on_progress) const {
  auto [nests, routines, calls] = find_functions(plan);
  const std::string machine = {static_cast<char>(isa_), static_cast<char>(effort_)};
  std::vector<compiler::KernelRequest> requests;
  for (const ParameterizedKernel& kernel : nests) {
    requests.push_back({"cpu" + machine + kernel.fingerprint(), cycles_per_vector(kernel.nest),
                        [&kernel, this] { return machine_code(kernel, isa_, effort_); }});
  }
  for (const ParameterizedRoutine& routine : routines) {
    requests.push_back({"routine" + machine + routine.fingerprint(), routine.nodes(),
                        [&routine, this] { return machine_code(routine, isa_, effort_); }});
  }
  std::string bytes;
  std::vector<size_t> entries;
  for (const std::string& function : compiler::find_or_compile(requests, store, on_progress)) {
    bytes.resize((bytes.size() + kCodeAlignment - 1) / kCodeAlignment * kCodeAlignment);
    entries.push_back(bytes.size());
    bytes += function;
  }
  auto call = calls.begin();
  for (plan::Kernel& kernel : plan.kernels) {
    if (!kernel.generated) continue;
    call->set_entry(entries[call->entry() + (kernel.routine ? nests.size() : 0)]);
    *kernel.spec.mutable_generated() = std::move(*call++);
  }
  return bytes;
}

std::string CodeGenerator::listing(const plan::Plan& plan) const {
  const Functions functions = find_functions(plan);
  return llvm_ir(functions.nests, functions.routines, isa_);
}

}  // namespace hlod::cpu
