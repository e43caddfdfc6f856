// Walks a plan as a run would, with a count of written bytes in place of each buffer's contents.
// It takes nothing from the stages that it checks: it finds for itself what each kernel touches
// and how long each value lives.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "compiler/plan/accesses.h"
#include "compiler/plan/planning.h"
#include "support/error.h"

namespace hlod::plan {
namespace {

using proto::Place;

/// The first and the last step that need a buffer's memory, numbered in the order in which they are
/// listed.
struct Lifetime {
  int64_t first = -1, last = -1;
};

class PlanVerifier {
 public:
  explicit PlanVerifier(const Plan& plan) : plan_(plan), buffers_(plan.buffers) {
    for (const Buffer& buffer : buffers_) {
      const bool is_given = buffer.space == Place::PARAMETER || buffer.space == Place::CONSTANT;
      written_.push_back(is_given ? buffer.bytes : 0);
    }
    lifetimes_.resize(buffers_.size());
  }

  void run() {
    walk(plan_.entry);
    std::vector<BufferId> scratch;
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
      const Buffer& buffer = buffers_[id];
      if (buffer.space == Place::RESULT && !is_written(id)) reject(id, "is not wholly written");
      if (buffer.space == Place::CONSTANT &&
          buffer.at + buffer.bytes > std::ssize(plan_.constants)) {
        reject(id, "ends past the constants");
      }
      if (buffer.space == Place::SCRATCH) scratch.push_back(id);
    }
    if (plan_.has_offsets) {
      check_disjoint(scratch, plan_.scratch_bytes, [](const Buffer& b) { return b.bytes; });
    }
    check_donations();
  }

 private:
  [[noreturn]] void reject(BufferId id, std::string_view fault) const {
    const Buffer& buffer = buffers_[id];
    fail(Fault::internal, "buffer {} ({}) {}", id,
         buffer.shape ? to_string(*buffer.shape) : fmt::format("{} bytes", buffer.bytes), fault);
  }

  // Reads and writes

  bool is_written(BufferId id) const { return written_[id] >= buffers_[id].bytes; }

  void touch(BufferId id) {
    Lifetime& lifetime = lifetimes_[id];
    if (lifetime.first < 0) lifetime.first = time_;
    lifetime.last = time_;
    touched_.push_back(id);
  }

  void read(BufferId id) {
    if (!is_written(id)) reject(id, fmt::format("is read by step {} before it is written", time_));
    touch(id);
  }

  void write(BufferId id, __int128 bytes) {
    const Buffer& buffer = buffers_[id];
    if (buffer.space == Place::PARAMETER || buffer.space == Place::CONSTANT) {
      reject(id, fmt::format("is read-only, and step {} writes it", time_));
    }
    count_written(id, bytes);
    touch(id);
  }

  void count_written(BufferId id, __int128 bytes) {
    if (is_written(id)) return;
    undo_.emplace_back(id, written_[id]);
    written_[id] =
        static_cast<int64_t>(std::min<__int128>(written_[id] + bytes, buffers_[id].bytes));
  }

  // Steps

  void walk(const Block& block) {
    for (const Step& step : block) {
      ++time_;
      switch (step.kind) {
        case Step::Kind::call: call(step); break;
        case Step::Kind::pipeline: pipeline(step); break;
        case Step::Kind::loop: loop(step); break;
        case Step::Kind::branch: branch(step); break;
      }
    }
  }

  /// Walks a block that may not run. Gives the buffers that it would finish writing.
  std::vector<BufferId> walk_and_undo(const Block& block) {
    const size_t mark = undo_.size();
    walk(block);
    std::vector<BufferId> finished;
    for (; undo_.size() > mark; undo_.pop_back()) {
      const auto [id, before] = undo_.back();
      if (is_written(id)) finished.push_back(id);
      written_[id] = before;
    }
    return finished;
  }

  /// In a routine, a step's buffers are slots.
  BufferId buffer_of(const Use& use) const { return routine_ ? slots_[use.buffer] : use.buffer; }

  std::vector<Access> accesses(const Step& call) const {
    if (routine_) {
      const Routine::Callee& work = routine_->callees[call.kernel];
      proto::Kernel copy;
      copy.mutable_copy()->set_bytes(work.copied_bytes);
      return work.nest ? accesses_of(*work.nest) : accesses_of(copy);
    }
    if (plan_.has_guarded_nests) return {};
    const Kernel& kernel = plan_.kernels[call.kernel];
    return kernel.nest ? accesses_of(*kernel.nest) : accesses_of(kernel.spec);
  }

  void call(const Step& step) {
    if (!routine_) {
      if (const auto& routine = plan_.kernels[step.kernel].routine) return enter(*routine, step);
    }
    const std::vector<Access> all = accesses(step);
    if (all.empty()) {  // Only the step itself says what the kernel does.
      for (const Use& use : step.uses) {
        use.writes ? write(use.buffer, buffers_[use.buffer].bytes) : read(use.buffer);
      }
    }
    std::unordered_multimap<BufferId, const Access*> reads;
    for (const Access& access : all) {
      const Use& use = step.uses.at(access.argument);
      const BufferId id = buffer_of(use);
      if (access.begin < 0 || access.end > buffers_[id].bytes) {
        reject(id, fmt::format("is accessed by step {} from byte {} to {}", time_, access.begin,
                               access.end));
      }
      if (!access.writes) {
        read(id);
        reads.emplace(id, &access);
        continue;
      }
      if (!use.writes) reject(id, fmt::format("is written by step {}, which denies it", time_));
      for (auto [other, end] = reads.equal_range(id); other != end; ++other) {
        if (!can_overwrite(access, *other->second)) {
          reject(id, fmt::format("is overwritten by step {} while that still reads it", time_));
        }
      }
      write(id, access.written_bytes);
    }
  }

  /// A library kernel may overwrite only the buffer that it updates. A nest's point may overwrite
  /// what no other point reads, which holds if the two addresses have the same strides and lie less
  /// than one stride apart.
  static bool can_overwrite(const Access& write, const Access& read) {
    if (!write.address) return write.argument == read.argument;
    const __int128 distance = std::max(write.begin, read.begin) - std::min(write.begin, read.begin);
    return write.address->terms.empty() && read.address->terms.empty() &&
           std::ranges::equal(
               write.address->strides, read.address->strides, [&](int64_t written, int64_t loaded) {
                 const int64_t step = written * write.element_bytes;
                 return step == loaded * read.element_bytes && distance < std::abs(step);
               });
  }

  void enter(const Routine& routine, const Step& call) {
    slots_.clear();
    for (const Routine::Slot& slot : routine.slots) {
      if (slot.argument >= 0) {
        slots_.push_back(call.uses.at(slot.argument).buffer);
        if (slot.bytes != buffers_[slots_.back()].bytes) reject(slots_.back(), "misfits its slot");
        continue;
      }
      slots_.push_back(static_cast<BufferId>(buffers_.size()));  // It is held in registers.
      buffers_.push_back({slot.bytes});
      written_.push_back(0);
      lifetimes_.emplace_back();
    }
    routine_ = &routine;
    walk(routine.steps);
    routine_ = nullptr;
  }

  void loop(const Step& step) {
    const int64_t start = time_;
    const size_t mark = touched_.size();
    walk(step.blocks[0]);
    // A GPU counts the trips of a loop if it can, and drops the condition.
    if (!plan_.has_guarded_nests || !step.trips) read(buffer_of(step.uses[0]));
    step.trips > 0 ? walk(step.blocks[1]) : void(walk_and_undo(step.blocks[1]));
    // What the loop takes from outside is needed again on the next trip.
    for (const BufferId id : touched_since(mark)) {
      if (lifetimes_[id].first < start) lifetimes_[id].last = time_;
    }
  }

  void branch(const Step& step) {
    read(buffer_of(step.uses[0]));
    std::map<BufferId, size_t> writers;
    for (const Block& block : step.blocks) {
      for (const BufferId id : walk_and_undo(block)) ++writers[id];
    }
    for (const auto& [id, count] : writers) {
      if (count == step.blocks.size()) count_written(id, buffers_[id].bytes);
    }
  }

  void pipeline(const Step& step) {
    const int64_t start = time_;
    const size_t mark = touched_.size();
    walk(step.blocks[0]);
    std::vector<BufferId> locals;
    for (const BufferId id : touched_since(mark)) {
      Lifetime& lifetime = lifetimes_[id];
      if (buffers_[id].space != Place::LOCAL) {
        // The stages take turns, so all of them are under way throughout.
        lifetime = {std::min(lifetime.first, start), time_};
      } else if (lifetime.first < start ||
                 buffers_[id].part_bytes * step.parts != buffers_[id].bytes) {
        reject(id, "is not local to its pipeline");
      } else {
        locals.push_back(id);
      }
    }
    check_disjoint(locals, step.local_bytes,
                   [&](const Buffer& local) { return local.part_bytes * step.parts_at_once; });
    if (!plan_.has_guarded_nests) check_parts(step);
  }

  /// Lists each buffer once.
  std::span<const BufferId> touched_since(size_t mark) {
    const auto first = touched_.begin() + static_cast<ptrdiff_t>(mark);
    std::sort(first, touched_.end());
    touched_.erase(std::unique(first, touched_.end()), touched_.end());
    return std::span(touched_).subspan(mark);
  }

  /// A value that goes from one stage to another must be cut as the pipeline is, in both.
  void check_parts(const Step& pipeline) const {
    struct Sharing {
      int uses = 0;
      bool is_written = false, is_cut = true;
    };
    std::map<BufferId, Sharing> sharings;
    for (const Step& stage : pipeline.blocks[0]) {
      if (plan_.kernels[stage.kernel].parts % pipeline.parts != 0) {
        fail(Fault::internal, "kernel {} cannot be cut as its pipeline is", stage.kernel);
      }
      for (const Use& use : stage.uses) {
        Sharing& all = sharings[use.buffer];
        all = {all.uses + 1, all.is_written || use.writes,
               all.is_cut && use.parts % pipeline.parts == 0};
      }
    }
    for (const auto& [id, all] : sharings) {
      if (all.uses > 1 && all.is_written && !all.is_cut) reject(id, "crosses a pipeline's parts");
    }
  }

  // Memory

  /// No two of these buffers may hold the same byte of their arena at the same time.
  template <class BytesOf>
  void check_disjoint(std::vector<BufferId> ids, int64_t arena_bytes, BytesOf bytes_of) const {
    std::erase_if(ids,
                  [&](BufferId id) { return lifetimes_[id].first < 0 || !buffers_[id].bytes; });
    std::ranges::sort(ids, {}, [&](BufferId id) { return lifetimes_[id].first; });
    std::map<int64_t, BufferId> by_end;  // The latest buffers. They do not overlap.
    for (const BufferId id : ids) {
      const int64_t begin = buffers_[id].at, end = begin + bytes_of(buffers_[id]);
      if (begin < 0 || end > arena_bytes) reject(id, "lies outside its arena");
      auto other = by_end.upper_bound(begin);
      for (; other != by_end.end() && buffers_[other->second].at < end;
           other = by_end.erase(other)) {
        if (lifetimes_[other->second].last >= lifetimes_[id].first) {
          reject(id, fmt::format("overlaps buffer {}, which is still needed", other->second));
        }
      }
      by_end.emplace(end, id);
    }
  }

  /// A result may take a parameter's memory once that is dead, or replace it element by element,
  /// or part by part in a pipeline.
  void check_donations() const {
    std::map<std::pair<int, int64_t>, BufferId> by_place;
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
      const Buffer& buffer = buffers_[id];
      if (buffer.space == Place::PARAMETER || buffer.space == Place::RESULT) {
        by_place[{buffer.space, buffer.at}] = id;
      }
    }
    struct Touch {
      const Step *step = nullptr, *call = nullptr;  ///< They differ in a pipeline.
      bool pointwise = false;
    };
    std::unordered_map<BufferId, Touch> first, last;
    for (const Step& step : plan_.entry) {
      const bool staged = step.kind == Step::Kind::pipeline;
      for (const Step& call : staged ? std::span(step.blocks[0]) : std::span(&step, 1)) {
        for (const Use& use : call.uses) {
          first.emplace(use.buffer, last[use.buffer] = {&step, &call, use.pointwise});
        }
      }
    }
    const auto is_cut = [&](const Step& step, BufferId id) {
      return step.kind == Step::Kind::pipeline && !plan_.has_guarded_nests &&
             std::ranges::find(step.uses, id, &Use::buffer)->parts % step.parts == 0;
    };
    for (const auto& [parameter, result] : plan_.donations) {
      const BufferId from = by_place.at({Place::PARAMETER, parameter});
      const BufferId to = by_place.at({Place::RESULT, result});
      const Touch read = last[from], written = first[to];
      const bool is_dead = lifetimes_[from].last < lifetimes_[to].first;
      const bool is_replaced = read.call == written.call && read.pointwise && written.pointwise;
      const bool is_dead_by_parts = read.step == written.step && read.call < written.call &&
                                    is_cut(*read.step, from) && is_cut(*read.step, to);
      if (buffers_[from].bytes != buffers_[to].bytes ||
          !(is_dead || is_replaced || is_dead_by_parts)) {
        reject(from, fmt::format("is offered to result {} while it is still needed", result));
      }
    }
  }

  const Plan& plan_;
  std::vector<Buffer> buffers_;  ///< The plan's buffers, and then routines' private slots.
  Ints written_;                 ///< How many bytes of each buffer have been written.
  std::vector<std::pair<BufferId, int64_t>> undo_;  ///< What `written_` was before each change.
  std::vector<Lifetime> lifetimes_;
  std::vector<BufferId> touched_;
  int64_t time_ = 0;
  const Routine* routine_ = nullptr;  ///< The routine that the walk is in, if any.
  std::vector<BufferId> slots_;       ///< The buffer of each of that routine's slots.
};

}  // namespace

void verify(const Plan& plan) { PlanVerifier(plan).run(); }

void verify_runnable(const Plan& plan,
                     const std::function<bool(const proto::Kernel&)>& has_library_kernel) {
  proto::Kernel interpreter;
  interpreter.mutable_nest();
  for_each_step(plan.entry, [&](const Step& step) {
    if (step.kind != Step::Kind::call) return;
    const Kernel& kernel = plan.kernels[step.kernel];
    if (kernel.generated || kernel.on_host) return;
    if (has_library_kernel(kernel.nest ? interpreter : kernel.spec)) return;
    fail(Fault::internal, "the target has no way to run kernel {}", step.kernel);
  });
}

}  // namespace hlod::plan
