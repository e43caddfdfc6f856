#include "runtime/abi/lapack.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace hlod::lapack {
namespace {

/// The dimensions of one call, by their letters. One that no array has yet is negative.
class Sizes {
 public:
  Sizes() { sizes_.fill(-1); }
  int64_t& operator[](char letter) { return sizes_[letter - 'a']; }

 private:
  std::array<int64_t, 26> sizes_;
};

using Options = std::array<int64_t, 4>;

/// An array is written as a letter for its type, and one for each dimension after the batch's. T is
/// the routine's type, R and C are its real and complex forms, and I is s32. k is min(m, n), and p
/// is n - 1. Any other letter only has to mean the same throughout, unless `holds` says more.
struct Signature {
  std::string_view name, complex_name;
  std::string_view operands, results;
  std::string_view complex_results;  ///< If they differ.
  std::array<std::string_view, 4> attributes;
  std::array<std::string_view, 4> choices;  ///< The characters that each attribute may be.
  bool (*holds)(Sizes& s, const Options& o) = nullptr;
};

bool triangle_fits(Sizes& s, const Options& o) { return s['q'] == s[o[0] == 'L' ? 'm' : 'n']; }
bool reflectors_make(Sizes& s, const Options&) { return s['r'] <= s['n'] && s['n'] <= s['m']; }
bool reflectors_fit(Sizes& s, const Options& o) {
  return s['q'] == s[o[0] != 0 ? 'm' : 'n'] && s['r'] <= std::min(s['q'], s['c']);
}
bool vectors_fit(Sizes& s, const Options& o) {
  return o[0] == 'N' ||
         (s['u'] == s[o[0] == 'A' ? 'm' : 'k'] && s['v'] == s[o[0] == 'A' ? 'n' : 'k']);
}
bool range_fits(Sizes& s, const Options& o) {
  return o[0] >= 1 && o[0] <= std::max<int64_t>(s['n'], 1) && o[1] >= std::min(o[0], s['n']) &&
         o[1] <= s['n'];
}

/// Indexed by Routine.
// clang-format off
constexpr Signature kSignatures[] = {
    {"trsm",  "trsm",  "Tqq Tmn",       "Tmn",                "", {"side", "uplo", "trans_x", "diag"},
                                                                  {"LR", "LU", "NTC", "NU"}, triangle_fits},
    {"potrf", "potrf", "Tnn",           "Tnn I",              "", {"uplo"}, {"LU"}},
    {"getrf", "getrf", "Tmn",           "Tmn Ik I"},
    {"gtsv",  "gtsv",  "Tm Tm Tm Tmn",  "Tm Tm Tm Tmn I"},
    {"geqrf", "geqrf", "Tmn",           "Tmn Tk"},
    {"geqp3", "geqp3", "Tmn In",        "Tmn In Tk"},
    {"orgqr", "ungqr", "Tmn Tr",        "Tmn",                "", {}, {}, reflectors_make},
    {"ormqr", "unmqr", "Tqc Tr Tmn",    "Tmn",                "", {"left", "transpose"}, {}, reflectors_fit},
    {"syevd", "heevd", "Tnn",           "Tnn Rn I",           "", {"mode", "uplo"}, {"NV", "LU"}},
    {"gesdd", "gesdd", "Tmn",           "Tmn Rk Tmu Tvn I",   "", {"mode"}, {"ASN"}, vectors_fit},
    {"gesvd", "gesvd", "Tmn",           "Tmn Rk Tmu Tvn I",   "", {"mode"}, {"ASN"}, vectors_fit},
    {"geev",  "geev",  "Tnn",           "Tn Tn Cnn Cnn I",    "Tn Tnn Tnn I",
                                                                  {"compute_left", "compute_right"}, {"NV", "NV"}},
    {"gees",  "gees",  "Tnn",           "Tnn Tnn Tn Tn I I",  "Tnn Tnn Tn I I",
                                                                  {"mode", "sort"}, {"NV", "N"}},
    {"gehrd", "gehrd", "Tnn",           "Tnn Tp I",           "", {"low", "high"}, {}, range_fits},
    {"sytrd", "hetrd", "Tnn",           "Tnn Rn Rp Tp I",     "", {"uplo"}, {"LU"}},
};
// clang-format on

constexpr std::pair<char, ElementType> kTypeLetters[] = {{'s', ElementType::f32},
                                                         {'d', ElementType::f64},
                                                         {'c', ElementType::c64},
                                                         {'z', ElementType::c128}};
constexpr std::string_view kTargetStart = "lapack_", kTargetEnd = "_ffi";

const Signature& signature_of(Routine routine) { return kSignatures[static_cast<int>(routine)]; }

std::optional<Problem> parse_target(std::string_view target) {
  if (!target.starts_with(kTargetStart)) return std::nullopt;
  for (const auto& [letter, type] : kTypeLetters) {
    if (!target.substr(kTargetStart.size()).starts_with(letter)) continue;
    for (size_t i = 0; i < std::size(kSignatures); ++i) {
      if (target == target_of(static_cast<Routine>(i), type)) {
        return Problem{static_cast<Routine>(i), type};
      }
    }
  }
  return std::nullopt;
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(text, ' ')) words.emplace_back(word.begin(), word.end());
  return words;
}

std::string_view results_of(const Problem& problem) {
  const Signature& signature = signature_of(problem.routine);
  return is_complex(problem.type) && !signature.complex_results.empty() ? signature.complex_results
                                                                        : signature.results;
}

ElementType type_named(char letter, ElementType type) {
  const ElementType real = component_type(type);
  switch (letter) {
    case 'R': return real;
    case 'C': return real == ElementType::f32 ? ElementType::c64 : ElementType::c128;
    case 'I': return ElementType::s32;
    default: return type;
  }
}

bool arrays_fit(std::string_view pattern, std::span<const ArrayType> arrays, ElementType type,
                std::optional<Ints>& batch, Sizes& sizes) {
  const std::vector<std::string_view> words = words_of(pattern);
  if (words.size() != arrays.size()) return false;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view letters = words[i].substr(1);
    const Ints& dims = arrays[i].dims;
    if (arrays[i].element != type_named(words[i][0], type) || dims.size() < letters.size()) {
      return false;
    }
    auto dim = dims.end() - std::ssize(letters);
    if (!batch) batch.emplace(dims.begin(), dim);
    if (*batch != Ints(dims.begin(), dim)) return false;
    for (const char letter : letters) {
      if (sizes[letter] < 0) sizes[letter] = *dim;
      if (sizes[letter] != *dim++) return false;
    }
  }
  return true;
}

}  // namespace

std::span<const std::string_view> attribute_names(Routine routine) {
  const auto& names = signature_of(routine).attributes;
  return {names.begin(), std::ranges::find(names, "")};
}

std::string name_of(Routine routine, ElementType type) {
  const Signature& signature = signature_of(routine);
  return std::ranges::find(kTypeLetters, type, &std::pair<char, ElementType>::second)->first +
         std::string(is_complex(type) ? signature.complex_name : signature.name);
}

std::string target_of(Routine routine, ElementType type) {
  return std::string(kTargetStart).append(name_of(routine, type)).append(kTargetEnd);
}

bool is_target(std::string_view target) { return parse_target(target).has_value(); }

std::string describe_signature(std::string_view target) {
  const Problem problem = parse_target(target).value();
  const Signature& signature = signature_of(problem.routine);
  std::string text;
  const auto list = [&](std::string_view start, std::string_view pattern) {
    for (const std::string_view word : words_of(pattern)) {
      text.append(std::exchange(start, ", ")).append(info(type_named(word[0], problem.type)).name);
      text += "[...";
      for (const char letter : word.substr(1)) {
        text += letter == 'k' ? ",min(m,n)" : letter == 'p' ? ",n-1" : std::string{',', letter};
      }
      text += ']';
    }
  };
  list("takes ", signature.operands);
  list(" and returns ", results_of(problem));
  for (size_t i = 0; i < attribute_names(problem.routine).size(); ++i) {
    text.append(i == 0 ? ", with the attributes " : ", ").append(signature.attributes[i]);
    if (!signature.choices[i].empty()) text.append(" (one of ").append(signature.choices[i]) += ')';
  }
  return text;
}

std::optional<Problem> match(std::string_view target, std::span<const ArrayType> operands,
                             std::span<const ArrayType> results, const FindAttribute& attribute) {
  std::optional<Problem> problem = parse_target(target);
  if (!problem) return std::nullopt;
  const Signature& signature = signature_of(problem->routine);
  std::optional<Ints> batch;
  Sizes sizes;
  if (!arrays_fit(signature.operands, operands, problem->type, batch, sizes)) return std::nullopt;
  if (sizes['m'] < 0) sizes['m'] = sizes['n'];
  sizes['k'] = std::min(sizes['m'], sizes['n']);
  sizes['p'] = std::max<int64_t>(sizes['n'] - 1, 0);
  if (!arrays_fit(results_of(*problem), results, problem->type, batch, sizes)) return std::nullopt;

  for (size_t i = 0; i < attribute_names(problem->routine).size(); ++i) {
    const std::optional<int64_t> value = attribute(signature.attributes[i]);
    const std::string_view choices = signature.choices[i];
    if (!value || (!choices.empty() && std::ranges::count(choices, *value) == 0))
      return std::nullopt;
    problem->options[i] = *value;
  }
  if (signature.holds && !signature.holds(sizes, problem->options)) return std::nullopt;
  problem->batch = product(*batch);
  problem->m = sizes['m'];
  problem->n = sizes['n'];
  return problem;
}

}  // namespace hlod::lapack
