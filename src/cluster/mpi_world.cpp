#include "cluster/mpi_world.h"

#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/phase.h"

namespace brume::cluster {

using namespace std::chrono_literals;

// It is loaded and not linked, because the libraries that it brings take over signals as soon as they load.
class MpiWorld::Library {
  static void* open() {
    set_default_variable("UCX_DEBUG_SIGNO", "0");  // or SIGHUP would turn on its tracing
    void* library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr)
      fail("Open MPI cannot be loaded: {}. Add its folder to LD_LIBRARY_PATH.", dlerror());
    return library;
  }

  template <class Pointer>
  Pointer find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (symbol == nullptr) fail("libmpi.so.40 has no {}. Use Open MPI 5.", name);
    return reinterpret_cast<Pointer>(symbol);
  }

  void* handle_ = open();

 public:
#define BRUME_MPI(function, ...) check(find<decltype(&(function))>(#function)(__VA_ARGS__), #function)

  void initialize() const {
    int level = 0;
    BRUME_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
    BRUME_MPI(MPI_Comm_set_errhandler, world_, find<MPI_Errhandler>("ompi_mpi_errors_return"));
  }

  void finalize() const { BRUME_MPI(MPI_Finalize); }

  [[nodiscard]] std::pair<Index, Index> rank_and_count() const {
    int rank = 0;
    int count = 0;
    BRUME_MPI(MPI_Comm_rank, world_, &rank);
    BRUME_MPI(MPI_Comm_size, world_, &count);
    return {rank, count};
  }

  void start_broadcast(void* bytes, int size) {
    BRUME_MPI(MPI_Ibcast, bytes, size, byte_, 0, world_, &request_);
  }

  void start_all_to_all(const void* sent, void* received, int part) {
    BRUME_MPI(MPI_Ialltoall, sent, part, byte_, received, part, byte_, world_, &request_);
  }

  void start_all_gather(void* bytes, int part) {
    BRUME_MPI(MPI_Iallgather, MPI_IN_PLACE, part, byte_, bytes, part, byte_, world_, &request_);
  }

  // MPI's own waits spin. This one sleeps the longer the later the others are.
  void wait(const std::stop_token& stop) {
    constexpr int kTestsInARow = 16;  // each may move only one fragment
    const auto start = std::chrono::steady_clock::now();
    while (!stop.stop_requested()) {
      int is_done = 0;
      for (int i = 0; i < kTestsInARow && is_done == 0; ++i)
        check(test_(&request_, &is_done, MPI_STATUS_IGNORE), "MPI_Test");
      if (is_done != 0) {
        note_progress();
        return;
      }
      const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
      waited < 200us ? std::this_thread::yield()
                     : std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 32, 2ms));
    }
    fail("The job has ended.");
  }

  // What this host has sent may still lie in its queues, which move only inside a call.
  void nudge() const {
    int found = 0;
    probe_(MPI_ANY_SOURCE, MPI_ANY_TAG, world_, &found, MPI_STATUS_IGNORE);
  }

#undef BRUME_MPI

 private:
  void check(int status, const char* function) const {
    if (status == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    find<decltype(&MPI_Error_string)>("MPI_Error_string")(status, text.data(), &length);
    fail("{} failed: {}", function, std::string_view(text.data(), length));
  }

  MPI_Comm world_ = find<MPI_Comm>("ompi_mpi_comm_world");
  MPI_Datatype byte_ = find<MPI_Datatype>("ompi_mpi_byte");
  decltype(&MPI_Test) test_ = find<decltype(test_)>("MPI_Test");
  decltype(&MPI_Iprobe) probe_ = find<decltype(probe_)>("MPI_Iprobe");
  MPI_Request request_{};
};

MpiWorld::MpiWorld() : thread_([this](const std::stop_token& stop) { serve(stop); }) {}
MpiWorld::~MpiWorld() = default;

std::future<void> MpiWorld::submit(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  has_work_.notify_one();
  return queue_.emplace_back(std::move(work)).get_future();
}

void MpiWorld::serve(const std::stop_token& stop) {
  stop_ = stop;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (has_work_.wait_for(lock, stop, 20ms, [&] { return !queue_.empty(); })) {
      std::packaged_task<void()> work = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      work();
    } else if (library_ && !stop.stop_requested()) {
      lock.unlock();
      library_->nudge();
    }
  }
}

void MpiWorld::initialize(Index rank, Index count) {
  auto library = std::make_unique<Library>();
  library->initialize();
  if (const auto [its_rank, its_count] = library->rank_and_count(); its_rank != rank || its_count != count) {
    fail<InputError>(
        "By the launcher's variables this is host {} of {}, but by MPI host {} of {}. Start the job with "
        "Open MPI 5's mpirun, or with `srun --mpi=pmix`.",
        rank, count, its_rank, its_count);
  }
  library_ = std::move(library);
  count_ = count;
}

void MpiWorld::finalize() { std::exchange(library_, nullptr)->finalize(); }

void MpiWorld::broadcast(std::span<std::byte> bytes) {
  library_->start_broadcast(bytes.data(), static_cast<int>(bytes.size()));
  library_->wait(stop_);
}

void MpiWorld::all_to_all(std::span<const std::byte> sent, std::span<std::byte> received) {
  library_->start_all_to_all(sent.data(), received.data(), static_cast<int>(std::ssize(sent) / count_));
  library_->wait(stop_);
}

void MpiWorld::all_gather(std::span<std::byte> bytes) {
  library_->start_all_gather(bytes.data(), static_cast<int>(std::ssize(bytes) / count_));
  library_->wait(stop_);
}

}  // namespace brume::cluster
