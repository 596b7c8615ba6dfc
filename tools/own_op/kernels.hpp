// The kernels of a user's op, as a backend in this process.
#pragma once

#include "conformance/backends/backend.hpp"
#include "gradgate/own_op.hpp"

namespace gradgate {

// The op must outlive the backend. Its kernels are called one at a time, from any thread.
BackendSource backend_of(const OwnOp& op);

}  // namespace gradgate
