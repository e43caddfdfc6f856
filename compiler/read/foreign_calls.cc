#include "compiler/read/foreign_calls.h"

#include <algorithm>
#include <map>

#include "compiler/ir/dim_lists.h"
#include "compiler/read/mlir/text/reader.h"
#include "compiler/read/module_builder.h"

namespace hlod::hlo {
namespace {

/// Calls that XLA's own compiler resolves, so that no handler could stand for them.
// clang-format off
constexpr std::pair<std::string_view, std::string_view> kCallsOfXlasCompiler[] = {
    {"CustomSPMDPartitioning", "jax.custom_partitioning, whose rules only its own process has"},
    {"InspectSharding",        "jax.debug.inspect_array_sharding, which calls back from a compiler"},
    {"PadToStatic",            "dynamic dimensions"},
    {"SliceToDynamic",         "dynamic dimensions"},
    {"tpu_custom_call",        "a kernel for a TPU"},
};
// clang-format on

/// The arrays of a call's operands, or of its result, numbered depth first.
class ArrayNumbering {
 public:
  explicit ArrayNumbering(std::span<const Shape* const> members) {
    all_.element = ElementType::tuple;
    all_.members.assign(members.begin(), members.end());
  }

  const Shape& all() const { return all_; }

  /// Returns the part of member `first` at `path`, and the number of its first array.
  std::pair<const Shape*, int64_t> follow(int64_t first, const Ints& path) {
    const Shape* shape = &all_;
    int64_t number = 0;
    for (const int64_t index : joined({{first}, path})) {
      if (index < 0 || index >= std::ssize(shape->members)) {
        refuse("an alias names an operand or a part of a tuple that does not exist");
      }
      number += starts_of(*shape)[index];
      shape = shape->members[index];
    }
    return {shape, number};
  }

  /// The reverse, for an array. The path begins with the member's position.
  Ints path_to(int64_t number) {
    Ints path;
    for (const Shape* shape = &all_; shape->is_tuple(); shape = shape->members[path.back()]) {
      const Ints& starts = starts_of(*shape);
      path.push_back(std::ranges::upper_bound(starts, number) - starts.begin() - 1);
      number -= starts[path.back()];
    }
    return path;
  }

 private:
  const Ints& starts_of(const Shape& tuple) {
    const auto [entry, is_new] = starts_.try_emplace(&tuple);
    for (int64_t i = 0, next = 0; is_new && i < std::ssize(tuple.members); ++i) {
      entry->second.push_back(next);
      next += std::ssize(leaves(tuple.members[i]));
    }
    return entry->second;
  }

  Shape all_;
  std::map<const Shape*, Ints> starts_;
};

/// Leaves out the layouts of tokens, and empties those that are as good as row-major.
std::vector<Ints> layouts_of_arrays(const std::vector<Ints>& stated, const Shape& all,
                                    std::string_view role) {
  const std::vector<const Shape*> shapes = leaves_and_tokens(&all);
  if (stated.size() != shapes.size()) {
    refuse("it has {} {} layouts for {} arrays and tokens", stated.size(), role, shapes.size());
  }
  std::vector<Ints> layouts;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i]->is_token()) continue;
    if (!stated[i].empty() &&
        !std::ranges::is_permutation(stated[i], counting(shapes[i]->rank()))) {
      refuse("{} layout {} should name each dimension of {} once", role, i, to_string(*shapes[i]));
    }
    layouts.push_back(is_row_major(shapes[i]->dims, stated[i]) ? Ints() : stated[i]);
  }
  return layouts;
}

std::vector<Ints> spelt_out_layouts(const std::vector<Ints>& layouts, const Shape& all) {
  std::vector<Ints> stated;
  auto next = layouts.begin();
  for (const Shape* shape : leaves_and_tokens(&all)) {
    Ints& layout = stated.emplace_back();
    if (shape->is_array() && next != layouts.end()) layout = *next++;
    if (!layout.empty()) continue;
    for (int d = shape->rank(); d-- > 0;) layout.push_back(d);
  }
  return stated;
}

std::vector<ForeignAttribute> attributes_in_text(std::string_view text, int64_t& bytes_left) {
  if (text.empty()) return {};
  mlir::Context context;
  const mlir::Attribute* dictionary = nullptr;
  try {
    dictionary = &mlir::read_attribute(text, context);
  } catch (const Error& error) {
    refuse("in its backend_config, {}", error.what());
  }
  const int64_t before = bytes_left;
  std::vector<ForeignAttribute> attributes = read_foreign_attributes(*dictionary, bytes_left);
  // Many calls can share one text that is mostly blanks. What hlod prints is never that sparse.
  constexpr int64_t kSparsest = 32;
  spend_attribute_bytes(std::max<int64_t>(std::ssize(text) / kSparsest - (before - bytes_left), 0),
                        bytes_left);
  return attributes;
}

bool holds_token(const Shape& shape) {
  return leaves(&shape).size() < leaves_and_tokens(&shape).size();
}

}  // namespace

std::optional<std::string> why_not_foreign(const StatedCall& call) {
  std::string what = "custom call " + in_quotes(call.target);
  for (const auto& [target, meaning] : kCallsOfXlasCompiler) {
    if (call.target == target) return fmt::format("{} ({})", what, meaning);
  }
  // Version 1 is also what a call has that states none, such as one for another vendor's compiler.
  // But a function cannot take bare pointers unless its layouts are fixed.
  if (call.api_version <= 1 && !call.fixes_layouts) return what;
  if (call.api_version < 0 || call.api_version > ForeignCall::kTypedFfi) {
    return fmt::format("{} of API version {}", what, call.api_version);
  }
  return std::nullopt;
}

Attributes read_foreign_call(const StatedCall& stated, std::span<const Shape* const> operand_shapes,
                             const Shape& result, int64_t& bytes_left) {
  const Shape* const only_result[] = {&result};
  ArrayNumbering operands(operand_shapes), results(only_result);
  ForeignCall call{.target = stated.target,
                   .api_version = std::max(static_cast<int>(stated.api_version), 1)};
  // Passes drop tokens, but keep effects in their order, which respects that of the tokens.
  call.has_side_effect =
      stated.has_side_effect || holds_token(operands.all()) || holds_token(result);
  if (call.api_version != ForeignCall::kTypedFfi) {
    call.opaque = stated.config;
  } else if (stated.dictionary) {
    call.attributes = read_foreign_attributes(*stated.dictionary, bytes_left);
  } else {
    call.attributes = attributes_in_text(stated.config, bytes_left);
  }
  spend_attribute_bytes(std::ssize(call.target) + std::ssize(call.opaque), bytes_left);
  if (stated.fixes_layouts) {
    call.operand_layouts = layouts_of_arrays(stated.operand_layouts, operands.all(), "operand");
    call.result_layouts = layouts_of_arrays(stated.result_layouts, result, "result");
  }
  const size_t result_count = leaves(&result).size();
  for (const StatedCall::Alias& alias : stated.aliases) {
    const auto [from, operand] = operands.follow(alias.operand, alias.operand_path);
    const auto [to, first] = results.follow(0, alias.result_path);
    if (from != to) refuse("a result must have the shape of the operand that it aliases");
    for (int64_t i = 0, count = std::ssize(leaves(to)); i < count; ++i) {
      call.aliases.push_back({operand + i, first + i});
    }
    if (call.aliases.size() > result_count) refuse("an array can be in only one alias");
  }
  return to_attributes(call);
}

StatedCall state_foreign_call(const Computation& computation, const Instruction& in) {
  ForeignCall call = foreign_call_of(in);
  std::vector<const Shape*> operand_shapes;
  for (const Id operand : in.operands) operand_shapes.push_back(computation[operand].shape);
  ArrayNumbering operands(operand_shapes), results({&in.shape, 1});
  StatedCall stated{.target = std::move(call.target),
                    .api_version = call.api_version,
                    .config = call.attributes.empty() ? std::move(call.opaque)
                                                      : print_foreign_attributes(call.attributes),
                    .has_side_effect = call.has_side_effect,
                    .fixes_layouts = true,
                    .operand_layouts = spelt_out_layouts(call.operand_layouts, operands.all()),
                    .result_layouts = spelt_out_layouts(call.result_layouts, *in.shape)};
  for (const auto& [operand, result] : call.aliases) {
    const Ints from = operands.path_to(operand), to = results.path_to(result);
    stated.aliases.push_back({{to.begin() + 1, to.end()}, from[0], {from.begin() + 1, from.end()}});
  }
  return stated;
}

}  // namespace hlod::hlo
