#include "compiler/backend/cuda/generation.h"

#include <unordered_map>

#include "compiler/backend/cuda/emit/ptx.h"
#include "compiler/backend/cuda/lower/lowering.h"
#include "compiler/backend/kernel_batch.h"
#include "proto/cuda.pb.h"
#include "support/error.h"

namespace hlod::cuda {
namespace {

namespace pb = proto::cuda;
using plan::Step;

std::string compile(const Kernel& kernel, int architecture) {
  pb::Function function;
  function.set_ptx(ptx_of(kernel, architecture));
  return function.SerializeAsString();
}

/// Each of `functions` is a serialized pb::Function that has only its PTX so far.
void add_cubins(std::span<std::string* const> functions, Assembler& assembler, int architecture,
                const std::function<void(double share)>& on_progress) {
  std::vector<std::string> texts;
  for (const std::string* serialized : functions) {
    pb::Function function;
    function.ParseFromString(*serialized);
    texts.push_back(std::move(*function.mutable_ptx()));
  }
  double finished = 0;
  assembler.assemble(std::move(texts), architecture, [&](size_t index, std::string cubin) {
    pb::Function addition;
    addition.set_cubin(std::move(cubin));
    addition.AppendToString(functions[index]);
    on_progress(++finished / static_cast<double>(functions.size()));
  });
}

/// Writes blocks of steps, and collects a request for each distinct kernel that they use.
class Writer {
 public:
  Writer(const plan::Plan& plan, CudaTarget target, std::string assembler_version)
      : plan_(plan), target_(target), assembler_version_(std::move(assembler_version)) {}

  uint32_t write(const plan::Block& block) {
    pb::Block written;
    for (const Step& step : block) write(step, *written.add_steps());
    *program.add_blocks() = std::move(written);
    return program.blocks_size() - 1;
  }

  pb::Program program;
  std::vector<compiler::KernelRequest> requests;

 private:
  void write(const Step& step, pb::Step& out) {
    if (step.trips) {
      out.mutable_repeat()->set_trips(*step.trips);
      out.mutable_repeat()->set_body(write(step.blocks[1]));
    } else if (step.kind == Step::Kind::loop) {
      add_operand(step.uses[0], out);
      out.mutable_loop()->set_condition(write(step.blocks[0]));
      out.mutable_loop()->set_body(write(step.blocks[1]));
    } else if (step.kind == Step::Kind::branch) {
      add_operand(step.uses[0], out);
      for (const plan::Block& block : step.blocks) out.mutable_branch()->add_blocks(write(block));
    } else if (step.kind == Step::Kind::pipeline || plan_.kernels[step.kernel].generated) {
      write_launch(make_launch(plan_, step), out);
    } else {
      for (const plan::Use& use : step.uses) add_operand(use, out);
      write_call(plan_.kernels[step.kernel], out);
    }
  }

  void write_call(const plan::Kernel& kernel, pb::Step& out) const {
    if (kernel.nest) {
      encode(*kernel.nest, *out.mutable_on_host()->mutable_nest());
    } else if (kernel.on_host) {
      *out.mutable_on_host() = kernel.spec;
    } else if (kernel.spec.has_copy()) {
      *out.mutable_copy() = kernel.spec.copy();
    } else if (kernel.spec.has_fft()) {
      *out.mutable_fft() = kernel.spec.fft();
    } else if (kernel.spec.has_exchange()) {
      *out.mutable_exchange() = kernel.spec.exchange();
    } else if (kernel.spec.has_replica_id()) {
      out.mutable_replica_id();
    } else if (kernel.spec.has_convolution()) {
      *out.mutable_convolution()->mutable_convolution() = kernel.spec.convolution();
      out.mutable_convolution()->set_tf32(kernel.name == kTf32Convolution);
    } else {
      *out.mutable_product()->mutable_matmul() = kernel.spec.matmul();
      out.mutable_product()->set_tf32(kernel.name == kTf32Product);
    }
  }

  void write_launch(Launch launch, pb::Step& out) {
    if (launch.blocks > std::numeric_limits<int32_t>::max()) {
      refuse("a kernel would have {} blocks, which is more than a GPU takes", launch.blocks);
    }
    for (const auto [buffer, offset] : launch.pointers)
      add_operand({buffer}, out).set_offset(offset);
    pb::Launch& written = *out.mutable_launch();
    written.set_blocks(launch.blocks);
    written.set_threads(launch.kernel.threads);
    written.mutable_immediates()->Add(launch.immediates.begin(), launch.immediates.end());

    const auto [entry, is_new] = functions_.emplace(launch.kernel.fingerprint(), requests.size());
    written.set_function(entry->second);
    if (!is_new) return;
    const int architecture = *target_.architecture;
    requests.push_back({fmt::format("sm_{} {} ", architecture, assembler_version_) + entry->first,
                        std::ssize(entry->first),
                        [kernel = std::move(launch.kernel), architecture] {
                          return compile(kernel, architecture);
                        }});
  }

  pb::Operand& add_operand(const plan::Use& use, pb::Step& out) const {
    const plan::Buffer& buffer = plan_.buffers[use.buffer];
    pb::Operand& operand = *out.add_operands();
    operand.set_space(buffer.space);
    operand.set_at(buffer.at);
    operand.set_bytes(buffer.bytes);
    operand.set_writes(use.writes);
    return operand;
  }

  const plan::Plan& plan_;
  CudaTarget target_;
  std::string assembler_version_;
  std::unordered_map<std::string, size_t> functions_;
};

}  // namespace

std::string generate_program(const plan::Plan& plan, CudaTarget target, Assembler* assembler,
                             compiler::KernelStore* store,
                             const std::function<void(double share)>& on_progress) {
  const std::string assembler_version = version_of(assembler);
  Writer writer(plan, target, assembler_version);
  writer.write(plan.entry);

  // Where there is a ptxas, it takes most of the time.
  const double llvm_share = assembler_version.empty() ? 1 : 0.2;
  const auto progress_between = [&](double from, double to) {
    return [&on_progress, from, to](double share) {
      if (on_progress) on_progress(from + share * (to - from));
    };
  };
  const auto assemble = [&](std::span<std::string* const> functions) {
    if (assembler_version.empty()) return;
    add_cubins(functions, *assembler, *target.architecture, progress_between(llvm_share, 1));
  };
  for (const std::string& function : compiler::find_or_compile(
           writer.requests, store, progress_between(0, llvm_share), assemble)) {
    writer.program.add_functions()->ParseFromString(function);
  }
  return writer.program.SerializeAsString();
}

std::string list_ptx(const std::string& code) {
  pb::Program program;
  program.ParseFromString(code);
  std::string text;
  for (const pb::Function& function : program.functions()) text += function.ptx();
  return text;
}

}  // namespace hlod::cuda
