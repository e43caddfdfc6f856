// Sorts, on both sides of each length at which the kernel changes its method.

#include <algorithm>
#include <cmath>

#include "runtime/kernels/sort/quicksort.h"
#include "tests/runtime/kernels/support.h"

namespace hlod::testing {
namespace {

using enum ElementType;

/// In `comparison`, x0 and y0 are the two sides of the first array, x1 and y1 of the next, and so
/// on.
std::string sort_error(const Arrays& inputs, int dim, std::string_view comparison) {
  std::string less = "less {", shapes, operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    less += fmt::format(" x{0} = {1}[] parameter({2}) y{0} = {1}[] parameter({3})", i,
                        info(inputs[i].type.element).name, 2 * i, 2 * i + 1);
    shapes += (i > 0 ? ", " : "") + to_string(inputs[i].type);
    operands += fmt::format("{}{:c}", i > 0 ? ", " : "", static_cast<char>('a' + i));
  }
  const std::string root =
      fmt::format("{} sort({}), dimensions={{{}}}, is_stable=true, to_apply=less",
                  inputs.size() > 1 ? "(" + shapes + ")" : shapes, operands, dim);
  return error_of(module_of(fmt::format("{} {} }}", less, comparison), inputs, root), inputs);
}

Array positions(const Ints& dims, ElementType type = s32) {
  return drawn(type, dims, [](auto&, int64_t i) { return i; });
}

constexpr char kRising[] = "r = pred[] compare(x0, y0), direction=LT";
constexpr char kFalling[] = "r = pred[] compare(x0, y0), direction=GT";

/// Most differ only in their last bits, and some not at all. The rest widen the range.
Draw close_numbers(double step) {
  return [=](std::mt19937_64& random, int64_t) {
    return random() % 16 == 0 ? 1e30 * normal_numbers(random, 0) : 1 + step * (random() % 500);
  };
}

template <class Word>
void check_words(int64_t rows, int64_t length, const Draw& draw) {
  std::mt19937_64 random(length);
  std::vector<Word> words(rows * length), sorted(words.size());
  for (size_t i = 0; i < words.size(); ++i) words[i] = static_cast<Word>(draw(random, i));
  // The highest word is also what pads a short row.
  words[random() % words.size()] = std::numeric_limits<Word>::max();
  words[random() % words.size()] = std::numeric_limits<Word>::min();
  std::vector<Word> expected = words;
  for (auto row = expected.begin(); row != expected.end(); row += length)
    std::sort(row, row + length);
  sorting::sort_words(words.data(), sorted.data(), rows, length);
  CAPTURE(length, sizeof(Word));
  CHECK((sorted == expected));
}

TEST_CASE("words are sorted at every length, and in every pattern") {
  const Draw any = whole_numbers(INT32_MIN, INT32_MAX);
  for (int64_t length = 1; length < 300; ++length) {
    check_words<int32_t>(3, length, any);
    check_words<int64_t>(3, length, whole_numbers(-(int64_t{1} << 40), int64_t{1} << 40));
  }
  const Draw patterns[] = {any,
                           whole_numbers(0, 2),
                           [](auto&, int64_t) { return INT32_MAX; },
                           [](auto&, int64_t i) { return -i; },
                           [](auto&, int64_t i) { return std::abs(i - 20'000); },
                           [](auto&, int64_t i) { return i % 243; }};
  for (const Draw& pattern : patterns) {
    check_words<int32_t>(1, 40'001, pattern);
    check_words<int64_t>(1, 40'001, pattern);
  }
}

TEST_CASE("a sort is stable along any dimension, alone and with payloads") {
  const auto [dims, dim] = GENERATE(table<Ints, int>({{{700, 3}, 1},
                                                      {{70, 32}, 1},
                                                      {{3, 257}, 1},
                                                      {{2, 2049}, 1},
                                                      {{9, 300}, 0},
                                                      {{140, 19}, 0},
                                                      {{50, 7, 3}, 1}}));
  const ElementType type = GENERATE(f32, f64, bf16, s8, u32, s64);
  CAPTURE(dims, dim, info(type).name);
  const Array keys = drawn(type, dims, is_float(type) ? normal_numbers : whole_numbers(-99, 99));
  CHECK(sort_error({keys}, dim, kRising) == "");
  CHECK(sort_error({keys, positions(dims), positions(dims, c128)}, dim, kFalling) == "");
}

TEST_CASE("keys that differ only in their last bits are told apart") {
  const Ints dims = GENERATE(Ints{40, 50}, Ints{1, 1500}, Ints{1, 17'000});
  CHECK(sort_error({drawn(f32, dims, close_numbers(0x1p-23)), positions(dims)}, 1, kRising) == "");
  CHECK(sort_error({drawn(f64, dims, close_numbers(0x1p-52)), positions(dims)}, 1, kFalling) == "");
}

TEST_CASE("elements with equal keys keep their own bits and their order") {
  const Ints dims = GENERATE(Ints{200, 20}, Ints{1, 17'000});
  const Draw specials = [](std::mt19937_64& random, int64_t i) {
    constexpr double kSpecials[] = {0.0, -0.0, INFINITY, -INFINITY};
    return i > 3000 && i % 7 == 0 ? kSpecials[random() % 4] : normal_numbers(random, i);
  };
  const Array x = drawn(f32, dims, specials);
  CHECK(sort_error({x}, 1, kRising) == "");
  CHECK(sort_error({x}, 1, "r = pred[] compare(x0, y0), direction=GT, type=TOTALORDER") == "");
  CHECK(sort_error({drawn(s32, dims, whole_numbers(-50, 50))}, 1,
                   "p = s32[] abs(x0) q = s32[] abs(y0) r = pred[] compare(p, q), direction=LT") ==
        "");
}

TEST_CASE("later keys break the ties of earlier ones") {
  const Ints dims = GENERATE(Ints{60, 40}, Ints{1, 3000});
  const ElementType second = GENERATE(s8, f32, f64);
  const Arrays inputs = {drawn(f32, dims, whole_numbers(-1, 1)),
                         drawn(second, dims, whole_numbers(-9, 9), 1), positions(dims)};
  CHECK(sort_error(inputs, 1, R"(
    first = pred[] compare(x0, y0), direction=LT  tied = pred[] compare(x0, y0), direction=EQ
    next = pred[] compare(x1, y1), direction=GT  both = pred[] and(tied, next)
    r = pred[] or(first, both))") == "");
}

TEST_CASE("a comparator without keys is interpreted") {
  const Ints dims = {30, 5};
  CHECK(sort_error({drawn(s32, dims, whole_numbers(0, 9)), positions(dims)}, GENERATE(0, 1), R"(
    gap = s32[] subtract(x0, y0)  zero = s32[] constant(0)
    r = pred[] compare(gap, zero), direction=LT)") == "");
}

}  // namespace
}  // namespace hlod::testing
