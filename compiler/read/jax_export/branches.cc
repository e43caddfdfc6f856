#include "compiler/read/jax_export/branches.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

namespace hlod::mlir {
namespace {

class Pruner {
 public:
  Pruner(std::vector<Operation>& ops, Context& context)
      : ops_(ops), context_(context), indices_(context.value_count()) {
    for (size_t i = 0; i < ops.size(); ++i) {
      if (ops[i].name == "func.func") functions_[string_of(ops[i], "sym_name")].position = i;
    }
  }

  void run() {
    // Pruning a function appends the copies of its callees. A copy shares its values with the
    // original, so its argument becomes known only after every original has been pruned.
    const size_t originals = ops_.size();
    for (size_t i = 0; i < ops_.size(); ++i) {
      if (i >= originals)
        indices_[ops_[i].regions.front().arguments.first] = copied_for_[i - originals];
      const std::span<const Region> pruned = prune(ops_[i].regions);
      ops_[i].regions = pruned;
    }
  }

 private:
  using Index = std::optional<int32_t>;

  struct Function {
    size_t position = 0;
    Index index;  ///< The first argument of its copy. There is one copy at most.
    std::string_view copy_name;
  };

  bool is_index(Value value) const {
    const Type& type = context_.type_of(value);
    return type.dims.empty() && (type.name == "i32" || type.name == "i64");
  }

  Index first_index(const Operation& op) const {
    return op.operands.empty() ? Index() : indices_[op.operands.front()];
  }

  static Index constant_index(const Operation& op) {
    const Attribute* value = find(op.attributes, "value");
    if (!value || value->kind != Attribute::Kind::dense || !value->type->dims.empty()) return {};
    const auto numbers = as_integers(*value);
    return numbers && std::in_range<int32_t>(numbers->front()) ? Index(numbers->front()) : Index();
  }

  void redirect_call(Operation& call, int32_t index) {
    const auto found = functions_.find(string_of(call, "callee"));
    if (found == functions_.end()) return;
    Function& callee = found->second;
    if (!callee.index) {
      Operation copy = ops_[callee.position];
      if (copy.regions.size() != 1 || copy.regions.front().arguments.size == 0) return;
      callee.index = index;
      callee.copy_name = context_.copy_text(fmt::format("{}({})", found->first, index));
      copy.attributes = with_string(copy.attributes, "sym_name", callee.copy_name, context_);
      ops_.push_back(copy);
      copied_for_.push_back(index);
    }
    if (callee.index == index) {
      call.attributes = with_string(call.attributes, "callee", callee.copy_name, context_);
    }
  }

  void prune(Operation& op) {
    const Index index = first_index(op);
    const bool is_decided = op.name == "stablehlo.case" && index && !op.regions.empty();
    // An index that is out of range selects the last branch, so a case with one always takes it.
    if (is_decided) {
      op.regions = op.regions.subspan(std::min<size_t>(*index, op.regions.size() - 1), 1);
    }
    op.regions = prune(op.regions);
    if (op.name == "func.call" && index) redirect_call(op, *index);

    if (op.results.size != 1 || !is_index(op.results.first)) return;
    Index& result = indices_[op.results.first];
    if (op.name == "stablehlo.constant") result = constant_index(op);
    if (op.name == "stablehlo.convert") result = index;
    if (is_decided && op.regions.front().operation_count > 0) {
      result = first_index(op.regions.front().operations().back());
    }
  }

  std::span<const Region> prune(std::span<const Region> regions) {
    const std::span copies = context_.allocate<Region>(regions.size());
    for (size_t i = 0; i < regions.size(); ++i) {
      const std::span ops = context_.allocate<Operation>(regions[i].operation_count);
      std::ranges::uninitialized_copy(regions[i].operations(), ops);
      for (Operation& op : ops) prune(op);
      copies[i] = regions[i];
      copies[i].first_operation = ops.data();
    }
    return copies;
  }

  std::vector<Operation>& ops_;
  Context& context_;
  std::vector<Index> indices_;  ///< For each value, the integer that it is known to be.
  std::unordered_map<std::string_view, Function> functions_;
  std::vector<int32_t> copied_for_;  ///< The first argument of each copy, in their order.
};

bool takes_platform_index(const Operation& function) {
  const Attribute* arguments = find(function.attributes, "arg_attrs");
  if (!arguments || arguments->items.empty()) return false;
  const Attribute* constant = find(arguments->items.front()->entries, "jax.global_constant");
  return constant && constant->text == "_platform_index";
}

}  // namespace

void prune_constant_branches(std::vector<Operation>& ops, Context& context) {
  Pruner(ops, context).run();
}

const Operation& without_other_platforms(const Operation& module, Context& context) {
  if (module.regions.size() != 1) return module;
  const std::span stored = module.regions.front().operations();
  if (std::ranges::none_of(stored, takes_platform_index)) return module;
  std::vector<Operation> ops(stored.begin(), stored.end());
  prune_constant_branches(ops, context);
  Operation* pruned = context.make(module);
  pruned->regions = {context.make(Region{{}, context.copy(ops).data(), ops.size()}), 1};
  return *pruned;
}

NamedAttributes with_string(NamedAttributes attributes, std::string_view name,
                            std::string_view text, Context& context) {
  std::vector<NamedAttribute> changed(attributes.begin(), attributes.end());
  std::erase_if(changed, [&](const NamedAttribute& each) { return each.name == name; });
  changed.push_back({name, context.make(Attribute{.kind = Attribute::Kind::string, .text = text})});
  return context.copy(changed);
}

}  // namespace hlod::mlir
