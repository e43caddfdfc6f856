#include "compiler/ir/attention.h"

#include "compiler/ir/dim_lists.h"
#include "compiler/ir/shape_rules/check.h"

namespace hlod::hlo::rules {
namespace {

struct AttentionTypes {
  ArrayType result, each_query;
};

/// Checks the operands that both calls have.
AttentionTypes attention_types(const Check& c) {
  using enum Attention::Operand;
  const auto floats_are = [&](int i, const Ints& dims) {
    c.operand_is(i, c.array(i, kFloat).element, dims);
  };
  const ElementType type = c.array(scale).element;
  c.require(type == ElementType::f32 || type == ElementType::f64, "the scale must be f32 or f64");
  const Ints &queries = c.array(query, kFloat).dims, &values = c.array(value).dims;
  c.require(queries.size() == 5 && values.size() == 4,
            "the queries must have rank 5, and the values rank 4");
  const Ints rows(queries.begin(), queries.end() - 1), keys{queries[0], values[1], queries[2]};
  floats_are(key, joined({keys, {queries[4]}}));
  floats_are(value, joined({keys, {values[3]}}));
  floats_are(bias, joined({rows, {values[1]}}));
  c.operand_is(mask, ElementType::pred, c.array(bias).dims);
  for (const int scalar : {scale, fill}) c.operand_is(scalar, type, {});
  return {{type, joined({rows, {values[3]}})}, {type, rows}};
}

}  // namespace

void attention(const Check& c) {
  const auto [result, each_query] = attention_types(c);
  c.result_is_tuple({result, each_query, each_query});
}

void attention_backward(const Check& c) {
  using enum Attention::Operand;
  const auto [result, each_query] = attention_types(c);
  c.operand_is(gradient, c.array(gradient, kFloat).element, result.dims);
  for (const int i : {log_total, along}) c.operand_is(i, each_query.element, each_query.dims);
  c.result_is_tuple({{result.element, c.array(query).dims},
                     {result.element, c.array(key).dims},
                     {result.element, c.array(value).dims}});
}

}  // namespace hlod::hlo::rules
