// Chooses between hlod's kernels and LAPACK for each problem of linear algebra. JAX calls LAPACK by
// name, and other front ends use HLO's ops and custom calls. One measure sends both either way.

#include <algorithm>
#include <cmath>

#include "compiler/ir/custom_calls.h"
#include "compiler/ir/dim_lists.h"
#include "compiler/ir/foreign_call.h"
#include "compiler/passes/legalize/matrices.h"
#include "compiler/passes/passes.h"
#include "runtime/abi/lapack.h"

namespace hlod::passes {
namespace {

using hlo::CustomCallKind;
using lapack::Problem;
using lapack::Routine;

/// Up to this many rows, LAPACK's eigenproblem and SVD take the same steps as hlod's kernels.
constexpr int64_t kLargestByQrSteps = 25;

bool is_svd(Routine routine) { return routine == Routine::gesdd || routine == Routine::gesvd; }

/// Whether hlod's kernel is the faster. docs/linear-algebra.md has the same limits, and
/// measurements.
bool suits_kernel(const Problem& p) {
  const int64_t order = std::min(p.m, p.n), longer = std::max(p.m, p.n);
  const bool is_real = !is_complex(p.type);
  switch (p.routine) {
    case Routine::gtsv: return true;
    // Only the real kernels have blocks, which run on the micro-kernels of the matrix multiply.
    case Routine::potrf: return is_real || order <= 16;
    case Routine::getrf: return is_real || longer <= 12;
    case Routine::trsm: return is_real || (longer <= 16 && p.m * p.n <= 36);
    case Routine::geqrf:
    case Routine::orgqr: return order <= 16;
    case Routine::syevd: return order <= kLargestByQrSteps;
    // LAPACK has a faster method for the singular values alone.
    case Routine::gesdd:
    case Routine::gesvd: return order <= (p.options[0] == 'N' ? 10 : kLargestByQrSteps);
    default: return false;
  }
}

/// hlod's SVD of an oblong matrix starts with a QR factorisation. LAPACK's does so only from this
/// proportion on, and otherwise its vectors have other signs.
bool has_lapacks_signs(const Problem& p) {
  if (!is_svd(p.routine)) return true;
  const int64_t order = std::min(p.m, p.n), longer = std::max(p.m, p.n);
  return p.options[0] == 'N' || longer == order ||
         longer >= (is_complex(p.type) ? order * 17 / 9 : order * 11 / 6);
}

/// Returns the layouts that make the matrices among these arrays column-major. The readers call a
/// single row or column row-major, and so does this.
std::vector<Ints> by_columns(std::span<const ArrayType> arrays, int matrix_rank) {
  std::vector<Ints> layouts;
  for (const ArrayType& array : arrays) {
    Ints& layout = layouts.emplace_back(counting(array.rank()));
    std::ranges::reverse(layout);
    if (array.rank() == matrix_rank && array.dims[layout[0]] > 1 && array.dims[layout[1]] > 1) {
      std::swap(layout[0], layout[1]);
    }
  }
  return layouts;
}

std::vector<ArrayType> types_of(const Builder& b, const Ids& arrays) {
  std::vector<ArrayType> types;
  for (const Id array : arrays) types.push_back(b.shape(array));
  return types;
}

ArrayType info_of(const Term& a) { return {ElementType::s32, each_matrix(a, {})}; }

/// Returns what a call asks of LAPACK, if it has the form that JAX gives it and no empty array.
std::optional<Problem> problem_of(const Builder& b, const Instruction& in) {
  if (!lapack::is_target(hlo::foreign_target(in))) return std::nullopt;
  const hlo::ForeignCall call = hlo::foreign_call_of(in);
  const std::vector<ArrayType> operands = types_of(b, in.operands);
  std::vector<ArrayType> results;
  for (const Shape* result : leaves(in.shape)) results.push_back(*result);
  const std::optional<Problem> problem = lapack::match(
      call.target, operands, results, [&](std::string_view name) { return call.integer(name); });
  if (!problem || call.has_side_effect || call.api_version != hlo::ForeignCall::kTypedFfi ||
      std::ranges::count(operands, 0, &ArrayType::elements) > 0) {
    return std::nullopt;
  }
  const int rank = std::ranges::max(operands, {}, &ArrayType::rank).rank();
  hlo::ForeignCall expected = call;
  expected.operand_layouts = by_columns(operands, rank);
  expected.result_layouts = by_columns(results, rank);
  return to_attributes(expected) == to_attributes(call) ? problem : std::nullopt;
}

/// Returns the results of the call, computed by hlod's kernels, or nothing if there is no kernel.
/// An eigenproblem or SVD that fails gives NaN throughout, so its info can always be 0.
Ids results_of_kernels(Builder& b, const Instruction& in, const Problem& p) {
  const Term a(b, in.operands[0]);
  const std::vector<const Shape*> shapes = leaves(in.shape);
  const auto zeros = [&](size_t i) { return b.splat(shapes[i]->element, shapes[i]->dims, 0); };
  const auto call = [&](CustomCallKind kind, const std::vector<const Shape*>& results,
                        const Ids& operands, Ints config = {}) {
    return custom_call(b, kind, results, operands, std::move(config));
  };
  switch (p.routine) {
    case Routine::trsm: {
      using enum hlo::Transpose;
      const hlo::Transpose how = p.options[2] == 'N'   ? none
                                 : p.options[2] == 'T' ? transpose
                                                       : adjoint;
      return {b.add({Op::triangular_solve,
                     shapes[0],
                     in.operands,
                     {{Attr::left_side, {p.options[0] == 'L'}},
                      {Attr::lower, {p.options[1] == 'L'}},
                      {Attr::transpose, {static_cast<int64_t>(how)}},
                      {Attr::unit_diagonal, {p.options[3] == 'U'}}}})};
    }
    case Routine::potrf: {
      const auto as_lower = [&](const Term& x) { return p.options[0] == 'L' ? x : x.transposed(); };
      const Ids results = call(CustomCallKind::cholesky, shapes, {as_lower(a).id()});
      return {as_lower({b, results[0]}).id(), results[1]};
    }
    case Routine::getrf: return call(CustomCallKind::lu, shapes, in.operands);
    case Routine::gtsv: return call(CustomCallKind::tridiagonal_solve, shapes, in.operands);
    case Routine::geqrf: return call(CustomCallKind::qr, shapes, in.operands);
    case Routine::orgqr: return call(CustomCallKind::householder_product, shapes, in.operands);
    case Routine::syevd: {
      const Ids results =
          call(CustomCallKind::eigh, {shapes[0], shapes[1]}, in.operands, {p.options[1] == 'L', 1});
      return {results[0], results[1], zeros(2)};
    }
    case Routine::gesdd:
    case Routine::gesvd: {
      if (p.options[0] == 'N') {
        return {a.id(), call(CustomCallKind::svd, {shapes[1]}, in.operands)[0], zeros(2), zeros(3),
                zeros(4)};
      }
      const Ids results = call(CustomCallKind::svd, {shapes[1], shapes[2], shapes[3]}, in.operands);
      return {a.id(), results[0], results[1], results[2], zeros(4)};
    }
    default: return {};
  }
}

template <bool kAvoidsLapack>
std::optional<Id> use_kernel(Builder& b, const Instruction& in) {
  const std::optional<Problem> problem = problem_of(b, in);
  if (!problem || !(kAvoidsLapack || (suits_kernel(*problem) && has_lapacks_signs(*problem)))) {
    return std::nullopt;
  }
  const Ids results = results_of_kernels(b, in, *problem);
  if (results.empty()) return std::nullopt;
  return for_each_result(b, *in.shape, [&](size_t i, const Shape&) { return results[i]; });
}

/// Some builds of LAPACK never return from the eigenproblem or SVD of a matrix that is not finite.
/// So they get zeros instead, and the info says that the argument was invalid. Attr::index marks a
/// call that is guarded so.
std::optional<Id> guard_iteration(Builder& b, const Instruction& in) {
  constexpr int kInvalidMatrix = -4;
  if (!in.attributes.list(Attr::index).empty()) return std::nullopt;
  const std::optional<Problem> p = problem_of(b, in);
  if (!p || !(p->routine == Routine::syevd || is_svd(p->routine))) return std::nullopt;
  Term a(b, in.operands[0]);
  if (p->routine == Routine::syevd) a = triangle(b, a, p->options[1] == 'L');
  const Term is_finite(b,
                       b.reduce(Op::bit_and, (a - a == 0).id(), 1, {a.rank() - 2, a.rank() - 1}));
  const Term is_kept(b, b.broadcast(is_finite.id(), a.dims(), counting(is_finite.rank())));
  Instruction guarded = in;
  guarded.operands = {where(is_kept, a, 0).id()};
  guarded.attributes.set(Attr::index, {0});
  Ids results = add_with_results(b, std::move(guarded), leaves(in.shape));
  results.back() = where(is_finite, Term(b, results.back()), kInvalidMatrix).id();
  return b.tuple(std::move(results));
}

/// One of HLO's ops or custom calls, as it is rewritten into a call of LAPACK.
class LapackRewrite {
 public:
  /// The routine updates operand `updated` in place.
  LapackRewrite(Builder& b, const Instruction& in, Routine routine, int updated = 0)
      : b_(b), in_(in), updated_(updated) {
    const Shape& a = b.shape(in.operands[updated]);
    problem_ = {routine, info(a.element).arithmetic, 1, a.dims[a.rank() - 2], a.dims.back()};
    if (routine == Routine::gesdd && in.shape->is_array()) problem_.options[0] = 'N';
  }

  bool pays() const {
    return !suits_kernel(problem_) &&
           std::ranges::count(types_of(b_, in_.operands), 0, &ArrayType::elements) == 0;
  }

  Term operand(int number) const { return Term(b_, in_.operands[number]).widened(); }

  /// Returns the updated operand, and then arrays of the types in `others`.
  std::vector<Term> call(const Ids& operands, std::vector<ArrayType> others, IntSpan options = {}) {
    others.insert(others.begin(), b_.shape(operands[updated_]));
    hlo::ForeignCall call{.target = target_of(problem_.routine, problem_.type),
                          .operand_layouts = by_columns(types_of(b_, operands), others[0].rank()),
                          .result_layouts = by_columns(others, others[0].rank()),
                          .aliases = {{updated_, 0}}};
    for (size_t i = 0; i < options.size(); ++i) {
      call.attributes.push_back(hlo::ForeignAttribute::integer(
          std::string(attribute_names(problem_.routine)[i]), ElementType::u8, options[i]));
    }
    std::ranges::sort(call.attributes, {}, &hlo::ForeignAttribute::name);
    std::vector<const Shape*> shapes;
    for (const ArrayType& type : others) shapes.push_back(b_.array(type.element, type.dims));
    std::vector<Term> results;
    for (const Id id :
         add_with_results(b_, {Op::foreign_call, {}, operands, to_attributes(call)}, shapes)) {
      results.emplace_back(b_, id);
    }
    return results;
  }

  /// Returns the instruction's replacement. The problems that are not `ok` give NaN throughout.
  Id finish(const std::vector<Term>& results, const std::optional<Term>& ok = {}) {
    return for_each_result(b_, *in_.shape, [&](size_t i, const Shape& shape) {
      return (ok ? or_nan(b_, *ok, results[i]) : results[i]).to(shape.element).id();
    });
  }

 private:
  Builder& b_;
  const Instruction& in_;
  int updated_;
  Problem problem_;
};

std::optional<Id> cholesky_by_lapack(Builder& b, const Instruction& in) {
  LapackRewrite rewrite(b, in, Routine::potrf);
  if (!rewrite.pays()) return std::nullopt;
  const Term a = rewrite.operand(0);
  const bool lower = in.attributes.number(Attr::lower) != 0;
  const std::vector<Term> results = rewrite.call({a.id()}, {info_of(a)}, Ints{lower ? 'L' : 'U'});
  return rewrite.finish({finish_cholesky(b, results[0], results[1], lower)});
}

std::optional<Id> triangular_solve_by_lapack(Builder& b, const Instruction& in) {
  LapackRewrite rewrite(b, in, Routine::trsm, 1);
  if (!rewrite.pays()) return std::nullopt;
  const auto choose = [&](Attr attr, const char* letters) {
    return letters[in.attributes.number(attr)];
  };
  return rewrite.finish(
      rewrite.call({rewrite.operand(0).id(), rewrite.operand(1).id()}, {},
                   Ints{choose(Attr::left_side, "RL"), choose(Attr::lower, "UL"),
                        choose(Attr::transpose, "?NTC"), choose(Attr::unit_diagonal, "NU")}));
}

Id eigh_by_lapack(Builder&, const Instruction& in, LapackRewrite& rewrite) {
  const bool lower = in.attributes.number(Attr::config) != 0;
  const Term a = rewrite.operand(0);
  const std::vector<Term> results = rewrite.call(
      {a.id()}, {{component_type(a.type()), each_matrix(a, {a.dims().back()})}, info_of(a)},
      Ints{'V', lower ? 'L' : 'U'});
  return rewrite.finish(results, results[2] == 0);
}

Id svd_by_lapack(Builder&, const Instruction& in, LapackRewrite& rewrite) {
  const Term a = rewrite.operand(0);
  const int64_t m = a.dims()[a.rank() - 2], n = a.dims().back(), k = std::min(m, n);
  const bool has_vectors = in.shape->is_tuple();
  const bool is_full = has_vectors && in.shape->members[1]->dims.back() == m &&
                       in.shape->members[2]->dims[a.rank() - 2] == n;
  const std::vector<Term> results = rewrite.call({a.id()},
                                                 {{component_type(a.type()), each_matrix(a, {k})},
                                                  {a.type(), each_matrix(a, {m, is_full ? m : k})},
                                                  {a.type(), each_matrix(a, {is_full ? n : k, n})},
                                                  info_of(a)},
                                                 Ints{is_full       ? 'A'
                                                      : has_vectors ? 'S'
                                                                    : 'N'});
  return rewrite.finish({results[1], results[2], results[3]}, results[4] == 0);
}

Id qr_by_lapack(Builder&, const Instruction& in, LapackRewrite& rewrite) {
  const Term a = rewrite.operand(0);
  return rewrite.finish(rewrite.call({a.id()}, {{a.type(), in.shape->members[1]->dims}}));
}

Id householder_product_by_lapack(Builder&, const Instruction&, LapackRewrite& rewrite) {
  return rewrite.finish(rewrite.call({rewrite.operand(0).id(), rewrite.operand(1).id()}, {}));
}

struct Decomposition {
  CustomCallKind kind;
  Routine routine;
  Id (*by_lapack)(Builder&, const Instruction&, LapackRewrite&);
};

constexpr Decomposition kDecompositions[] = {
    {CustomCallKind::qr, Routine::geqrf, qr_by_lapack},
    {CustomCallKind::householder_product, Routine::orgqr, householder_product_by_lapack},
    {CustomCallKind::eigh, Routine::syevd, eigh_by_lapack},
    {CustomCallKind::svd, Routine::gesdd, svd_by_lapack},
};

const Decomposition* decomposition_of(const Instruction& call) {
  const auto* row =
      std::ranges::find(kDecompositions, custom_call_of(call).kind, &Decomposition::kind);
  return row == std::end(kDecompositions) ? nullptr : row;
}

std::optional<Id> decomposition_by_lapack(Builder& b, const Instruction& in) {
  const Decomposition* row = decomposition_of(in);
  if (!row) return std::nullopt;
  LapackRewrite rewrite(b, in, row->routine);
  if (!rewrite.pays()) return std::nullopt;
  return row->by_lapack(b, in, rewrite);
}

constexpr Rule kKernelsOnly[] = {{"use-kernel", Op::foreign_call, use_kernel<true>}};
constexpr Rule kFasterSolvers[] = {
    {"use-kernel", Op::foreign_call, use_kernel<false>},
    {"guard-iteration", Op::foreign_call, guard_iteration},
    {"cholesky-by-lapack", Op::cholesky, cholesky_by_lapack},
    {"triangular-solve-by-lapack", Op::triangular_solve, triangular_solve_by_lapack},
    {"decomposition-by-lapack", Op::custom_call, decomposition_by_lapack},
};

bool needs_solver(const Instruction& in) {
  return in.op == Op::cholesky || in.op == Op::triangular_solve ||
         (in.op == Op::custom_call && decomposition_of(in)) ||
         (in.op == Op::foreign_call && lapack::is_target(hlo::foreign_target(in)));
}

}  // namespace

void choose_solvers(hlo::Module& module, bool avoids_lapack) {
  // Most modules have no linear algebra, and need not be rebuilt.
  if (std::ranges::none_of(module.computations, [](const hlo::Computation& computation) {
        return std::ranges::any_of(computation.instructions, needs_solver);
      })) {
    return;
  }
  rewrite(module, avoids_lapack ? std::span<const Rule>(kKernelsOnly) : kFasterSolvers);
}

}  // namespace hlod::passes
