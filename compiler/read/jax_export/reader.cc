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

/// Code that was lowered for hlod comes first, as the others may call LAPACK or cuSOLVER. A module
/// is read before its target matters, so the choice is the same for every target.
int64_t choose_platform(const FlatTable& exported) {
  for (const std::string_view wanted : {"hlod", "cpu", "cuda"}) {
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
class Wrapper {
 public:
  Wrapper(const Operation& inner, const FlatTable& exported, Context& context)
      : inner_(inner), exported_(exported), context_(context) {
    const Attribute* signature = find(inner.attributes, "function_type");
    if (!signature || signature->kind != Kind::type || inner.regions.size() != 1 ||
        signature->type->members.size() < exported.size(kKeptArguments) + takes_platform()) {
      refuse("the jax.export payload is damaged: its module's main function lacks arguments");
    }
    signature_ = signature->type;
    if (const Attribute* found = find(inner.attributes, "arg_attrs")) annotations_ = found->items;
  }

  Operation make() {
    std::vector<Operation> body;
    if (takes_platform()) {
      body.push_back(
          platform_constant(*signature_->members[0], choose_platform(exported_), context_));
      operands_.push_back(body.back().results.first);
    }
    const ValueRange arguments = add_arguments();
    const Value first_result = context_.value_count();
    std::vector<Value> results;
    for (const Type* type : signature_->results) results.push_back(context_.add_value(type));
    body.push_back(
        {.name = "func.call",
         .operands = context_.copy(operands_),
         .results = {first_result, static_cast<int32_t>(results.size())},
         .attributes = with_string({}, "callee", string_of(inner_, "sym_name"), context_)});
    body.push_back({.name = "func.return", .operands = context_.copy(results)});

    Operation outer = inner_;
    outer.attributes = function_attributes();
    outer.regions = context_.copy(std::array{
        Region{arguments, context_.copy(body).data(), body.size(), context_.copy(locations_)}});
    return outer;
  }

 private:
  using Kind = Attribute::Kind;

  bool takes_platform() const { return exported_.size(kPlatforms) > 1; }

  ValueRange add_arguments() {
    const Value first = context_.value_count();
    const Arguments arguments(exported_);
    const size_t kept = exported_.size(kKeptArguments);
    while (operands_.size() + kept < signature_->members.size()) forward_argument();
    size_t next = 0;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (next < kept && exported_.number<uint16_t>(kKeptArguments, next) == i) {
        forward_argument();
        ++next;
      } else {
        add_argument(arguments.type(i, context_), nullptr, nullptr);
      }
    }
    if (next < kept) refuse("the jax.export payload is damaged: it keeps an unknown argument");
    return {first, context_.value_count() - first};
  }

  /// Adds the next argument of `inner`, with its name, its sharding and whether it is donated.
  void forward_argument() {
    const size_t i = operands_.size();
    const std::span locations = inner_.regions.front().argument_locations;
    operands_.push_back(add_argument(signature_->members[i],
                                     i < annotations_.size() ? annotations_[i] : nullptr,
                                     i < locations.size() ? locations[i] : nullptr));
  }

  Value add_argument(const Type* type, const Attribute* annotations, const Location* location) {
    static constexpr Attribute kNoAnnotations{.kind = Kind::dictionary};
    types_.push_back(type);
    arg_attrs_.push_back(annotations ? annotations : &kNoAnnotations);
    locations_.push_back(location);
    return context_.add_value(type);
  }

  NamedAttributes function_attributes() const {
    Type* type = context_.make(*signature_);
    type->members = context_.copy(types_);
    std::vector<NamedAttribute> list{
        {"function_type", context_.make(Attribute{.kind = Kind::type, .type = type})},
        {"arg_attrs",
         context_.make(Attribute{.kind = Kind::array, .items = context_.copy(arg_attrs_)})}};
    if (const Attribute* found = find(inner_.attributes, "res_attrs")) {
      list.push_back({"res_attrs", found});
    }
    return with_string(list, "sym_name", "main", context_);
  }

  const Operation& inner_;
  const FlatTable& exported_;
  Context& context_;
  const Type* signature_;                          ///< Of `inner`.
  std::span<const Attribute* const> annotations_;  ///< Of `inner`'s arguments.
  std::vector<Value> operands_;                    ///< Of the call.
  // These three have an item for each argument of the new function.
  std::vector<const Type*> types_;
  std::vector<const Attribute*> arg_attrs_;
  std::vector<const Location*> locations_;
};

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
  ops.push_back(Wrapper(*inner, exported, context).make());
  if (may_branch) prune_constant_branches(ops, context);

  Operation* module = context.make(stored);
  module->regions = {context.make(Region{{}, context.copy(ops).data(), ops.size()}), 1};
  return *module;
}

}  // namespace hlod::mlir
