#include "runtime/cuda/program.h"

#include <algorithm>
#include <map>
#include <optional>

#include "proto/cuda.pb.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cuda/exchange.h"
#include "runtime/cuda/graphs.h"
#include "runtime/cuda/library_call.h"
#include "runtime/cuda/memory.h"
#include "runtime/kernels/library.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

namespace pb = proto::cuda;
using api::check;
using api::driver;
using api::pointer_to;

/// A graph pays for its own launch once it has a few steps, and a very large one is slow to
/// prepare.
constexpr int64_t kSmallestGraph = 3, kLargestGraph = 4096;
constexpr int64_t kCyclesPerChunk = 100'000;

void require(bool holds) {
  if (!holds) refuse("the executable is damaged: its steps for the GPU are ill-formed");
}

struct Step {
  const pb::Step& spec;
  api::Handle function = nullptr;
  const LibraryCall* library = nullptr;
  std::unique_ptr<Kernel> on_host;
  std::vector<ExchangeRole> roles;
};

/// Either consecutive steps that can be queued without the host looking at a result, or a single
/// step that needs the host. Only the former have a count of `launches`.
struct Segment {
  std::vector<Step> steps;
  std::optional<int64_t> launches;
  Graphs graphs;
};

using Block = std::list<Segment>;

}  // namespace

struct Program::Prepared {
  Prepared(std::string_view code, std::string_view host_constants)
      : constants(upload(host_constants.data(), host_constants.size())) {
    require(spec.ParseFromArray(code.data(), static_cast<int>(code.size())) &&
            spec.blocks_size() > 0);
    for (const pb::Function& function : spec.functions()) load(function);
    spec.clear_functions();
    for (const pb::Block& block : spec.blocks()) {
      Block segments;
      for (const pb::Step& step : block.steps()) {
        if (step.has_convolution() && !library_call(step)) continue;
        append(segments, step);
        if (step.has_convolution()) break;
      }
      blocks.push_back(std::move(segments));
    }
  }

  /// The driver compiles the PTX if the cubin is for another GPU, or from a newer toolkit.
  void load(const pb::Function& function) {
    api::Handle module = nullptr;
    const auto load_image = [&](const std::string& image) {
      return with_room([&] { return driver().cuModuleLoadData(&module, image.c_str()); });
    };
    if (function.cubin().empty() || load_image(function.cubin()) != api::kSuccess) {
      check(load_image(function.ptx()), "load a kernel");
    }
    modules.emplace_back(module, driver().cuModuleUnload);
    // A driver that loads lazily takes its memory only now.
    api::Handle* const entry = &functions.emplace_back();
    check(with_room([&] { return driver().cuModuleGetFunction(entry, module, "kernel"); }),
          "load a kernel");
  }

  /// Returns null if the step's library cannot do it.
  const LibraryCall* library_call(const pb::Step& step) {
    pb::Step call = step;
    call.clear_operands();
    const auto [entry, is_new] = library_calls.try_emplace(call.SerializeAsString());
    if (is_new) {
      entry->second = step.has_product() ? plan_product(step.product())
                      : step.has_fft()   ? plan_fft(step.fft())
                                         : plan_convolution(step.convolution());
    }
    return entry->second.get();
  }

  void append(Block& block, const pb::Step& in) {
    Step step{in};
    std::optional<int64_t> launches = 1;
    const auto is_earlier = [&](uint32_t number) { return number < blocks.size(); };
    switch (in.kind_case()) {
      case pb::Step::kLaunch:
        require(in.launch().function() < functions.size());
        step.function = functions[in.launch().function()];
        break;
      case pb::Step::kProduct:
      case pb::Step::kConvolution:
        require(in.operands_size() == 3 + in.product().matmul().epilogue().adds_bias());
        step.library = library_call(in);
        break;
      case pb::Step::kFft:
        require(in.operands_size() == 2);
        step.library = library_call(in);
        if (step.library) break;
        step.on_host = make_fft(in.fft());
        launches.reset();
        break;
      case pb::Step::kExchange:
        require(in.operands_size() == 3);
        step.on_host = make_exchange(in.exchange());
        step.roles = roles_in(in.exchange());
        has_exchanges = true;
        launches.reset();
        break;
      case pb::Step::kReplicaId:  // A graph would have one replica's number built in.
        require(in.operands_size() == 2);
        launches.reset();
        break;
      case pb::Step::kCopy: require(in.operands_size() == 2); break;
      case pb::Step::kRepeat:
        require(is_earlier(in.repeat().body()));
        launches = unrolled(in.repeat());
        break;
      case pb::Step::kOnHost:
        require(!in.on_host().has_generated());
        step.on_host = make_kernel(in.on_host(), nullptr, host_isa());
        launches.reset();
        break;
      default:
        require(in.operands_size() == 1 &&
                (in.has_loop() ? is_earlier(std::max(in.loop().condition(), in.loop().body()))
                               : in.branch().blocks_size() > 0 &&
                                     std::ranges::all_of(in.branch().blocks(), is_earlier)));
        launches.reset();
    }
    if (launches && !block.empty() && block.back().launches &&
        *block.back().launches < kLargestGraph) {
      *block.back().launches += *launches;
    } else {
      block.push_back({{}, launches});
    }
    block.back().steps.push_back(std::move(step));
  }

  std::optional<int64_t> unrolled(const pb::Repeat& repeat) const {
    const Block& body = blocks[repeat.body()];
    if (body.size() != 1 || !body.front().launches || repeat.trips() > kLargestGraph)
      return std::nullopt;
    const int64_t launches = repeat.trips() * *body.front().launches;
    return launches <= kLargestGraph ? std::optional(launches) : std::nullopt;
  }

  const int device = current_device();
  pb::Program spec;
  Memory constants;
  std::vector<api::OwnedHandle> modules;
  std::vector<api::Handle> functions;
  std::map<std::string, std::unique_ptr<LibraryCall>> library_calls;
  std::vector<Block> blocks;
  bool has_exchanges = false;
};

class Program::Run {
 public:
  Run(Prepared& program, const RunMemory& memory)
      : program_(program),
        memory_(memory),
        interconnect_(program.has_exchanges ? Interconnect::of(*memory.replica) : std::nullopt) {
    addresses_.assign(memory.parameters.begin(), memory.parameters.end());
    addresses_.insert(addresses_.end(), memory.results.begin(), memory.results.end());
    addresses_.push_back(memory.scratch);
    for (size_t i = 0; i < memory.parameters.size(); ++i) {
      if (pointer_to(addresses_[i]) % 16 == 0) continue;
      fail(Fault::usage, "argument {} is not aligned to 16 bytes on the GPU", i);
    }
  }

  /// Holds no lock while the host works, since that may be waiting for another replica.
  void run(size_t block) {
    for (Segment& segment : program_.blocks[block]) {
      if (!segment.launches) {
        run(segment.steps.front());
        continue;
      }
      const StreamLock stream_lock;
      const auto queue_steps = [&] { queue(segment, stream_lock.stream()); };
      *segment.launches < kSmallestGraph
          ? queue_steps()
          : segment.graphs.queue(addresses_, stream_lock.stream(), queue_steps);
    }
  }

 private:
  void run(const Step& step) {
    const pb::Step& spec = step.spec;
    if (spec.has_exchange() && interconnect_) {
      interconnect_->exchange(step.roles.at(memory_.replica->number), address(spec.operands(1)),
                              address(spec.operands(2)));
    } else if (step.on_host) {
      run_on_host(step);
    } else if (spec.has_replica_id()) {
      const StreamLock stream_lock;
      check(driver().cuMemsetD32Async(pointer_to(address(spec.operands(1))),
                                      memory_.replica->number, 1, stream_lock.stream()),
            "write a replica's number");
    } else if (spec.has_repeat()) {
      for (int64_t trip = 0; trip < spec.repeat().trips(); ++trip) run(spec.repeat().body());
    } else if (spec.has_loop()) {
      for (run(spec.loop().condition()); fetch<uint8_t>(spec.operands(0)) != 0;
           run(spec.loop().condition())) {
        run(spec.loop().body());
      }
    } else {
      const auto& blocks = spec.branch().blocks();
      run(blocks[static_cast<int>(
          std::min<uint32_t>(fetch<uint32_t>(spec.operands(0)), blocks.size() - 1))]);
    }
  }

  void run_on_host(const Step& step) const {
    std::vector<Memory> copies;
    std::vector<void*> buffers;
    for (const pb::Operand& operand : step.spec.operands()) {
      if (operand.space() == proto::Place::REPLICA) {
        buffers.push_back(memory_.replica);
        continue;
      }
      buffers.push_back(copies.emplace_back(hlod::allocate(operand.bytes())).get());
      download(buffers.back(), address(operand), operand.bytes());
    }
    const Kernel& kernel = *step.on_host;
    const int64_t chunks =
        std::clamp<int64_t>(kernel.cycles() / kCyclesPerChunk, 1, kernel.units());
    parallel_for(kernel.units(), kernel.units() / chunks,
                 [&](int64_t begin, int64_t end) { kernel.run(buffers.data(), begin, end); });
    for (int i = 0; i < step.spec.operands_size(); ++i) {
      const pb::Operand& operand = step.spec.operands(i);
      if (operand.writes()) upload(address(operand), buffers[i], operand.bytes());
    }
  }

  void queue(const Segment& segment, api::Handle stream) {
    for (const Step& step : segment.steps) {
      const pb::Step& spec = step.spec;
      const auto operand = [&](int number) { return address(spec.operands(number)); };
      if (step.function) {
        launch(step, stream);
      } else if (step.library) {
        std::array<std::byte*, 4> operands{};
        for (int i = 0; i < spec.operands_size(); ++i) operands.at(i) = operand(i);
        step.library->queue(operands, stream);
      } else if (spec.has_repeat()) {
        for (int64_t trip = 0; trip < spec.repeat().trips(); ++trip) {
          queue(program_.blocks[spec.repeat().body()].front(), stream);
        }
      } else if (operand(0) != operand(1)) {
        check(driver().cuMemcpyDtoDAsync_v2(pointer_to(operand(1)), pointer_to(operand(0)),
                                            spec.copy().bytes(), stream),
              "copy an array");
      }
    }
  }

  void launch(const Step& step, api::Handle stream) {
    const pb::Launch& spec = step.spec.launch();
    words_.clear();
    arguments_.clear();
    for (const pb::Operand& operand : step.spec.operands()) {
      words_.push_back(pointer_to(address(operand)));
    }
    words_.insert(words_.end(), spec.immediates().begin(), spec.immediates().end());
    for (uint64_t& word : words_) arguments_.push_back(&word);
    check(driver().cuLaunchKernel(step.function, spec.blocks(), 1, 1, spec.threads(), 1, 1, 0,
                                  stream, arguments_.data(), nullptr),
          "launch a kernel");
  }

  template <class T>
  T fetch(const pb::Operand& operand) const {
    T value{};
    download(&value, address(operand), sizeof value);
    return value;
  }

  std::byte* address(const pb::Operand& operand) const {
    const auto array = [&](std::span<void* const> arrays) {
      require(operand.at() < arrays.size());
      return static_cast<std::byte*>(arrays[operand.at()]) + operand.offset();
    };
    switch (operand.space()) {
      case proto::Place::PARAMETER: return array(memory_.parameters);
      case proto::Place::RESULT: return array(memory_.results);
      case proto::Place::CONSTANT:
        return program_.constants.get() + operand.at() + operand.offset();
      default: return memory_.scratch + operand.at() + operand.offset();
    }
  }

  Prepared& program_;
  const RunMemory& memory_;
  const std::optional<Interconnect> interconnect_;
  std::vector<void*> addresses_, arguments_;
  std::vector<uint64_t> words_;
};

Program::Program(CudaTarget target, const HloxSections& sections)
    : target_(target), code_(sections.code), constants_(sections.constants) {}

Program::~Program() {
  for (auto& [number, prepared] : prepared_) {
    try {
      const UseDevice own(prepared->device);
      const StreamLock stream_lock;
      synchronize();  // Its kernels may still be queued.
      prepared.reset();
    } catch (const Error&) {
      std::ignore = prepared.release();  // The driver has shut down, or belongs to a parent.
    }
  }
}

Program::Prepared& Program::prepared() const {
  if (gpu().architecture < target_.architecture) {
    refuse("the executable was compiled for {}, but GPU {} ({}) is sm_{}; compile it again",
           to_string(target_), gpu().number, gpu().name, gpu().architecture);
  }
  const StreamLock stream_lock;  // No other thread can be preparing for this GPU.
  if (const std::lock_guard lock(mutex_); prepared_.contains(gpu().number)) {
    return *prepared_.at(gpu().number);
  }
  auto made = std::make_unique<Prepared>(code_, constants_);
  const std::lock_guard lock(mutex_);
  return *(prepared_[gpu().number] = std::move(made));
}

void Program::prepare(int) const { prepared(); }

Memory Program::allocate(size_t bytes) const { return cuda::allocate(bytes); }

void Program::copy_from_host(void* to, const void* from, size_t bytes) const {
  upload(to, from, bytes);
}

void Program::copy_to_host(void* to, const void* from, size_t bytes) const {
  download(to, from, bytes);
}

void Program::run(const RunMemory& memory) const {
  Prepared& program = prepared();
  Run(program, memory).run(program.blocks.size() - 1);
}

}  // namespace hlod::cuda
