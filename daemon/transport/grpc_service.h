// What the daemon's two gRPC servers share: the one on its own socket, and the one for a fleet.
#pragma once

#include <functional>

#include "daemon/jobs/answer.h"
#include "proto/service.grpc.pb.h"

namespace hlod::daemon {

grpc::Status status_of(const v1::Failure& failure);

/// A base for implementations of service.proto, which takes over the two methods that compile.
///
/// Generated handlers would hold several copies of a large module or executable: gRPC's buffers,
/// and the message's string, which protobuf grows by doubling. This class reads and writes gRPC's
/// buffers itself, so that it holds one copy of each.
class GrpcService : public v1::Daemon::Service {
 protected:
  /// Sends one progress event. It blocks while the client does not read.
  using SendProgress = std::function<void(const v1::Job&)>;

  GrpcService();

  /// Runs the work of one call, and turns what it throws into the call's status.
  virtual grpc::Status call(grpc::ServerContext* context, const std::function<void()>& work) = 0;

  /// Serves Compile, for which `send_progress` is empty, and CompileWithProgress.
  virtual Answer compile(grpc::ServerContext* context, v1::CompileRequest request,
                         const SendProgress& send_progress) = 0;
};

}  // namespace hlod::daemon
