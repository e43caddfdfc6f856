#include "compiler/read/jax_export/reader.h"

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/ir/bounds.h"
#include "compiler/read/jax_export/branches.h"
#include "compiler/read/jax_export/flatbuffer.h"
#include "compiler/read/mlir/bytecode/reader.h"
#include "support/numbers.h"

namespace hlod::mlir {
namespace {

/// The fields of the payload's root table that matter here.
enum ExportedField {
  kArgumentTypes = 3,
  kPlatforms = 9,
  kModule = 13,
  kKeptArguments = 15,
  kUsesGlobalConstants = 16,  ///< Some function takes a platform's index or a symbolic size.
  kDistinctTypes = 19,
  kArgumentTypeIndices = 22,  ///< Into kDistinctTypes. These two are to replace kArgumentTypes.
};

/// The fields of an argument's type.
enum AbstractValueField { kShape = 1, kDtype = 2 };

/// The payload's dtypes in the order of their numbers. A random key is an array of integers, with
/// one more dimension. JAX's empty type float0 is a boolean.
struct Dtype {
  std::string_view element;
  int64_t key_size = 0;
};
// clang-format off
constexpr Dtype kDtypes[] = {
    {"i1"}, {"i8"}, {"i16"}, {"i32"}, {"i64"}, {"ui8"}, {"ui16"}, {"ui32"}, {"ui64"},
    {"f16"}, {"f32"}, {"f64"}, {"complex<f32>"}, {"complex<f64>"}, {"bf16"}, {"i4"}, {"ui4"},
    {"f8E4M3B11FNUZ"}, {"f8E4M3FN"}, {"f8E4M3FNUZ"}, {"f8E5M2"}, {"f8E5M2FNUZ"}, {"i1"},
    {"f8E4M3"}, {"f8E3M4"}, {"f8E8M0FNU"}, {"f4E2M1FN"}, {"ui32", 2}, {"ui32", 4}, {"ui32", 4},
};
// clang-format on

/// The payload's description of what the caller passes.
class Arguments {
 public:
  explicit Arguments(const FlatTable& exported)
      : exported_(exported),
        list_(exported.has(kArgumentTypes) ? kArgumentTypes : kArgumentTypeIndices) {}

  size_t size() const { return exported_.size(list_); }

  const Type* type(size_t index, Context& context) const {
    const FlatTable value =
        list_ == kArgumentTypes
            ? exported_.table(list_, index)
            : exported_.table(kDistinctTypes, exported_.number<uint32_t>(list_, index));
    const size_t dtype = value.number<uint8_t>(kDtype), rank = value.size(kShape);
    if (dtype >= std::size(kDtypes) || rank > hlo::kMaxRank) {
      refuse("argument {} of the jax.export payload has dtype {} and rank {}, which hlod lacks",
             index, dtype, rank);
    }
    std::vector<int64_t> dims;
    for (size_t i = 0; i < rank; ++i) {
      // A size is text, since it may be symbolic.
      const auto size = parse_number<int64_t>(value.string(kShape, i).substr(0, 20));
      dims.push_back(size >= 0 ? *size : kDynamic);
    }
    if (kDtypes[dtype].key_size > 0) dims.push_back(kDtypes[dtype].key_size);
    return context.make(Type{Type::Kind::tensor, kDtypes[dtype].element, context.copy(dims)});
  }

 private:
  const FlatTable& exported_;
  ExportedField list_;
};

/// Prefers the CPU's version of each op for every target, since hlod has the custom calls that JAX
/// makes for the CPU, and none of those for other platforms.
int64_t choose_platform(const FlatTable& exported) {
  for (const std::string_view wanted : {"cpu", "cuda"}) {
    for (size_t i = 0; i < exported.size(kPlatforms); ++i) {
      if (exported.string(kPlatforms, i) == wanted) return i;
    }
  }
  return 0;
}

Operation platform_constant(const Type& type, int64_t index, Context& context) {
  const size_t size = element_size(type.name);
  if (size > sizeof index) refuse("the jax.export payload's platform index is not an integer");
  const Attribute value{.kind = Attribute::Kind::dense,
                        .type = &type,
                        .text = context.copy_text({reinterpret_cast<const char*>(&index), size})};
  return {.name = "stablehlo.constant",
          .results = {context.add_value(&type), 1},
          .attributes = context.copy(std::array{NamedAttribute{"value", context.make(value)}})};
}

/// Makes a function that takes the caller's arguments, and calls `inner` with those that it needs.
/// `inner` takes the platform's index if there is one, then a token for each ordered effect, and
/// then the kept arguments.
Operation wrap(const Operation& inner, const FlatTable& exported, Context& context) {
  using Kind = Attribute::Kind;
  const Attribute* signature = find(inner.attributes, "function_type");
  const Arguments arguments(exported);
  const size_t kept = exported.size(kKeptArguments);
  const bool takes_platform = exported.size(kPlatforms) > 1;
  if (!signature || signature->kind != Kind::type ||
      signature->type->members.size() < kept + takes_platform) {
    refuse("the jax.export payload is damaged: its module's main function lacks arguments");
  }
  const std::span inner_types = signature->type->members;
  const Attribute* inner_attributes = find(inner.attributes, "arg_attrs");
  const Attribute* no_attributes = context.make(Attribute{.kind = Kind::dictionary});

  std::vector<const Type*> types;
  std::vector<const Attribute*> attributes;
  std::vector<Value> operands(takes_platform);
  const Value first_argument = context.value_count();
  const auto add = [&](const Type* type, const Attribute* annotations) {
    types.push_back(type);
    attributes.push_back(annotations);
    return context.add_value(type);
  };
  const auto forward_next = [&] {
    const size_t i = operands.size();
    const bool is_annotated = inner_attributes && i < inner_attributes->items.size();
    operands.push_back(
        add(inner_types[i], is_annotated ? inner_attributes->items[i] : no_attributes));
  };
  while (operands.size() + kept < inner_types.size()) forward_next();
  size_t next_kept = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (next_kept < kept && exported.number<uint16_t>(kKeptArguments, next_kept) == uint16_t(i)) {
      forward_next();
      ++next_kept;
    } else {
      add(arguments.type(i, context), no_attributes);
    }
  }
  if (next_kept < kept) refuse("the jax.export payload is damaged: it keeps an unknown argument");

  std::vector<Operation> body;
  if (takes_platform) {
    body.push_back(platform_constant(*inner_types.front(), choose_platform(exported), context));
    operands.front() = body.back().results.first;
  }
  std::vector<Value> results;
  const Value first_result = context.value_count();
  for (const Type* type : signature->type->results) results.push_back(context.add_value(type));
  body.push_back({.name = "func.call",
                  .operands = context.copy(operands),
                  .results = {first_result, static_cast<int32_t>(results.size())},
                  .attributes = with_string({}, "callee", string_of(inner, "sym_name"), context)});
  body.push_back({.name = "func.return", .operands = context.copy(results)});

  Type type = *signature->type;
  type.members = context.copy(types);
  std::vector<NamedAttribute> declared{
      {"function_type", context.make(Attribute{.kind = Kind::type, .type = context.make(type)})},
      {"arg_attrs",
       context.make(Attribute{.kind = Kind::array, .items = context.copy(attributes)})}};
  if (const Attribute* found = find(inner.attributes, "res_attrs")) {
    declared.push_back({"res_attrs", found});
  }
  const Region region{
      {first_argument, static_cast<int32_t>(types.size())}, context.copy(body).data(), body.size()};
  Operation outer = inner;
  outer.attributes = with_string(declared, "sym_name", "main", context);
  outer.regions = {context.make(region), 1};
  return outer;
}

}  // namespace

bool is_jax_export(std::string_view bytes) {
  // The file starts with the offset of its root table, which only that table's vtable precedes. No
  // text or proto starts with a number this small.
  if (bytes.size() < 4 || bytes.substr(1, 3) != std::string_view("\0\0\0", 3)) return false;
  try {
    return FlatTable(bytes).has(kModule);
  } catch (const Error&) {
    return false;
  }
}

const Operation& read_jax_export(std::string_view bytes, Context& context) {
  const FlatTable exported(bytes);
  const Operation& stored = read_bytecode(exported.bytes(kModule), context);
  const bool may_branch =
      exported.number<uint8_t>(kUsesGlobalConstants) != 0 || exported.size(kPlatforms) > 1;
  const bool drops_arguments = exported.size(kKeptArguments) != Arguments(exported).size();
  if ((!may_branch && !drops_arguments) || stored.regions.size() != 1) return stored;

  const std::span stored_ops = stored.regions.front().operations();
  std::vector<Operation> ops(stored_ops.begin(), stored_ops.end());
  const auto inner = std::ranges::find_if(ops, [](const Operation& op) {
    return op.name == "func.func" && string_of(op, "sym_name") == "main";
  });
  if (inner == ops.end()) refuse("the jax.export payload's module has no main function");
  inner->attributes = with_string(inner->attributes, "sym_name", "exported main", context);
  ops.push_back(wrap(*inner, exported, context));
  if (may_branch) prune_constant_branches(ops, context);

  Operation* module = context.make(stored);
  module->regions = {context.make(Region{{}, context.copy(ops).data(), ops.size()}), 1};
  return *module;
}

}  // namespace hlod::mlir
