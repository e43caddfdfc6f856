#include "compiler/plan/library/replica_lowering.h"

#include "compiler/ir/custom_calls.h"

namespace hlod::plan {

using hlo::Attr;
using hlo::Op;

std::optional<Kernel> lower_replica_call(const hlo::Computation& computation, hlo::Id id) {
  const hlo::Instruction& in = computation[id];
  Kernel kernel;
  switch (in.op) {
    case Op::replica_id: kernel.spec.mutable_replica_id(); break;
    case Op::rng_state:
      kernel.spec.mutable_rng_state()->set_site(in.attributes.number(Attr::index));
      break;
    case Op::custom_call:
      if (!is_host_call(in)) return std::nullopt;
      kernel.spec.mutable_host_call()->set_callback(in.attributes.number(Attr::config));
      break;
    case Op::exchange: {
      proto::Exchange& spec = *kernel.spec.mutable_exchange();
      spec.set_signature(in.attributes.number(Attr::index));
      spec.set_result_chunks(in.shape->dims[0]);
      spec.set_chunk_bytes(in.shape->bytes() / in.shape->dims[0]);
      for (const int64_t peer : in.attributes.list(Attr::peers))
        spec.add_peers(static_cast<int>(peer));
      for (const int64_t chunk : in.attributes.list(Attr::chunks)) spec.add_chunks(chunk);
      kernel.cycles = in.shape->bytes() / 8;
      break;
    }
    default: return std::nullopt;
  }
  return kernel;
}

}  // namespace hlod::plan
