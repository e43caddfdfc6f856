#include "runtime/exec/cpu_program.h"

#include <algorithm>
#include <cstring>

#include "proto/executable.pb.h"
#include "runtime/abi/cycles.h"
#include "runtime/abi/float_mode.h"
#include "runtime/cpu/memory.h"
#include "runtime/cpu/numa.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/exec/overlap.h"
#include "runtime/kernels/library.h"
#include "runtime/kernels/replicas/replicas.h"
#include "support/error.h"

namespace hlod::cpu {
namespace {

/// A chunk that goes to another NUMA node costs about twice as much to hand over.
const int64_t kDistance = count_numa_nodes() > 1 ? 2 : 1;

int64_t chunks_of(int64_t units, int64_t cycles) {
  return cycles < kFewestSharedCycles ? 1 : count_chunks(units, cycles / kDistance, thread_count());
}

int64_t units_per_chunk(int64_t units, int64_t cycles) { return units / chunks_of(units, cycles); }

bool is_in_place(const RunMemory& memory) {
  std::vector<void*> results(memory.results.begin(), memory.results.end());
  std::ranges::sort(results);
  return std::ranges::any_of(memory.parameters,
                             [&](void* data) { return std::ranges::binary_search(results, data); });
}

bool is_short(const Kernel& kernel) { return chunks_of(kernel.units(), kernel.cycles()) == 1; }

/// This is not inlined, so that a short call that nobody times pays nothing for it.
[[gnu::noinline]] void run_in_shares(const Kernel& kernel, void* const* buffers, Profile* profile,
                                     uint32_t source, uint32_t number) {
  const auto run_share = [&](int64_t begin, int64_t end) {
    Stopwatch watch(profile);
    kernel.run(buffers, begin, end);
    watch.lap(0, source, number);
    watch.stop();
  };
  if (is_short(kernel)) return run_share(0, kernel.units());
  parallel_for(kernel.units(), units_per_chunk(kernel.units(), kernel.cycles()), run_share);
}

size_t checked(size_t number, size_t count, std::string_view what) {
  if (number >= count) refuse("the executable is damaged: it has no {} {}", what, number);
  return number;
}

/// A spec that the kernel library lacks is a bug when the compiler asks for it, but damage when a
/// file does.
std::unique_ptr<Kernel> load_kernel(const proto::Kernel& spec, const void* code, Isa isa) {
  try {
    return make_kernel(spec, code, isa);
  } catch (const Error& error) {
    if (error.fault() != Fault::internal) throw;
    refuse("the executable is damaged: {}", error.what());
  }
}

/// This thread's room for the values that live only inside a pipeline.
std::byte* local_memory(size_t bytes) {
  thread_local Memory memory;
  if (memory.get_deleter().bytes < bytes) memory = allocate(bytes);
  return memory.get();
}

}  // namespace

Program::Program(const proto::Executable& spec, const HloxSections& sections, Isa isa,
                 Footprint footprint, ffi::CallSites& foreign_calls)
    : code_(sections.code),
      constants_(sections.constants.data()),
      footprint_(std::move(footprint)) {
  for (const proto::Kernel& kernel : spec.kernels()) {
    if (kernel.has_generated() && kernel.generated().entry() >= sections.code.size()) {
      refuse("the executable is damaged: a kernel starts outside its code");
    }
    kernels_.push_back(kernel.has_foreign_call() ? foreign_calls.bind(kernel.foreign_call())
                                                 : load_kernel(kernel, code_.start(), isa));
  }
  kernel_times_ = KernelTimes::if_asked(kernels_.size());
  for (const proto::Block& block : spec.blocks()) blocks_.push_back(load(spec, block));
  checked(0, blocks_.size(), "block");
  workload_ = estimate_workload();
}

Program::Block Program::load(const proto::Executable& spec, const proto::Block& block) {
  const auto as_span = [](const auto& list) { return std::span(list.data(), list.size()); };
  Block loaded;
  loaded.steps.reserve(block.steps_size());
  if (block.is_graph()) loaded.graph.emplace();
  has_graphs_ |= block.is_graph();
  for (const proto::Step& step : block.steps()) {
    const StepGraph::Kind kind = kind_of(spec, loaded.steps.emplace_back(load(spec, step)));
    loaded.kind = std::max(loaded.kind, kind);
    if (loaded.graph)
      loaded.graph->add(kind, as_span(step.after()), as_span(step.after_if_in_place()));
  }
  return loaded;
}

StepGraph::Kind Program::kind_of(const proto::Executable& spec, const Step& step) const {
  using enum StepGraph::Kind;
  const auto by_size = [](int64_t units, int64_t cycles) {
    if (cycles == kCyclesOfLoop) return narrow;
    if (cycles < 2 * kCyclesPerChunk) return brief;
    return chunks_of(units, cycles) < thread_count() ? narrow : wide;
  };
  if (const auto* call = std::get_if<Call>(&step)) {
    const proto::Kernel& own = spec.kernels(call->kernel_number);
    if (own.has_exchange()) return exchange;
    if (own.has_host_call() || own.has_foreign_call() || own.has_rng_state()) return on_caller;
    return by_size(call->kernel->units() * call->kernel->threads_per_unit(),
                   call->kernel->cycles());
  }
  if (const auto* pipeline = std::get_if<Pipeline>(&step)) {
    int64_t cycles = 0;
    for (const Call& stage : pipeline->stages) cycles += stage.kernel->cycles();
    return by_size(pipeline->parts / pipeline->parts_at_once, cycles);
  }
  const auto* loop = std::get_if<Loop>(&step);
  StepGraph::Kind kind = loop ? narrow : brief;
  for (const size_t block :
       loop ? std::vector{loop->condition, loop->body} : std::get<Branch>(step).blocks) {
    kind = std::max(kind, std::min(blocks_[block].kind, on_caller));
  }
  return kind;
}

Program::Step Program::load(const proto::Executable& spec, const proto::Step& step) {
  const auto earlier = [&](size_t block) { return checked(block, blocks_.size(), "block"); };
  switch (step.kind_case()) {
    case proto::Step::kCall: return load(spec, step.call());
    case proto::Step::kPipeline: {
      const proto::Pipeline& in = step.pipeline();
      if (in.parts_at_once() < 1 || in.parts_at_once() > in.parts()) {
        refuse("the executable is damaged: a pipeline takes {} of its {} parts at once",
               in.parts_at_once(), in.parts());
      }
      Pipeline pipeline{{}, in.parts(), in.parts_at_once(), in.local_bytes()};
      for (const proto::Call& stage : in.stages()) pipeline.stages.push_back(load(spec, stage));
      return pipeline;
    }
    case proto::Step::kLoop:
      return Loop{earlier(step.loop().condition()), add_operand(spec, step.loop().flag()),
                  earlier(step.loop().body()), step.loop().source()};
    case proto::Step::kBranch: {
      Branch branch{add_operand(spec, step.branch().selector()), {}, step.branch().source()};
      for (const uint32_t block : step.branch().blocks()) branch.blocks.push_back(earlier(block));
      checked(0, branch.blocks.size(), "branch");
      return branch;
    }
    case proto::Step::KIND_NOT_SET: break;
  }
  refuse("the executable is damaged: a step is of no known kind");
}

Program::Call Program::load(const proto::Executable& spec, const proto::Call& call) {
  const size_t first = operands_.size();
  for (const uint32_t place : call.places()) add_operand(spec, place);
  const Kernel* kernel = kernels_[checked(call.kernel(), kernels_.size(), "kernel")].get();
  if (spec.kernels(call.kernel()).has_foreign_call()) note_foreign_operands(spec, first);
  return {kernel, first, operands_.size() - first, call.source(), call.kernel()};
}

void Program::note_foreign_operands(const proto::Executable& spec, size_t first) {
  for (size_t i = first; i < operands_.size(); ++i) {
    if (operands_[i].space != proto::Place::PARAMETER) continue;
    const proto::Array& array = spec.parameters(operands_[i].at);
    const ArrayType type = {static_cast<ElementType>(array.type()),
                            {array.dims().begin(), array.dims().end()}};
    foreign_operands_.push_back({i, type.element, type.bytes()});
  }
}

/// hlod's kernels read an argument at any address, but LAPACK and FFI handlers may not. So they get
/// a copy of one that is misaligned, which lasts as long as the result of this function.
std::vector<Memory> Program::align_foreign_operands(std::span<void*> pointers) const {
  std::vector<Memory> copies;
  for (const auto [operand, element, bytes] : foreign_operands_) {
    void*& pointer = pointers[operand];
    if (is_aligned(pointer, element)) continue;
    pointer = std::memcpy(copies.emplace_back(allocate(bytes)).get(), pointer, bytes);
  }
  return copies;
}

size_t Program::add_operand(const proto::Executable& spec, size_t place) {
  const proto::Place& in = spec.places(checked(place, spec.places_size(), "place"));
  if (in.space() == proto::Place::PARAMETER) checked(in.at(), spec.parameters_size(), "parameter");
  if (in.space() == proto::Place::RESULT) checked(in.at(), spec.results_size(), "result");
  operands_.push_back({in.space(), in.at(), in.part_bytes()});
  return operands_.size() - 1;
}

Workload Program::estimate_workload() const {
  std::vector<double> by_block;
  bool has_loops = false, is_parallel = false;
  for (const Block& own_block : blocks_) {
    double cycles = 0;
    for (const Step& step : own_block.steps) {
      if (const auto* call = std::get_if<Call>(&step)) {
        has_loops |= call->kernel->cycles() == kCyclesOfLoop;
        is_parallel |= call->kernel->cycles() >= 2 * kCyclesPerChunk;
        cycles += std::max<int64_t>(call->kernel->cycles(), 0);
      } else if (const auto* pipeline = std::get_if<Pipeline>(&step)) {
        double own = 0;
        for (const Call& stage : pipeline->stages) own += stage.kernel->cycles();
        is_parallel |= own >= 2 * kCyclesPerChunk;
        cycles += own;
      } else if (const auto* loop = std::get_if<Loop>(&step)) {
        cycles += by_block[loop->condition] + by_block[loop->body];
        has_loops = true;
      } else if (const auto* branch = std::get_if<Branch>(&step)) {
        double most = 0;
        for (const size_t block : branch->blocks) most = std::max(most, by_block[block]);
        cycles += most;
      }
    }
    by_block.push_back(cycles);
  }
  return {by_block.back(), has_loops, is_parallel || has_graphs_};
}

void Program::copy_from_host(void* to, const void* from, size_t bytes) const {
  std::memcpy(to, from, bytes);
}

void Program::copy_to_host(void* to, const void* from, size_t bytes) const {
  std::memcpy(to, from, bytes);
}

void Program::run(const RunMemory& memory) const {
  auto* constants = reinterpret_cast<std::byte*>(const_cast<char*>(constants_));
  std::vector<void*> pointers(operands_.size());
  std::ranges::transform(operands_, pointers.begin(), [&](const Operand& operand) -> void* {
    switch (operand.space) {
      case proto::Place::SCRATCH: return memory.scratch + operand.at;
      case proto::Place::CONSTANT: return constants + operand.at;
      case proto::Place::PARAMETER: return memory.parameters[operand.at];
      case proto::Place::RESULT: return memory.results[operand.at];
      case proto::Place::REPLICA: return memory.replica;
      default: return nullptr;
    }
  });
  const std::vector<Memory> copies = align_foreign_operands(pointers);
  const Peers* peers = memory.replica ? memory.replica->peers : nullptr;
  const Frame frame{pointers.data(),
                    {has_graphs_ && is_in_place(memory), peers && peers->are_remote()}};
  const FlushDenormals mode;
  std::shared_ptr<Trace> trace = Trace::current();
  if (!trace && !kernel_times_) return run_block(blocks_.size() - 1, frame, nullptr);
  Profile profile(std::move(trace), kernel_times_.get(), id(),
                  memory.replica ? memory.replica->number : 0);
  const int64_t start = Profile::now();
  run_block(blocks_.size() - 1, frame, &profile);
  profile.end(Trace::Event::Kind::run, 0, start);
}

void Program::run_block(size_t block, const Frame& frame, Profile* profile) const {
  const auto& [steps, graph, _] = blocks_[block];
  const auto run_step = [&](const Step& step) {
    std::visit([&, this](const auto& kind) { this->run(kind, frame, profile); }, step);
  };
  // A profile times one step at a time.
  if (graph && !profile && graph->would_overlap(frame.circumstances)) {
    return graph->run(frame.circumstances, [&](size_t number) { run_step(steps[number]); });
  }
  for (const Step& step : steps) {
    if (profile) profile->begin_step();
    run_step(step);
  }
}

void Program::run(const Call& call, const Frame& frame, Profile* profile) {
  const Kernel& kernel = *call.kernel;
  void* const* buffers = frame.pointers + call.first_operand;
  if (is_short(kernel) && !profile) return kernel.run(buffers, 0, kernel.units());
  run_in_shares(kernel, buffers, profile, call.source, call.kernel_number);
}

void Program::run(const Pipeline& pipeline, const Frame& frame, Profile* profile) const {
  int64_t cycles = 0;
  size_t most_operands = 0;
  for (const Call& stage : pipeline.stages) {
    cycles += stage.kernel->cycles();
    most_operands = std::max(most_operands, stage.operands);
  }
  const int64_t rounds = (pipeline.parts + pipeline.parts_at_once - 1) / pipeline.parts_at_once;
  parallel_for(rounds, units_per_chunk(rounds, cycles), [&](int64_t begin, int64_t end) {
    std::byte* locals = local_memory(pipeline.local_bytes);
    std::vector<void*> buffers(most_operands);
    Stopwatch watch(profile);
    for (int64_t round = begin; round < end; ++round) {
      const int64_t first = round * pipeline.parts_at_once;
      const int64_t last = std::min(first + pipeline.parts_at_once, pipeline.parts);
      for (const Call& stage : pipeline.stages) {
        for (size_t i = 0; i < stage.operands; ++i) {
          const Operand& operand = operands_[stage.first_operand + i];
          // A kernel addresses a whole array, so it is given the address where that array would
          // begin.
          buffers[i] = operand.space == proto::Place::LOCAL
                           ? locals + operand.at - first * operand.part_bytes
                           : frame.pointers[stage.first_operand + i];
        }
        stage.kernel->run_parts(buffers.data(), first, last, pipeline.parts);
        watch.lap(&stage - pipeline.stages.data(), stage.source, stage.kernel_number);
      }
    }
    watch.stop();
  });
}

void Program::run(const Loop& loop, const Frame& frame, Profile* profile) const {
  const int64_t start = profile ? Profile::now() : 0;
  int64_t untraced_trips = 0;
  for (Profile* inner = profile;; untraced_trips += inner != profile) {
    if (inner && !inner->traces_trips()) inner = inner->without_trace();
    run_block(loop.condition, frame, inner);
    if (*static_cast<const uint8_t*>(frame.pointers[loop.flag]) == 0) break;
    run_block(loop.body, frame, inner);
  }
  if (profile) profile->end(Trace::Event::Kind::loop, loop.source, start, untraced_trips);
}

void Program::run(const Branch& branch, const Frame& frame, Profile* profile) const {
  const int64_t start = profile ? Profile::now() : 0;
  const size_t chosen = *static_cast<const uint32_t*>(frame.pointers[branch.selector]);
  run_block(branch.blocks[std::min(chosen, branch.blocks.size() - 1)], frame, profile);
  if (profile) profile->end(Trace::Event::Kind::branch, branch.source, start);
}

}  // namespace hlod::cpu
