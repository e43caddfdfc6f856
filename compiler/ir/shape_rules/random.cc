#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {

void rng(const Check& c) {
  const auto distribution = static_cast<Distribution>(c.number(Attr::distribution));
  c.require(distribution != Distribution::invalid, "it needs a distribution");
  const Shape& first = c.array(0, distribution == Distribution::normal ? kFloat : kOrdered);
  for (const int i : {0, 1}) c.operand_is(i, first.element, {});
  c.result_is(first.element, c.result_array().dims);
}

void rng_bit_generator(const Check& c) {
  const Shape& state = c.array(0);
  const bool is_philox = c.number(Attr::algorithm) != static_cast<int>(RandomAlgorithm::three_fry);
  c.require(state.element == ElementType::u64 &&
                (state.dims == Ints{2} || (is_philox && state.dims == Ints{3})),
            is_philox ? "the state should be u64[2] or u64[3]" : "the state should be u64[2]");
  const auto& results = c.result().members;
  c.require(results.size() == 2 && results[0] == &state &&
                (is_integer(results[1]->element) || is_float(results[1]->element)),
            "the result should be the state, and an array of integers or floats");
}

void rng_get_and_update_state(const Check& c) { c.result_is(ElementType::u64, Ints{2}); }

void rng_state(const Check& c) { c.result_is(ElementType::u64, Ints{3}); }

void stochastic_convert(const Check& c) {
  const Shape& x = c.array(0, kFloat);
  c.operand_is(1, unsigned_of_size(byte_size(x.element)), x.dims);
  c.require(is_signed(c.result().element), "only conversion to signed integers is supported");
  c.result_is(c.result().element, x.dims);
}

}  // namespace hlod::hlo::rules
