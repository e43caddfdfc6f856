#include "compiler/ir/custom_calls.h"

#include <algorithm>
#include <array>

#include "compiler/ir/foreign_call.h"
#include "compiler/ir/shape_rules/rules.h"
#include "support/numbers.h"

namespace hlod::hlo {
namespace {

using namespace rules;
using enum Config;
using K = CustomCallKind;

constexpr int kVar = OpInfo::kVariadic;

// Executables store these by name, so the order is free to change. docs/ops.md says where the
// meaning of each AwsNeuron call comes from.
// clang-format off
constexpr CustomCall kCustomCalls[] = {
    {"Sharding",                        K::identity,            1,  ignored,   identity},
    {"LayoutConstraint",                K::identity,            1,  ignored,   identity},
    {"annotate_device_placement",       K::identity,            1,  ignored,   identity},
    {"xla.sdy.FuncResultSharding",      K::identity,            1,  ignored,   identity},
    {"xla.sdy.GlobalToLocalShape",      K::identity,           kVar, ignored,   body_edge},
    {"xla.sdy.LocalToGlobalShape",      K::identity,           kVar, ignored,   body_edge},
    {"SPMDFullToShardShape",            K::identity,            1,  ignored,   body_edge},
    {"SPMDShardToFullShape",            K::identity,            1,  ignored,   body_edge},
    {"Qr",                              K::qr,                  1,  ignored,   qr},
    {"ProductOfElementaryHouseholderReflectors",
                                        K::householder_product, 2,  ignored,   householder_product},
    {"Eigh",                            K::eigh,                1,  two_flags, eigh},
    {"TopK",                            K::top_k,               1,  ignored,   top_k_call},
    {"ResizeNearest",                   K::resize_nearest,      1,  two_flags, resize},
    {"ResizeNearestGrad",               K::resize_nearest_grad, 1,  two_flags, resize},
    {"AwsNeuronTransferWithStaticRing", K::identity,            1,  ignored,   identity},
    {"AwsNeuronGelu",                   K::gelu,                1,  ignored,   same<kFloat>},
    {"AwsNeuronGeluBackward",           K::gelu_backward,       1,  ignored,   same<kFloat>},
    {"AwsNeuronSoftmax",                K::softmax,             1,  number,    softmax},
    {"AwsNeuronSoftmaxBackward",        K::softmax_backward,    2,  number,    softmax},
    {"AwsNeuronTopK",                   K::top_k,               1,  number,    top_k_call},
    {"AwsNeuronArgMax",                 K::arg_max,             1,  number,    arg_max},
    {"hlod.Cholesky",                   K::cholesky,            1,  ignored,   cholesky_call},
    {"hlod.Lu",                         K::lu,                  1,  ignored,   lu},
    {"hlod.TridiagonalSolve",           K::tridiagonal_solve,   4,  ignored,   tridiagonal_solve},
    {"hlod.Svd",                        K::svd,                 1,  ignored,   svd},
    {"hlod.Attention",                  K::attention,           7,  two_flags, attention},
    {"hlod.AttentionBackward",          K::attention_backward, 10,  two_flags, attention_backward},
    {"hlod.Shard",                      K::shard,               1,  numbers,   tile_move},
    {"hlod.Assemble",                   K::assemble,            1,  numbers,   tile_move},
    {"hlod.HostCall",                   K::host_call,          kVar, number,    host_call},
    {"hlod.HostEffect",                 K::host_effect,        kVar, number,    host_call},
};
// clang-format on

constexpr auto kNames = [] {
  std::array<std::string_view, std::size(kCustomCalls)> names;
  std::ranges::transform(kCustomCalls, names.begin(), &CustomCall::name);
  return names;
}();

}  // namespace

std::span<const std::string_view> custom_call_names() { return kNames; }

const CustomCall& custom_call_of(const Instruction& call) {
  return kCustomCalls[call.attributes.number(Attr::target)];
}

int64_t custom_call_number(CustomCallKind kind) {
  return std::ranges::find(kCustomCalls, kind, &CustomCall::kind) - kCustomCalls;
}

Ints parse_config(Config config, std::string_view text) {
  // MLIR can share one long text among all its custom calls, so an unread text is not copied.
  if (config == ignored) return {};
  std::string bare(text);
  std::erase_if(bare, [](char c) { return c == '"' || c == '\\' || c == ' '; });
  if (config == number || config == numbers) {
    Ints values;
    std::string_view rest = bare;
    while (const auto value = consume_number<int64_t>(rest)) {
      values.push_back(*value);
      if (rest.empty()) return values;
      if (rest.front() != ',' || config == number) break;
      rest.remove_prefix(1);
    }
  } else if (config == two_flags) {
    std::erase(bare, ',');
    if (std::min(bare.find_first_not_of("01"), bare.size()) >= 2)
      return {bare[0] - '0', bare[1] - '0'};
  }
  return {};
}

Tiling tiling_of(const Instruction& call) {
  const Ints& config = call.attributes.list(Attr::config);
  const auto members = config.begin() + call.shape->rank();
  return {{config.begin(), members}, {members, config.end()}};
}

bool is_host_call(const Instruction& instruction) {
  if (instruction.op != Op::custom_call) return false;
  const CustomCallKind kind = custom_call_of(instruction).kind;
  return kind == K::host_call || kind == K::host_effect;
}

bool calls_host(const Module& module) {
  return std::ranges::any_of(module.computations, [](const Computation& computation) {
    return std::ranges::any_of(computation.instructions, is_host_call);
  });
}

std::vector<Ids> find_effects(const Module& module) {
  std::vector<Ids> effects(module.computations.size());
  const auto has_effects = [&](ComputationId callee) { return !effects[callee].empty(); };
  for (size_t i = 0; i < effects.size(); ++i) {
    const Computation& computation = module.computations[i];
    for (Id id = 0; id < computation.size(); ++id) {
      const Instruction& in = computation[id];
      if (in.op == Op::custom_call
              ? custom_call_of(in).kind == K::host_effect
              : is_foreign_effect(in) || std::ranges::any_of(in.calls, has_effects)) {
        effects[i].push_back(id);
      }
    }
  }
  return effects;
}

}  // namespace hlod::hlo
