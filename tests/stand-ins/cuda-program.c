// Stands in for a CUDA program and its driver. Each argument is a step: `NAME:COUNT:NS` launches a kernel.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void stand_in_call(uint32_t domain, uint32_t id);
void stand_in_record(uint32_t kind, const char* name, uint32_t device, uint64_t wait, uint64_t duration);
void stand_in_drop(void), stand_in_hold(void), stand_in_foreign_buffer(uint32_t records);
int cuptiActivityDisable(int), cuptiFinalize(void), cuptiActivityFlushAll(uint32_t);

int main(int count, char** steps) {
  void* tracer = getenv("CUDA_INJECTION64_PATH") ? dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW) : 0;
  if (tracer && ((int (*)(void))dlsym(tracer, "InitializeInjection"))() != 1) return 9;
  // Records stay with CUPTI until they are forced out, so that tests do not depend on the tracer's timer.
  stand_in_hold();
  if (count > 1 && strcmp(steps[1], "_exit")) stand_in_call(3, 1);
  unsigned device = 0, wait = 1000, in_graph = 0, launches, ns, records;
  for (char** step = steps + 1; *step; step++) {
    char* name = malloc(200);
    if (sscanf(*step, "%199[^:]:%u:%u", name, &launches, &ns) == 3) {
      if (in_graph) {
        stand_in_call(1, 539); stand_in_call(1, 307); stand_in_call(1, 497);
      }
      while (launches--) { stand_in_call(1, in_graph ? 514 : 307); stand_in_record(10, name, device, wait, ns); }
    } else if (sscanf(*step, "device=%u", &device) || sscanf(*step, "wait=%u", &wait) || sscanf(*step, "graph=%u", &in_graph)) {
    } else if (sscanf(*step, "foreign=%u", &records)) stand_in_foreign_buffer(records);
    else if (!strcmp(*step, "copy")) stand_in_record(1, 0, device, wait, 7000);
    else if (!strcmp(*step, "memset")) stand_in_record(2, 0, device, wait, 3000);
    else if (!strcmp(*step, "drop")) stand_in_drop();
    else if (!strcmp(*step, "disable")) cuptiActivityDisable(10);
    else if (!strcmp(*step, "finalize")) cuptiFinalize();
    else if (!strcmp(*step, "flush")) cuptiActivityFlushAll(1);
    else if (!strcmp(*step, "fork")) { if (!fork()) exit(0); waitpid(-1, 0, 0); }
    else if (!strcmp(*step, "_exit")) _exit(0);
    else return 8;
  }
  return 0;
}
