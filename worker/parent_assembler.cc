#include "worker/parent_assembler.h"

#include "proto/worker.pb.h"
#include "runtime/cpu/thread_pool.h"

namespace hlod::worker {

const std::string& ParentAssembler::version() {
  if (!version_) {
    parent_.send(Frame::find_assembler);
    version_ = parent_.receive().head;
  }
  return *version_;
}

void ParentAssembler::assemble(std::vector<std::string> ptx, int architecture,
                               const OnCubin& on_cubin) {
  worker::Assembly request;
  request.set_architecture(architecture);
  request.set_at_once(thread_count());
  for (std::string& text : ptx) request.add_ptx(std::move(text));
  parent_.send(Frame::assemble, request.SerializeAsString());

  for (int left = request.ptx_size(); left > 0; --left) {
    Cubin cubin;
    cubin.ParseFromString(parent_.receive().head);
    on_cubin(cubin.index(), std::move(*cubin.mutable_code()));
  }
}

}  // namespace hlod::worker
