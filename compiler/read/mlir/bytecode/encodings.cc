#include "compiler/read/mlir/bytecode/encodings.h"

#include <algorithm>

namespace hlod::mlir::bytecode {
namespace attribute_rows {

using enum Wire;

// An enum's keywords, in the order of their numbers.
constexpr Field kDirection{keyword, "EQ NE GE GT LE LT"};
constexpr Field kComparison{keyword, "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED"};
constexpr Field kFft{keyword, "FFT IFFT RFFT IRFFT"};
constexpr Field kPrecision{keyword, "DEFAULT HIGH HIGHEST"};
constexpr Field kRngAlgorithm{keyword, "DEFAULT THREE_FRY PHILOX"};
constexpr Field kDistribution{keyword, "INVALID UNIFORM NORMAL"};
constexpr Field kTranspose{keyword, "TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT"};
constexpr Field kAccuracyMode{keyword, "DEFAULT HIGHEST TOLERANCE"};

// clang-format off
// The builtin dialect's locations are not here, but in locations.cc.
const AttributeEncoding kBuiltin[] = {
    {0, "", {{attributes}}},
    {1, "", {{dictionary}}},
    {2, "", {{string}}},
    {3, "", {{string}, {type}}},
    {4, "", {{attribute}}},  // A symbol.
    {6, "", {{type}}},
    {7, "", {{unit}}},
    {8, "", {{number}}},  // An integer.
    {9, "", {{number}}},  // A float.
    {16, "", {{dense_resource}}},
    {17, "", {{dense_array}}},
    {18, "", {{dense}}},
};

const AttributeEncoding kVhlo[] = {
    {1, "", {{attributes}}},
    {2, "", {{boolean_varint}}},
    {3, "", {kDirection}},
    {4, "", {kComparison}},
    {5, "", {{varint}}},  // A custom call's API version.
    {6, "", {{dictionary}}},
    {7, "", {kFft}},
    {8, "", {{number}}},  // A float.
    {9, "", {{number}}},  // An integer.
    {10, "output_operand_alias", {{integers, "output_tuple_indices"}, {integer, "operand_index"},
                                  {integers, "operand_tuple_indices"}}},
    {11, "", {kPrecision}},
    {12, "", {kRngAlgorithm}},
    {13, "", {kDistribution}},
    {14, "", {{string}}},
    {15, "", {{dense}}},
    {16, "", {kTranspose}},
    {17, "", {{type}}},
    {18, "bounds", {{integers, "bounds"}}},
    {19, "", {kAccuracyMode}},
    {20, "result_accuracy", {{real, "atol"}, {real, "rtol"}, {integer, "ulps"}, {attribute, "mode"}}},
    {21, kFlattened, {{integer, "pre_size"}, {integer, "size"}}},
    {22, "sdy.axis", {{attribute, "name"}, {attribute_if_varint, "sub_axis"}}},
    {23, "replica_group_mesh_axes", {{attribute, "mesh"}, {attribute, "axes"}}},
    {24, "sdy.mesh_axis", {{attribute, "name"}, {integer, "size"}}},
    {25, "sdy.mesh", {{attribute, "axes"}, {optional_attribute, "device_ids"}}},
};

const AttributeEncoding kStableHlo[] = {
    {1, kFlattened, {{integer, "channel_id"}, {integer, "channel_type"}}},
    {2, "", {kDirection}},
    {3, "", {kComparison}},
    {4, kFlattened, {{integer, "input_batch_dimension"},
                     {integer, "input_feature_dimension"},
                     {integers, "input_spatial_dimensions"},
                     {integer, "kernel_input_feature_dimension"},
                     {integer, "kernel_output_feature_dimension"},
                     {integers, "kernel_spatial_dimensions"},
                     {integer, "output_batch_dimension"},
                     {integer, "output_feature_dimension"},
                     {integers, "output_spatial_dimensions"}}},
    {5, kFlattened, {{integers, "lhs_batching_dimensions"},
                     {integers, "rhs_batching_dimensions"},
                     {integers, "lhs_contracting_dimensions"},
                     {integers, "rhs_contracting_dimensions"}}},
    {6, "", {kFft}},
    {7, kFlattened, {{integers, "offset_dims"},
                     {integers, "collapsed_slice_dims"},
                     {integers, "operand_batching_dims"},
                     {integers, "start_indices_batching_dims"},
                     {integers, "start_index_map"},
                     {integer, "index_vector_dim"}}},
    {8, "", {kPrecision}},
    {9, "", {kRngAlgorithm}},
    {10, "", {kDistribution}},
    {11, kFlattened, {{integers, "update_window_dims"},
                      {integers, "inserted_window_dims"},
                      {integers, "input_batching_dims"},
                      {integers, "scatter_indices_batching_dims"},
                      {integers, "scatter_dims_to_operand_dims"},
                      {integer, "index_vector_dim"}}},
    {12, "", {kTranspose}},
    {13, "bounds", {{integers, "bounds"}}},
    {14, "output_operand_alias", {{integers, "output_tuple_indices"}, {integer, "operand_index"},
                                  {integers, "operand_tuple_indices"}}},
    {15, kFlattened, {{type, "lhs_precision_type"},
                      {type, "rhs_precision_type"},
                      {type, "accumulation_type"},
                      {integer, "lhs_component_count"},
                      {integer, "rhs_component_count"},
                      {integer, "num_primitive_operations"},
                      {boolean_byte, "allow_imprecise_accumulation"}}},
    {16, "", {kAccuracyMode}},
    {17, "result_accuracy", {{real, "atol"}, {real, "rtol"}, {integer, "ulps"}, {attribute, "mode"}}},
    {18, "replica_group_mesh_axes", {{attribute, "mesh"}, {attributes, "axes"}}},
    {19, kFlattened, {{integer, "pre_size"}, {integer, "size"}}},
    {20, "sdy.axis", {{string, "name"}, {attribute_if_byte, "sub_axis"}}},
    {21, "sdy.mesh_axis", {{string, "name"}, {integer, "size"}}},
    {22, "sdy.mesh", {{attribute, "axes"}, {attribute_if_byte, "device_ids"}}},
};

const AttributeEncoding kChlo[] = {
    {0, "", {kDirection}},
    {1, "", {kComparison}},
};

// Codes 8 to 10 are the rules that guide Shardy's own propagation, which hlod has no use for.
const AttributeEncoding kSdy[] = {
    {0, "", {{attributes}}},  // Manual axes.
    {1, "sdy.mesh_axis", {{string, "name"}, {integer, "size"}}},
    {2, "sdy.mesh", {{attributes, "axes"}, {integers, "device_ids"}}},
    {3, kFlattened, {{integer, "pre_size"}, {integer, "size"}}},
    {4, "sdy.axis", {{string, "name"}, {optional_attribute, "sub_axis"}}},
    {5, "sdy.dimension_sharding", {{attributes, "axes"}, {boolean_byte, "is_closed"},
                                   {optional_varint, "priority"}}},
    {6, "sdy.sharding", {{attribute, "mesh"}, {attributes, "dimensions"}, {attributes, "replicated"}}},
    {7, "", {{attributes}}},   // A sharding for each value.
    {11, "", {{attributes}}},  // Axes.
    {12, "", {{attributes}}},  // Lists of axes.
    {13, "sdy.all_to_all_param", {{attributes, "axes"}, {integer, "src_dim"}, {integer, "tgt_dim"}}},
    {14, "", {{attributes}}},  // The parameters of an all-to-all.
    {15, "sdy.sharding", {{attribute, "mesh"}, {attributes, "dimensions"}, {attributes, "replicated"},
                          {attributes, "unreduced"}}},
    {16, "", {{attributes}}},  // A sharding for each value, some with unreduced axes.
    {17, "sdy.sharding", {{attribute, "mesh"}, {attributes, "dimensions"}, {attributes, "replicated"},
                          {attributes, "unreduced"}, {integer, "reduction_op"}}},
};
// clang-format on

}  // namespace attribute_rows

namespace type_rows {

using enum TypeForm;

// clang-format off
constexpr TypeEncoding kBuiltin[] = {
    {0, integer},              {1, scalar, "index"},       {2, function},
    {3, scalar, "bf16"},       {4, scalar, "f16"},         {5, scalar, "f32"},
    {6, scalar, "f64"},        {7, scalar, "f80"},         {8, scalar, "f128"},
    {9, complex},              {10, memref},               {11, placed_memref},
    {12, other, "none"},       {13, tensor},               {14, encoded_tensor},
    {15, tuple},               {16, other, "memref"},      {17, other, "memref"},
    {18, other, "tensor<*>"},  {19, other, "vector"},      {20, other, "vector"},
    {21, scalar, "tf32"},      {22, scalar, "f8E5M2"},     {23, scalar, "f8E4M3"},
    {24, scalar, "f8E4M3FN"},  {25, scalar, "f8E5M2FNUZ"}, {26, scalar, "f8E4M3FNUZ"},
    {27, scalar, "f8E4M3B11FNUZ"}, {28, scalar, "f8E3M4"}, {29, scalar, "f4E2M1FN"},
    {30, scalar, "f6E2M3FN"},  {31, scalar, "f6E3M2FN"},   {32, scalar, "f8E8M0FNU"},
};

constexpr TypeEncoding kVhlo[] = {
    {0, scalar, "i1"},         {1, complex},               {2, scalar, "bf16"},
    {3, scalar, "f16"},        {4, scalar, "f32"},         {5, scalar, "f64"},
    {6, scalar, "f8E4M3FN"},   {7, scalar, "f8E5M2"},      {8, function},
    {9, scalar, "index"},      {10, scalar, "i4"},         {11, scalar, "i8"},
    {12, scalar, "i16"},       {13, scalar, "i32"},        {14, scalar, "i64"},
    {15, scalar, "ui4"},       {16, scalar, "ui8"},        {17, scalar, "ui16"},
    {18, scalar, "ui32"},      {19, scalar, "ui64"},       {20, tensor},
    {21, encoded_tensor},      {22, token},                {23, tuple},
    {24, other, "!quant.uniform"}, {25, other, "tensor<*>"}, {26, other, "!shape.witness"},
    {27, scalar, "f8E4M3FNUZ"}, {28, scalar, "f8E5M2FNUZ"}, {29, scalar, "f8E4M3B11FNUZ"},
    {30, other, "!quant.uniform"}, {31, scalar, "i2"},     {32, scalar, "ui2"},
    {33, other, "none"},       {34, scalar, "tf32"},       {35, scalar, "f8E4M3"},
    {36, scalar, "f8E3M4"},    {37, scalar, "f4E2M1FN"},   {38, scalar, "f6E2M3FN"},
    {39, scalar, "f6E3M2FN"},  {40, scalar, "f8E8M0FNU"},  {41, tensor},
    {42, future},              {43, scalar, "f8E5M3FNU"},
};
// clang-format on

constexpr TypeEncoding kStableHlo[] = {{0, token}, {1, future}};

}  // namespace type_rows

namespace {

template <class Row, size_t kSize>
const Row* row_with_code(const Row (&rows)[kSize], uint64_t code) {
  const Row* found = std::ranges::find(rows, code, &Row::code);
  return found == std::end(rows) ? nullptr : found;
}

}  // namespace

const AttributeEncoding* attribute_encoding(Dialect dialect, uint64_t code) {
  switch (dialect) {
    case Dialect::builtin: return row_with_code(attribute_rows::kBuiltin, code);
    case Dialect::vhlo: return row_with_code(attribute_rows::kVhlo, code);
    case Dialect::stablehlo: return row_with_code(attribute_rows::kStableHlo, code);
    case Dialect::chlo: return row_with_code(attribute_rows::kChlo, code);
    case Dialect::sdy: return row_with_code(attribute_rows::kSdy, code);
    default: return nullptr;
  }
}

const TypeEncoding* type_encoding(Dialect dialect, uint64_t code) {
  switch (dialect) {
    case Dialect::builtin: return row_with_code(type_rows::kBuiltin, code);
    case Dialect::vhlo: return row_with_code(type_rows::kVhlo, code);
    case Dialect::stablehlo: return row_with_code(type_rows::kStableHlo, code);
    default: return nullptr;
  }
}

}  // namespace hlod::mlir::bytecode
