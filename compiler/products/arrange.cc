#include "compiler/products/arrange.h"

#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/rules.h"
#include "compiler/prepare/cut.h"
#include "compiler/products/arranger.h"

namespace hlod::products {
namespace {

bool is_product(const Instruction& in) { return in.op == Op::dot || in.op == Op::convolution; }

/// Whether `x` is a constant, or its transpose, that a packed constant could replace.
bool is_own_constant(const hlo::Computation& code, Id x, std::span<const int> users) {
  while (users[x] == 1 && (code[x].op == Op::transpose || code[x].op == Op::reshape)) {
    x = code[x].operands[0];
  }
  return users[x] == 1 && code[x].op == Op::constant && byte_size(code[x].shape->element) >= 4;
}

/// The lifetime of the right factor of each product, by computation and instruction.
std::vector<std::vector<Lifetime>> find_lifetimes(const hlo::Module& module,
                                                  std::span<const int> fixed) {
  std::vector<std::vector<bool>> steady(module.computations.size());
  if (!fixed.empty()) steady.back() = prepare::find_known(module, fixed);
  for (const hlo::Computation& code : module.computations) {
    for (const Instruction& in : code.instructions) {
      if (in.op != Op::while_loop || !steady[in.calls[1]].empty()) continue;
      steady[in.calls[1]] = passes::find_invariants(module.computations[in.calls[1]]);
    }
  }
  std::vector<std::vector<Lifetime>> lifetimes;
  for (size_t number = 0; number < steady.size(); ++number) {
    const hlo::Computation& code = module.computations[number];
    std::vector<bool>& marks = steady[number];
    marks.resize(code.size());
    std::vector<int> users(code.size());
    for (const Instruction& in : code.instructions) {
      for (const Id operand : in.operands) ++users[operand];
    }
    std::vector<Lifetime>& own = lifetimes.emplace_back(code.size(), Lifetime::one_product);
    for (Id id = 0; id < code.size(); ++id) {
      if (!is_product(code[id]) || marks[id]) continue;
      if (marks[code[id].operands[1]]) own[id] = Lifetime::steady;
      if (is_own_constant(code, code[id].operands[1], users)) own[id] = Lifetime::own_constant;
    }
  }
  return lifetimes;
}

}  // namespace

void arrange(hlo::Module& module, const compiler::Options& options) {
  const auto has_product = [](const hlo::Computation& code) {
    return std::ranges::any_of(code.instructions, is_product);
  };
  if (std::ranges::none_of(module.computations, has_product)) return;

  Machine machine{.fuses = options.level != Level::eager};
  if (const auto* cpu = std::get_if<CpuTarget>(&options.target)) machine.isa = cpu->isa;
  const std::vector<std::vector<Lifetime>> lifetimes = find_lifetimes(module, options.fixed);
  const passes::Rule rules[] = {
      {"loop-invariants", Op::while_loop, passes::hoist_invariants},
      *std::ranges::find(passes::simplifications(), "merge-transposes", &passes::Rule::name)};
  passes::rewrite(module, rules, [&](Builder& b, Instruction in, hlo::ComputationId code, Id id) {
    if (!is_product(in)) return b.add(std::move(in));
    const Arranger arranger{b, machine, lifetimes[code][id]};
    if (in.op == Op::convolution) return arranger.convolution(std::move(in)).id();
    return arranger.dot({b, in.operands[0]}, {b, in.operands[1]}).id();
  });
}

}  // namespace hlod::products
