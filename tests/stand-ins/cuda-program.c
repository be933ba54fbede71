// Stands in for a CUDA program and its driver. Each argument is a step:
//
//   NAME:COUNT:NS             launches a kernel COUNT times
//   copy, memset              makes a transfer
//   graph=1, graph=0          makes each later launch that of a graph with one kernel, or a plain one again
//   replay=ID ... end         launches graph ID, which holds the kernels and transfers in between
//   loop=N ... end            repeats the steps in between, and may be nested
//   device=N, stream=N        chooses where later steps run
//   wait=NS                   sets the idle time before each later launch
//   sync                      waits for the device
//   alloc=MIB, free           takes device memory, or frees the latest that is still held
//   start, stop               calls cuProfilerStart or cuProfilerStop
//   _exit, exec, kill=SIGNAL  ends abruptly. The signal is a number
//   fork                      forks a child that exits at once
//   child ... end             runs the steps in a forked child that leaves through _exit, and waits for it
//   flush, drop, disable, finalize, foreign=RECORDS  acts as CUPTI or another client of it might
//
// CUDA starts at the first step other than `child`, so a leading child loads the tracer itself.
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void stand_in_select(uint32_t device, uint32_t stream), stand_in_create_context(void);
void stand_in_call(uint32_t id, void* parameters, const char* symbol);
void stand_in_record(uint32_t kind, const char* name, uint64_t wait, uint64_t duration);
void stand_in_drop(void), stand_in_foreign_buffer(uint32_t records);
int cuptiActivityDisable(int), cuptiFinalize(void), cuptiActivityFlushAll(uint32_t);

enum { COPY = 1, MEMSET = 2, KERNEL = 10 };
enum { ALLOC = 243, FREE = 245, LAUNCH = 307, START = 308, STOP = 309, END_CAPTURE = 497, GRAPH = 514, CAPTURE = 539, SYNC = 800, COPY_CALL = 277, MEMSET_CALL = 216 };

static unsigned device, stream = 7, wait_ns = 1000, as_graphs, is_replaying, has_started;
static uint64_t allocations;

static void start_cuda(int with_context) {
  void* tracer = getenv("CUDA_INJECTION64_PATH") ? dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW) : 0;
  if (tracer && ((int (*)(void))dlsym(tracer, "InitializeInjection"))() != 1) exit(9);
  if (with_context) stand_in_create_context();
  has_started = 1;
}

static void launch(const char* name, unsigned count, unsigned ns) {
  uint64_t handle = 5381;
  for (const char* letter = name; *letter; letter++) handle = handle * 33 + *letter;
  struct { uint64_t handle; uint32_t dimensions[7]; } parameters = {handle, {8, 4, 1, 128, 1, 1, 1024}};
  if (as_graphs && !is_replaying) {
    stand_in_call(CAPTURE, 0, 0), stand_in_call(LAUNCH, &parameters, name), stand_in_call(END_CAPTURE, 0, 0);
  }
  while (count--) {
    stand_in_record(KERNEL, name, wait_ns, ns);
    if (!is_replaying) stand_in_call(as_graphs ? GRAPH : LAUNCH, &parameters, name);
  }
}

static void transfer(uint32_t kind, unsigned ns) {
  stand_in_record(kind, 0, wait_ns, ns);
  if (!is_replaying) stand_in_call(kind == COPY ? COPY_CALL : MEMSET_CALL, 0, 0);
}

static void take(const char* step) {
  char name[200];
  unsigned number, ns;
  if (sscanf(step, "%199[^:]:%u:%u", name, &number, &ns) == 3) launch(strdup(name), number, ns);
  else if (sscanf(step, "device=%u", &device) || sscanf(step, "stream=%u", &stream)) {}
  else if (sscanf(step, "wait=%u", &wait_ns) || sscanf(step, "graph=%u", &as_graphs)) {}
  else if (sscanf(step, "alloc=%u", &number)) {
    allocations++;
    stand_in_call(ALLOC, (uint64_t[]){(uintptr_t)&allocations, (uint64_t)number << 20}, 0);
  } else if (!strcmp(step, "free") && allocations) stand_in_call(FREE, &(uint64_t){allocations--}, 0);
  else if (sscanf(step, "foreign=%u", &number)) stand_in_foreign_buffer(number);
  else if (sscanf(step, "kill=%u", &number)) raise(number);
  else if (!strcmp(step, "copy")) transfer(COPY, 7000);
  else if (!strcmp(step, "memset")) transfer(MEMSET, 3000);
  else if (!strcmp(step, "sync")) stand_in_call(SYNC, 0, 0);
  else if (!strcmp(step, "start")) stand_in_call(START, 0, 0);
  else if (!strcmp(step, "stop")) stand_in_call(STOP, 0, 0);
  else if (!strcmp(step, "drop")) stand_in_drop();
  else if (!strcmp(step, "disable")) cuptiActivityDisable(KERNEL);
  else if (!strcmp(step, "finalize")) cuptiFinalize();
  else if (!strcmp(step, "flush")) cuptiActivityFlushAll(1);
  else if (!strcmp(step, "fork")) { if (!fork()) exit(0); wait(0); }
  else if (!strcmp(step, "exec")) execlp("true", "true", (char*)0);
  else if (!strcmp(step, "_exit")) _exit(0);
  else exit(8);
}

// The `end` that closes a group, or else the step itself.
static char** last_of(char** step) {
  if (strncmp(*step, "loop=", 5) && strncmp(*step, "replay=", 7) && strcmp(*step, "child")) return step;
  for (step++; *step; step = last_of(step) + 1)
    if (!strcmp(*step, "end")) return step;
  exit(8);
}

static void run(char** step, char** end) {
  for (; step < end; step = last_of(step) + 1) {
    if (!strcmp(*step, "child")) {
      if (!fork()) run(step + 1, last_of(step)), _exit(0);
      wait(0);
      continue;
    }
    stand_in_select(device, stream);
    if (!has_started) start_cuda(strcmp(*step, "_exit"));
    unsigned number;
    if (sscanf(*step, "loop=%u", &number)) {
      while (number--) run(step + 1, last_of(step));
    } else if (sscanf(*step, "replay=%u", &number)) {
      is_replaying = 1, run(step + 1, last_of(step)), is_replaying = 0;
      stand_in_call(GRAPH, &(uint64_t){number}, 0);
    } else take(*step);
  }
}

int main(int count, char** steps) {
  run(steps + 1, steps + count);
  return 0;
}
