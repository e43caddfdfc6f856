// Applies one op to a device's tiles, once the cuts of its factors have been chosen.
#pragma once

#include "compiler/passes/spmd/emit/halo.h"
#include "compiler/passes/spmd/emit/tile.h"
#include "compiler/passes/spmd/graph.h"

namespace hlod::spmd {

struct LocalOp {
  /// The operands are placed as the cuts say, and the linear ones are unreduced along `terms`.
  LocalOp(Device& device, const Graph& graph, const Node& node, Cuts chosen, Ids operands,
          const Axes& terms);

  /// Returns a tile for each result.
  std::vector<Tile> emit();

  // What the rules of the ops are written with. Arrays are numbered as in Row::arrays.

  const Shape& whole(size_t array) const;
  Term operand(size_t number) const { return device.term(operands[number]); }
  const Ints& list(Attr attr) const { return attributes.list(attr); }
  void set(Attr attr, int64_t position, int64_t value);
  /// The dimensions of the first result's tile.
  Ints result_dims() const {
    return device.axes.tile_dims(*results[0].whole, results[0].placement);
  }

  /// The dimensions of an array that are cut, and whose factor has this role.
  std::vector<CutDimension> cut_dimensions(size_t array, Factor::Role role) const;
  Axes folded_axes() const;
  /// Fills an operand's padding along the folded factors.
  void mask_padding(size_t number, const Term& fill);
  /// Adds the op itself, with the present operands and attributes. It gives tiles of the results'
  /// types, or else of `type`.
  void apply(std::optional<ElementType> type = std::nullopt);
  void give(const Term& result) { results[0].id = result.id(); }

  Device& device;
  const Graph& graph;
  const Node& node;
  const Cuts cuts;
  Ids operands;
  hlo::Attributes attributes;
  std::vector<hlo::ComputationId> calls;
  Axes all_axes;  ///< Those along which devices do different work.
  std::vector<Tile> results;
};

// The rules, by file. An op that has none here only needs apply().
using LocalRule = void(LocalOp&);
LocalRule emit_iota, emit_slice, emit_reverse, emit_pad, emit_concatenate, emit_dynamic_slice,
    emit_dynamic_update_slice;                   // movement.cc
LocalRule emit_gather, emit_scatter;             // indexing.cc
LocalRule emit_reduce, emit_topk, emit_product;  // reductions.cc
LocalRule emit_reduce_window, emit_convolution;  // windows.cc
LocalRule emit_rng, emit_foreign_call;           // effects.cc

/// Whether this is one of JAX's callbacks that takes each device's tiles as they lie.
bool is_partitioned_callback(const Instruction& in);

/// Returns an integer of any type as one of `type`, after clamping it. `low` is not above 0.
Term clamped(const Term& index, int64_t low, int64_t high, ElementType type = ElementType::s64);

}  // namespace hlod::spmd
