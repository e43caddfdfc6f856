#pragma once

// A small in-memory MLIR. The text reader and the bytecode reader both make it, and the importer
// in compiler/read/stablehlo turns it into hlod's IR.
//
// Both readers give one normal form, so the importer never asks which of them ran:
//
// - Ops have StableHLO's names: "stablehlo.add", "func.func", "func.call", "builtin.module".
//   VHLO's prefix and version suffix are gone. Ops of other dialects keep their names, such as
//   "chlo.erf", "mhlo.topk" and "sdy.mesh". A region may end in any op that is named "*.return".
// - Properties and attributes are one list, in any order. An absent one has its default value.
// - An op's structured attributes are flattened into that list, under the names that the newest
//   VHLO uses. So a dot_general has `lhs_contracting_dimensions` and `accumulation_type`, a
//   convolution `input_spatial_dimensions`, a gather `offset_dims`, and a channel handle is the
//   integer `channel_id` (0 for none). #mhlo.dot, #chlo.ragged_dot and their like flatten likewise.
// - An enum is a string that holds its keyword: "LT", "TOTALORDER", "RFFT", "NO_TRANSPOSE".
//   A custom call's `api_version` is an integer. A symbol reference is a string without its '@'.
// - A unit attribute is the boolean true.
// - A list of integers may be `integers`, `dense`, or an `array` of integers. as_integers() takes
//   all three.
// - A function has `sym_name`, `function_type`, and perhaps `sym_visibility`, `arg_attrs` and
//   `res_attrs`. The last two are arrays with one dictionary for each argument or result.
// - The structured attributes below are dictionaries whose `text` names their kind. A field in
//   brackets may be absent. An attribute that a reader does not know is `opaque`.
//
//     sdy.mesh                axes: array of sdy.mesh_axis; [device_ids]: list of integers
//     sdy.mesh_axis           name: string; size: integer
//     sdy.sharding            mesh: a symbol or an sdy.mesh; dimensions: array of
//                             sdy.dimension_sharding; [replicated], [unreduced]: array of sdy.axis
//     sdy.dimension_sharding  axes: array of sdy.axis; is_closed: boolean; [priority]: integer
//     sdy.axis                name: string; for a sub-axis, pre_size and size: integers
//     replica_group_mesh_axes mesh: a symbol or an sdy.mesh; axes: array of sdy.axis
//     result_accuracy         [atol], [rtol]: real; [ulps]: integer; [mode]: keyword
//
//   StableHLO's own mesh and axis attributes take these same forms. #sdy.sharding_per_value is a
//   plain array of sdy.sharding, manual axes are a plain array of strings, and Shardy's other
//   lists of axes are plain arrays of sdy.axis, or arrays of those. Shardy's ops have the attribute
//   names of their generic form: `sym_name` and `mesh`; `sharding`; `in_shardings`,
//   `out_shardings` and `manual_axes`; `out_sharding`.
//
// A reader checks syntax, and that each operand is defined before its use, in the same region or
// in one around it within the function. The importer checks everything else.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace hlod::mlir {

/// How deep regions may nest. Types and attributes have the same limit, each on their own.
/// Readers refuse anything deeper, so code that walks these may recurse.
inline constexpr int kMaxNesting = 300;

/// The size of a dimension that is only known at run time, written `?`.
inline constexpr int64_t kDynamic = -1;

/// Types are not interned, but the importer is quicker when a reader reuses them.
struct Type {
  enum class Kind : uint8_t {
    scalar,    ///< `name` is as MLIR prints it: "i1", "i32", "ui8", "f8E5M2", "complex<f32>".
    tensor,    ///< `name` is its element's, which may be any type: "f32", "!quant.uniform".
    token,     ///< !stablehlo.token or !mhlo.token.
    tuple,     ///< Of `members`.
    future,    ///< !stablehlo.future of `members`.
    function,  ///< From `members` to `results`.
    other,     ///< `name` serves messages: "tensor<*xf32>", "memref", "none".
  };

  Kind kind = Kind::other;
  std::string_view name;
  std::span<const int64_t> dims;
  std::span<const Type* const> members;
  std::span<const Type* const> results;
};

/// The bytes that one element takes in a dense attribute, or 0 if `name` is no scalar type.
int element_size(std::string_view name);

struct Attribute;

struct NamedAttribute {
  std::string_view name;
  const Attribute* value = nullptr;  ///< Never null.
};
using NamedAttributes = std::span<const NamedAttribute>;

/// Returns null if there is none of that name.
const Attribute* find(NamedAttributes attributes, std::string_view name);

struct Attribute {
  enum class Kind : uint8_t {
    boolean,     ///< `integer` is 0 or 1. It also stands for an integer of type i1.
    integer,     ///< `integer`, sign-extended unless it is unsigned. `type` may be null.
    real,        ///< `real`. `type` may be null.
    string,      ///< `text`, with its escapes resolved.
    type,        ///< `type`.
    integers,    ///< `integers`, as from array<i32: 1, 2>. `type` is null or an element's.
    dense,       ///< `type` is a tensor, and `text` holds its elements: see below.
    array,       ///< `items`.
    dictionary,  ///< `entries`. `text` is empty, or names a structured attribute.
    opaque,      ///< `text` serves messages: "#mhlo.custom_call_schedule", "dense_resource".
  };

  Kind kind = Kind::opaque;
  const Type* type = nullptr;
  int64_t integer = 0;
  double real = 0;
  /// A dense attribute's elements are row-major, little-endian, perhaps unaligned, and
  /// element_size() bytes each. Either all are here, or a single one that they all equal. An i1 is
  /// a byte that is zero or not, and other narrow types use their byte's low bits.
  std::string_view text;
  std::span<const int64_t> integers;
  std::span<const Attribute* const> items;
  NamedAttributes entries;
};

/// The integers in `integers`, an `array` of integers, or a `dense` of integers in row-major
/// order. It gives nothing for other kinds, and for a splat of more than 16,384.
std::optional<std::vector<int64_t>> as_integers(const Attribute& attribute);

/// Where an op came from in the user's program. A reader may fill one in after ops refer to it,
/// as text defines its aliases last. Locations may share children, nest to any depth and even form
/// cycles, so code that walks them needs a budget.
struct Location {
  enum class Kind : uint8_t {
    unknown,
    file,       ///< `text` is the path, and `line` the first line.
    name,       ///< `text` is the name. It has one child or none.
    call_site,  ///< Its children are the callee and then the caller.
    fused,      ///< Any number of children. With one, it can stand for an alias of an alias.
  };

  Kind kind = Kind::unknown;
  int32_t line = 0;
  std::string_view text;
  std::span<const Location* const> children;  ///< None is null.
};

/// A place in the input: a line and column in text, both counted from 1, or else a byte offset.
struct Place {
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t offset = 0;
};

/// "line 3, column 14" or "byte 120". A reader's refusal starts with this and a colon.
std::string to_string(Place place);

/// An SSA value. Values are numbered from 0 across the whole module, by Context::add_value.
using Value = int32_t;

/// The results of an op or the arguments of a region, whose numbers are consecutive.
struct ValueRange {
  Value first = 0;
  int32_t size = 0;

  Value operator[](int32_t index) const { return first + index; }
};

struct Operation;

/// A region has one block, and readers refuse more. A function that is only declared has a
/// region without ops, or no region.
struct Region {
  ValueRange arguments;
  const Operation* first_operation = nullptr;
  size_t operation_count = 0;
  /// Empty, or one for each argument. Any may be null.
  std::span<const Location* const> argument_locations;

  std::span<const Operation> operations() const;
};

struct Operation {
  std::string_view name;
  std::span<const Value> operands;
  ValueRange results;
  NamedAttributes attributes;
  std::span<const Region> regions;
  const Location* location = nullptr;  ///< May be null.
  Place place;
};

inline std::span<const Operation> Region::operations() const {
  return {first_operation, operation_count};
}

/// Owns all that a reader makes. Strings and dense elements are views of the input where they can
/// be, so the input must outlive the context.
class Context {
 public:
  template <class T>
  T* make(const T& object) {
    return std::construct_at(allocate<T>(1).data(), object);
  }

  /// Returns uninitialised memory.
  template <class T>
  std::span<T> allocate(size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    if (count == 0) return {};
    return {static_cast<T*>(arena_.allocate(count * sizeof(T), alignof(T))), count};
  }

  /// Keeps a copy of a vector, span or array.
  template <class Items>
  auto copy(const Items& items) {
    using T = std::remove_cvref_t<decltype(*std::data(items))>;
    const std::span<T> kept = allocate<T>(std::size(items));
    std::uninitialized_copy(std::begin(items), std::end(items), kept.begin());
    return std::span<const T>(kept);
  }
  std::string_view copy_text(std::string_view text) { return {copy(text).data(), text.size()}; }

  Value add_value(const Type* type) {
    value_types_.push_back(type);
    return value_count() - 1;
  }
  /// For a reader that numbers an op's results before it has read their types.
  void set_type(Value value, const Type* type) { value_types_[value] = type; }
  const Type& type_of(Value value) const { return *value_types_[value]; }
  Value value_count() const { return static_cast<Value>(value_types_.size()); }

 private:
  std::pmr::monotonic_buffer_resource arena_{size_t{1} << 14};
  std::vector<const Type*> value_types_;
};

}  // namespace hlod::mlir
