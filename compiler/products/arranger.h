// What the files of this folder share. runtime/kernels/gemm/gemm.h defines tiles and panels.
#pragma once

#include <optional>

#include "compiler/passes/term.h"
#include "proto/options.h"

namespace hlod::products {

using hlo::Attr;
using hlo::Id;
using hlo::Instruction;
using hlo::Op;
using passes::Builder;
using passes::Term;

struct Machine {
  std::optional<Isa> isa;  ///< A GPU has none. Its kernels take only unpacked floats.
  bool fuses = false;      ///< Elementwise ops will join the nests that use them.
};

/// How long a product's right factor lasts.
enum class Lifetime : uint8_t {
  one_product,
  steady,        ///< It is fixed, or invariant in a loop, and so serves many products.
  own_constant,  ///< It is a constant that nothing else uses, so the compiler can pack it.
};

/// Rewrites one product. It adds only ops that need no expansion.
struct Arranger {
  Builder& b;
  Machine machine;
  Lifetime lifetime;

  /// Whether the right factor is worth packing ahead.
  bool is_steady() const { return lifetime != Lifetime::one_product; }

  // dots.cc. The factors are [batch..., m, k] and [batch..., k, n].
  Term dot(const Term& left, const Term& right) const;
  Term dot_on_gpu(const Term& left, const Term& right) const;
  bool has_short_rows(const Term& left, const Term& right) const;
  Term dot_by_bands(const Term& left, const Term& right) const;
  Term sum_of_products(const Term& matrix, const Term& vector) const;
  Term integer_dot(const Term& left, const Term& right) const;
  Term dot_of_words(const Term& left, const Term& right) const;
  Term dot_by_panels(const Term& left, const Term& right) const;
  Term left_in_words(const Term& left) const;
  Term library_dot(const Term& left, const Term& right, ElementType type,
                   hlo::Attributes form = {}) const;

  // convolutions.cc
  Term convolution(Instruction in) const;
  Term by_phases(const Instruction& in, int64_t dim) const;
  Term with_features_first(Instruction in) const;
  Term with_packed_kernel(Instruction in) const;

  // factors.cc
  /// The array of `type` that `x` is a widening of, if there is one.
  std::optional<Term> narrowed(const Term& x, ElementType type) const;
  /// Whether `x` is computed, an element at a time, from about half its bytes or fewer.
  bool is_widened(const Term& x) const;
  /// Gives a view of an elementwise formula a formula of its own, on views of the sources. Fusion
  /// would otherwise store a value of which several views are taken.
  Term computed_apart(const Term& x) const;
  /// Whether the rows of `x`, or of an array that it is computed from, are stretches of memory.
  bool is_read_along_rows(const Term& x) const;
  /// The width of the panels for a factor with so many columns, or 0 if they would be mostly
  /// padding.
  int64_t panel_columns(int64_t columns, ElementType type) const;
  /// Packs [batch..., k, n] as [batch..., panels, k, width].
  Term in_panels(const Term& x, int64_t width) const;
  /// Joins neighbouring rows of a narrow [batch..., k, n] into rows of 32-bit words.
  Term in_words(const Term& x) const;
  /// Whether the terms along `dim` already lie in memory as whole words.
  bool lies_in_words(const Term& x, int64_t dim) const;
};

}  // namespace hlod::products
