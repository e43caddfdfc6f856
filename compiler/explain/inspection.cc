#include "compiler/explain/inspection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "compiler/plan/plan.h"
#include "runtime/abi/matmul.h"

namespace hlod::compiler {
namespace {

using plan::Plan;
using plan::Step;

constexpr size_t kBuffersShown = 10;

std::string_view name_of(ScalarOp op) {
  for (const hlo::OpInfo& row : hlo::all_ops()) {
    if (row.scalar == op) return row.name;
  }
  if (is_comparison(op)) return "compare";
  return op == ScalarOp::multiply_add ? "multiply-add" : op == ScalarOp::index ? "iota" : "";
}

/// Such as "[512] reducing [256]: subtract, multiply x2, add".
std::string work_of(const Nest& nest) {
  std::vector<std::pair<std::string_view, int>> counts;
  for (const Node& node : nest.nodes) {
    const std::string_view name = name_of(node.op);
    if (name.empty()) continue;
    const auto seen = std::ranges::find(counts, name, &std::pair<std::string_view, int>::first);
    ++(seen == counts.end() ? counts.emplace_back(name, 0) : *seen).second;
  }
  std::vector<std::string> ops;
  for (const auto& [name, count] : counts) {
    ops.push_back(count == 1 ? std::string(name) : fmt::format("{} x{}", name, count));
  }
  if (ops.empty()) ops.emplace_back("move");
  const IntSpan extents = nest.extents;
  std::string text = fmt::format("[{}]", fmt::join(extents.first(nest.parallel_axes), ","));
  if (!nest.accumulators.empty()) {
    text += fmt::format(" reducing [{}]", fmt::join(extents.subspan(nest.parallel_axes), ","));
  }
  return fmt::format("{}: {}", text, fmt::join(ops, ", "));
}

/// The arrays that a library call writes.
std::string work_of(const Plan& plan, const Step& call) {
  std::vector<std::string> written;
  for (const plan::Use& use : call.uses) {
    const plan::Buffer& buffer = plan.buffers[use.buffer];
    if (use.writes && buffer.shape) written.push_back(to_string(*buffer.shape));
  }
  return fmt::format("{}", fmt::join(written, ", "));
}

Inspection::Kernel describe_call(const Plan& plan, const Step& call) {
  const plan::Kernel& kernel = plan.kernels[call.kernel];
  if (kernel.on_host) {
    return {"on the host", kernel.nest ? work_of(*kernel.nest)
                                       : fmt::format("{} {}", kernel.name, work_of(plan, call))};
  }
  if (kernel.nest) return {kernel.generated ? "generated" : "interpreted", work_of(*kernel.nest)};
  if (kernel.routine) {
    return {"generated", fmt::format("loop of {} kernels", kernel.routine->callees.size())};
  }
  if (kernel.spec.has_copy()) return {"copy", fmt::format("{} bytes", kernel.spec.copy().bytes())};
  if (kernel.spec.has_matmul()) {
    const proto::Matmul& matmul = kernel.spec.matmul();
    const bool is_narrow = factor_type(matmul) != static_cast<ElementType>(matmul.type());
    return {"matmul",
            fmt::format("{} of [{},{}] by [{},{}]{}{}",
                        product(Ints(matmul.batch().begin(), matmul.batch().end())), matmul.m(),
                        matmul.k(), matmul.k(), matmul.n(),
                        is_narrow ? fmt::format(" in {}", info(factor_type(matmul)).name) : "",
                        matmul.epilogue().adds_bias() ? " with a bias" : "")};
  }
  return {std::string(kernel.name), work_of(plan, call)};
}

std::string_view kind_of(const plan::Buffer& buffer) {
  switch (buffer.space) {
    case proto::Place::PARAMETER: return "argument";
    case proto::Place::RESULT: return "result";
    case proto::Place::CONSTANT: return "constant";
    case proto::Place::LOCAL: return "local";
    case proto::Place::REPLICA: return "replica";
    default: return "scratch";
  }
}

/// Kernels are numbered as they first appear, as in the executable.
void print(const Plan& plan, const plan::Block& block, size_t indent,
           std::map<plan::KernelId, int>& numbers, std::string& text) {
  for (const Step& step : block) {
    text.append(indent, ' ');
    if (step.kind == Step::Kind::call) {
      const Inspection::Kernel kernel = describe_call(plan, step);
      const int number = numbers.emplace(step.kernel, numbers.size()).first->second;
      text += fmt::format("kernel {}: {} {} ", number, kernel.kind, kernel.work);
      for (const plan::Use& use : step.uses) {
        const plan::Buffer& buffer = plan.buffers[use.buffer];
        text += fmt::format(" {}b{}({} {})", use.writes ? "->" : "", use.buffer, kind_of(buffer),
                            buffer.at);
      }
    } else if (step.kind == Step::Kind::pipeline) {
      text += fmt::format("pipeline of {} parts, {} at once", step.parts, step.parts_at_once);
    } else if (step.trips) {
      text += fmt::format("loop of {} trips", *step.trips);
    } else {
      text += fmt::format("{} on b{}", step.kind == Step::Kind::loop ? "loop" : "branch",
                          step.uses[0].buffer);
    }
    text += '\n';
    for (const plan::Block& inner : step.blocks) {
      if (&inner != &step.blocks.front()) text.append(indent, ' ').append("--\n");
      print(plan, inner, indent + 2, numbers, text);
    }
  }
}

}  // namespace

std::map<std::string, int64_t> count_ops(const hlo::Module& module) {
  std::map<std::string, int64_t> counts;
  for (const hlo::Computation& computation : module.computations) {
    for (const hlo::Instruction& in : computation.instructions)
      ++counts[std::string(info(in.op).name)];
  }
  return counts;
}

void describe_plan(const hlo::Module& module, const Plan& plan, Inspection& out) {
  for (const ArrayType& type : plan.parameters) out.parameters.push_back(to_string(type));
  for (const ArrayType& type : plan.results) out.results.push_back(to_string(type));
  out.argument_bytes = total_bytes(plan.parameters);
  out.result_bytes = total_bytes(plan.results);
  out.scratch_bytes = plan.scratch_bytes;
  out.constant_bytes = std::ssize(plan.constants);

  std::set<std::pair<int64_t, plan::BufferId>> largest_first;
  std::map<plan::KernelId, std::pair<const Step*, int64_t>> callers;
  for_each_step(plan.entry, [&](const Step& step) {
    if (step.kind != Step::Kind::call) return;
    ++callers.try_emplace(step.kernel, &step, 0).first->second.second;
    for (const plan::Use& use : step.uses) {
      const plan::Buffer& buffer = plan.buffers[use.buffer];
      if (buffer.shape && buffer.space != proto::Place::LOCAL)
        largest_first.emplace(-buffer.bytes, use.buffer);
    }
  });
  for (const auto& [order, id] : largest_first) {
    if (out.largest_buffers.size() == kBuffersShown) break;
    const plan::Buffer& buffer = plan.buffers[id];
    out.largest_buffers.push_back({to_string(*buffer.shape), buffer.bytes,
                                   std::string(kind_of(buffer)),
                                   describe(module, {.origin = buffer.origin})});
  }

  std::multimap<double, Inspection::Kernel, std::greater<>> by_cost;
  for (const auto& [id, caller] : callers) {
    const plan::Kernel& kernel = plan.kernels[id];
    const double cost = std::max(kernel.calls, 1.0) * static_cast<double>(kernel.cycles);
    by_cost.emplace(cost, describe_call(plan, *caller.first))->second.steps = caller.second;
  }
  for (auto& [cost, kernel] : by_cost) out.kernels.push_back(std::move(kernel));
}

std::string to_text(const Plan& plan) {
  std::string text;
  std::map<plan::KernelId, int> numbers;
  print(plan, plan.entry, 0, numbers, text);
  return text;
}

}  // namespace hlod::compiler
