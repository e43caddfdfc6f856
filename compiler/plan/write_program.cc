#include <map>
#include <set>
#include <tuple>

#include "compiler/plan/planning.h"
#include "runtime/abi/footprint.h"

namespace hlod::plan {
namespace {

void write_array(const ArrayType& type, proto::Array& out) {
  out.set_type(static_cast<uint32_t>(type.element));
  out.mutable_dims()->Add(type.dims.begin(), type.dims.end());
}

/// Writes blocks, with the kernels and places that they come to use.
class Writer {
 public:
  Writer(const Plan& plan, proto::Executable& out)
      : plan_(plan), out_(out), kernel_numbers_(plan.kernels.size(), -1) {}

  uint32_t write_block(const Block& block) {
    auto* written = google::protobuf::Arena::CreateMessage<proto::Block>(out_.GetArena());
    for (const Step& step : block) {
      proto::Step& out = *written->add_steps();
      write_step(step, out);
      if (!step.dependencies) continue;
      const auto& [after, if_in_place] = *step.dependencies;
      out.mutable_after()->Add(after.begin(), after.end());
      out.mutable_after_if_in_place()->Add(if_in_place.begin(), if_in_place.end());
      written->set_is_graph(true);
    }
    out_.mutable_blocks()->AddAllocated(written);
    return out_.blocks_size() - 1;
  }

 private:
  void write_step(const Step& step, proto::Step& out) {
    switch (step.kind) {
      case Step::Kind::call: return write_call(step, *out.mutable_call());
      case Step::Kind::pipeline: {
        proto::Pipeline& pipeline = *out.mutable_pipeline();
        for (const Step& stage : step.blocks[0]) write_call(stage, *pipeline.add_stages());
        pipeline.set_parts(step.parts);
        pipeline.set_parts_at_once(step.parts_at_once);
        return pipeline.set_local_bytes(step.local_bytes);
      }
      case Step::Kind::loop: {
        proto::Loop& loop = *out.mutable_loop();
        loop.set_source(step.source);
        loop.set_flag(place(step.uses[0]));
        loop.set_condition(write_block(step.blocks[0]));
        return loop.set_body(write_block(step.blocks[1]));
      }
      case Step::Kind::branch: {
        proto::Branch& branch = *out.mutable_branch();
        branch.set_source(step.source);
        branch.set_selector(place(step.uses[0]));
        for (const Block& block : step.blocks) branch.add_blocks(write_block(block));
      }
    }
  }

  void write_call(const Step& call, proto::Call& out) {
    int& number = kernel_numbers_[call.kernel];
    if (number < 0) {
      number = out_.kernels_size();
      const Kernel& kernel = plan_.kernels[call.kernel];
      if (kernel.nest && !kernel.generated) {
        encode(*kernel.nest, *out_.add_kernels()->mutable_nest());
      } else {
        *out_.add_kernels() = kernel.spec;
      }
    }
    out.set_kernel(number);
    out.set_source(call.source);
    for (const Use& use : call.uses) out.add_places(place(use));
  }

  uint32_t place(const Use& use) {
    const Buffer& buffer = plan_.buffers[use.buffer];
    const auto [entry, is_new] = place_numbers_.try_emplace(
        {buffer.space, buffer.at, buffer.part_bytes}, out_.places_size());
    if (is_new) {
      proto::Place& out = *out_.add_places();
      out.set_space(buffer.space);
      out.set_at(buffer.at);
      out.set_part_bytes(buffer.part_bytes);
    }
    return entry->second;
  }

  const Plan& plan_;
  proto::Executable& out_;
  std::vector<int> kernel_numbers_;
  std::map<std::tuple<int, int64_t, int64_t>, uint32_t> place_numbers_;
};

}  // namespace

void write_signature(const Plan& plan, proto::Executable& executable) {
  for (const ArrayType& type : plan.parameters) write_array(type, *executable.add_parameters());
  for (const ArrayType& type : plan.results) write_array(type, *executable.add_results());
  executable.set_scratch_bytes(plan.scratch_bytes);
  for (const auto& [parameter, result] : plan.donations) {
    proto::Donation& donation = *executable.add_donations();
    donation.set_parameter(parameter);
    donation.set_result(result);
  }
}

void write_steps(const Plan& plan, proto::Executable& executable) {
  executable.mutable_deaths()->Add(plan.deaths.begin(), plan.deaths.end());
  executable.mutable_births()->Add(plan.births.begin(), plan.births.end());
  // The list of buffers still has those that were merged into others.
  std::set<BufferId> large;
  for_each_step(plan.entry, [&](const Step& step) {
    for (const Use& use : step.uses) {
      const Buffer& buffer = plan.buffers[use.buffer];
      const bool is_large = buffer.shape && buffer.bytes >= Footprint::kLargeBuffer;
      if (is_large && buffer.space == proto::Place::SCRATCH && large.insert(use.buffer).second) {
        write_array(*buffer.shape, *executable.add_large_scratch());
      }
    }
  });
  Writer(plan, executable).write_block(plan.entry);
}

}  // namespace hlod::plan
