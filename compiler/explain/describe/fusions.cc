#include "compiler/explain/describe/fusions.h"

#include <algorithm>
#include <set>
#include <utility>

#include "support/error.h"

namespace hlod::compiler {
namespace {

using hlo::Attr;
using hlo::Computation;
using hlo::ComputationId;
using hlo::Id;
using hlo::Ids;
using hlo::Instruction;
using hlo::kNone;
using hlo::Op;
using hlo::Shape;

/// What a computation is called for, which decides how HLO passes its values.
enum class Role {
  entry,
  block,      ///< A body or a branch takes one tuple, and gives one.
  condition,  ///< It takes one tuple, and gives a pred.
  applied,    ///< A reducer or the like takes scalars, and gives a tuple only for several results.
};

[[noreturn]] void refuse_signature() { refuse("the signature does not fit the executable"); }

/// Appends instructions to a computation.
class Draft {
 public:
  explicit Draft(hlo::ShapeTable& shapes) : shapes_(shapes) {}

  Id add(Instruction instruction) {
    code_.instructions.push_back(std::move(instruction));
    return code_.size() - 1;
  }
  Id parameter(const Shape* shape, hlo::OriginId origin = kNone) {
    const hlo::Attributes number = {{Attr::index, {std::ssize(code_.parameters)}}};
    return code_.parameters.emplace_back(add({Op::parameter, shape, {}, number, {}, origin}));
  }
  Id tuple(const Ids& members) {
    std::vector<const Shape*> shapes;
    for (const Id member : members) shapes.push_back(shape(member));
    return add({Op::tuple, shapes_.tuple(std::move(shapes)), members});
  }
  Id element(Id tuple, int64_t index) {
    return add(
        {Op::get_tuple_element, shape(tuple)->members[index], {tuple}, {{Attr::index, {index}}}});
  }
  const Shape* shape(Id id) const { return code_[id].shape; }

  ComputationId finish(Id root, hlo::Module& module) {
    code_.root = root;
    module.computations.push_back(std::move(code_));
    return static_cast<ComputationId>(module.computations.size() - 1);
  }

 private:
  hlo::ShapeTable& shapes_;
  Computation code_;
};

/// What the computations of one module share. It recurses over calls, whose depth is bounded.
struct ModuleRewriter {
  ComputationId rewrite(ComputationId id, Role role);

  FusedModule& out;
  const std::vector<Computation> old;
  const plan::FusionMode mode;
  const hlo_proto::ProgramShape& signature;
  std::vector<size_t> first_sources;  ///< By computation.
  std::map<std::pair<ComputationId, Role>, ComputationId> done;
};

class ComputationRewriter {
 public:
  ComputationRewriter(ModuleRewriter& whole, ComputationId id, Role role)
      : whole_(whole),
        module_(whole.out.module),
        code_(whole.old[id]),
        first_source_(whole.first_sources[id]),
        role_(role),
        draft_(module_.shapes),
        values_(code_.size(), kNone) {
    if (role == Role::applied) {
      fusion_.stored_by.assign(code_.size(), plan::Fusion::kOutside);
    } else {
      fusion_ = plan::fuse(code_, whole.mode);
    }
    for (const plan::Group& group : fusion_.groups) {
      Ids& sides = side_results_[group.root];
      sides.insert(sides.end(), group.side_results.begin(), group.side_results.end());
    }
  }

  ComputationId run() && {
    add_parameters();
    for (Id id = 0; id < code_.root; ++id) {
      if (values_[id] == kNone && owner_of(id) == id) add_work(id);
    }
    const Id root = add_root();
    sources_.emplace_back(code_.root, root);
    const ComputationId made = draft_.finish(root, module_);
    for (const auto& [old, id] : sources_) whole_.out.by_source[first_source_ + old] = {made, id};
    return made;
  }

 private:
  /// Returns the instruction whose steps store this one, or kNone if each user computes it.
  Id owner_of(Id id) const {
    const int group = fusion_.stored_by[id];
    if (group >= 0) return fusion_.groups[group].root;
    // A product reads its operands through their views.
    const bool is_strides = role_ != Role::applied && has(code_[id].op, hlo::view);
    return group == plan::Fusion::kInlined || is_strides ? kNone : id;
  }

  /// Returns a value in memory. Reshapes and scalar constants appear only once they are needed.
  Id value(Id id) {
    if (values_[id] == kNone) values_[id] = draft_.add(unfused(id));
    return values_[id];
  }

  Ids values(std::span<const Id> ids) {
    Ids made;
    for (const Id id : ids) made.push_back(value(id));
    return made;
  }

  Instruction with_new_callees(Instruction in) {
    for (size_t i = 0; i < in.calls.size(); ++i) {
      const bool is_control = in.op == Op::while_loop || in.op == Op::conditional;
      const Role own = in.op == Op::while_loop && i == 0 ? Role::condition : Role::block;
      in.calls[i] = whole_.rewrite(in.calls[i], is_control ? own : Role::applied);
    }
    return in;
  }

  Instruction unfused(Id id) {
    const Instruction& old = code_[id];
    Instruction in = with_new_callees(old);
    in.operands = values(old.operands);
    if (in.op == Op::while_loop || in.op == Op::opt_barrier) {
      in.operands = {draft_.tuple(in.operands)};
    } else if (in.op == Op::conditional) {
      const Ids flat = std::exchange(in.operands, {in.operands[0]});
      auto next = flat.begin() + 1;
      for (const ComputationId branch : old.calls) {
        const auto end = next + std::ssize(whole_.old[branch].parameters);
        in.operands.push_back(draft_.tuple({std::exchange(next, end), end}));
      }
    }
    return in;
  }

  /// Returns the instructions that the steps of `root` compute, in order.
  std::set<Id> members_of(Id root) const {
    std::set<Id> members = {root};
    for (Ids pending = {root}; !pending.empty();) {
      const Instruction& in = code_[pending.back()];
      pending.pop_back();
      for (const Id operand : in.operands) {
        const Id owner = owner_of(operand);
        const bool is_own = owner == kNone || owner == root;
        if (is_own && members.insert(operand).second) pending.push_back(operand);
      }
    }
    return members;
  }

  void add_work(Id root) {
    const std::set<Id> members = members_of(root);
    const bool is_alone = std::ranges::all_of(members, [&](Id id) {
      return id == root || code_[id].op == Op::reshape || code_[id].op == Op::constant;
    });
    sources_.emplace_back(root, is_alone ? value(root) : add_fusion(root, members));
  }

  Id add_fusion(Id root, const std::set<Id>& members) {
    Draft inner(module_.shapes);
    std::map<Id, Id> inside;
    Instruction fusion{.op = Op::fusion, .origin = code_[root].origin};
    for (const Id member : members) {
      Instruction in = with_new_callees(code_[member]);
      for (Id& operand : in.operands) {
        const auto [known, is_new] = inside.try_emplace(operand);
        if (is_new) {
          known->second = inner.parameter(code_[operand].shape);
          fusion.operands.push_back(value(operand));
        }
        operand = known->second;
      }
      inside[member] = inner.add(std::move(in));
    }

    Ids results = side_results_[root], inner_results;
    results.push_back(root);
    for (const Id result : results) inner_results.push_back(inside.at(result));
    const Id inner_root = results.size() == 1 ? inner_results[0] : inner.tuple(inner_results);
    fusion.shape = inner.shape(inner_root);
    fusion.calls = {inner.finish(inner_root, module_)};
    const Id made = draft_.add(std::move(fusion));
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      values_[results[i]] = results.size() == 1 ? made : draft_.element(made, i);
    }
    return made;
  }

  void add_parameters() {
    if (role_ == Role::entry) {
      for (const hlo_proto::Shape& shape : whole_.signature.parameters()) {
        const bool is_array = shape_of(shape)->is_array();
        const hlo::OriginId origin = is_array ? code_[next_of(code_.parameters)].origin : kNone;
        unpack(shape, draft_.parameter(shape_of(shape), origin));
      }
      if (std::exchange(next_array_, 0) != code_.parameters.size()) refuse_signature();
    } else if (role_ == Role::applied) {
      for (const Id id : code_.parameters) values_[id] = draft_.parameter(code_[id].shape);
    } else {
      std::vector<const Shape*> shapes;
      for (const Id id : code_.parameters) shapes.push_back(code_[id].shape);
      const Id state = draft_.parameter(module_.shapes.tuple(std::move(shapes)));
      for (int64_t i = 0; i < std::ssize(code_.parameters); ++i) {
        values_[code_.parameters[i]] = draft_.element(state, i);
      }
    }
  }

  Id add_root() {
    if (role_ == Role::entry) return pack(whole_.signature.result());
    const Ids results = values(code_[code_.root].operands);
    return role_ != Role::block && results.size() == 1 ? results[0] : draft_.tuple(results);
  }

  // The rest joins the entry to its signature. The flat module has neither tuples nor tokens, and
  // takes an array of another layout as the row-major array that has the same bytes.

  const Shape* shape_of(const hlo_proto::Shape& shape) {
    if (shape.element_type() == static_cast<int>(ElementType::token)) return module_.shapes.token();
    if (shape.element_type() == static_cast<int>(ElementType::tuple)) {
      std::vector<const Shape*> members;
      for (const hlo_proto::Shape& member : shape.members()) members.push_back(shape_of(member));
      return module_.shapes.tuple(std::move(members));
    }
    const std::optional<ElementType> element = type_numbered(shape.element_type());
    if (!element) refuse("the signature has the unknown element type {}", shape.element_type());
    return module_.shapes.array(*element, Ints(shape.dims().begin(), shape.dims().end()));
  }

  Id next_of(const Ids& arrays) const {
    if (next_array_ == arrays.size()) refuse_signature();
    return arrays[next_array_];
  }

  Id seen_as(const Shape* shape, Id array, const hlo_proto::Shape& outside) {
    const bool is_same = draft_.shape(array) == shape &&
                         std::ranges::is_sorted(outside.layout().minor_to_major(), std::greater());
    return is_same ? array : draft_.add({Op::reshape, shape, {array}});
  }

  void unpack(const hlo_proto::Shape& shape, Id id) {
    whole_.out.laid_out[id] = &shape;
    if (draft_.shape(id)->is_array()) {
      const Id parameter = next_of(code_.parameters);
      values_[parameter] = seen_as(code_[parameter].shape, id, shape);
      ++next_array_;
    } else if (draft_.shape(id)->is_tuple()) {
      for (int i = 0; i < shape.members_size(); ++i)
        unpack(shape.members(i), draft_.element(id, i));
    }
  }

  Id pack(const hlo_proto::Shape& shape) {
    const Shape* wanted = shape_of(shape);
    Id made = kNone;
    if (wanted->is_array()) {
      made = seen_as(wanted, value(next_of(code_[code_.root].operands)), shape);
      ++next_array_;
    } else if (wanted->is_tuple()) {
      Ids members;
      for (const hlo_proto::Shape& member : shape.members()) members.push_back(pack(member));
      made = draft_.tuple(members);
    } else {
      made = draft_.add({Op::after_all, wanted});
    }
    whole_.out.laid_out.emplace(made, &shape);
    return made;
  }

  ModuleRewriter& whole_;
  hlo::Module& module_;
  const Computation& code_;
  const size_t first_source_;
  const Role role_;
  Draft draft_;
  plan::Fusion fusion_;
  std::map<Id, Ids> side_results_;  ///< By the root of their groups.
  Ids values_;  ///< What each old instruction has become in memory, if anything.
  std::vector<std::pair<Id, Id>> sources_;
  size_t next_array_ = 0;  ///< Among the entry's parameters, and later among its results.
};

ComputationId ModuleRewriter::rewrite(ComputationId id, Role role) {
  if (const auto known = done.find({id, role}); known != done.end()) return known->second;
  return done[{id, role}] = ComputationRewriter(*this, id, role).run();
}

}  // namespace

FusedModule show_fusions(hlo::Module planned, plan::FusionMode mode,
                         const hlo_proto::ProgramShape& signature) {
  FusedModule out{std::move(planned)};
  ModuleRewriter rewriter{out, std::exchange(out.module.computations, {}), mode, signature};
  size_t sources = 1;
  for (const Computation& code : rewriter.old) {
    rewriter.first_sources.push_back(std::exchange(sources, sources + code.size()));
  }
  out.by_source.resize(sources);
  rewriter.rewrite(static_cast<ComputationId>(rewriter.old.size() - 1), Role::entry);
  return out;
}

}  // namespace hlod::compiler
