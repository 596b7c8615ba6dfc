/* A plugin that must not load. The build defines which flaw it has. */
#include "gradgate/backend.h"

#ifndef NO_SYMBOL
static gradgate_status run(void* state, const gradgate_call* call) {
  (void)state;
  (void)call;
  return GRADGATE_OK;
}

const gradgate_backend* gradgate_get_backend(void) {
  static gradgate_backend table = {.struct_size = sizeof(gradgate_backend),
                                   .interface_version = GRADGATE_INTERFACE_VERSION,
                                   .run = run};
  const gradgate_backend* given = &table;
#if defined(NO_TABLE)
  given = NULL;
#elif defined(FUTURE_VERSION)
  table.interface_version = 99;
#elif defined(NO_VERSION)
  table.interface_version = 0;
#elif defined(SHORT_TABLE)
  table.struct_size = 0;
#elif defined(NO_RUN)
  table.run = NULL;
#endif
  return given;
}
#endif
