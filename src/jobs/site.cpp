#include "jobs/site.h"

#include "base/log.h"
#include "engine/native/native_engine.h"
#include "engine/xla/xla_engine.h"
#include "jobs/hardware.h"

namespace brume {

Site::Site(const Options& options, Cluster& hosts, Problems& problems, bool may_be_absent)
    : cluster(&hosts), run(options) {
  has_hardware = problems.attempt("hardware", [&] {
    if (!may_be_absent || !options.compile_topology) {
      engine = make_engine(options, cluster);
      return;
    }
    engine = make_absent_engine(xla_settings(options), *options.compile_topology);
    log::info("Hardware: {}", engine->describe());
  });
  if (!has_hardware && hosts.count() > 1) problems.raise();  // the others are waiting for this one's devices
  if (!has_hardware) engine = make_native_engine({});
}

}  // namespace brume
