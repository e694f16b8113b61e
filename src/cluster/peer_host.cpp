#include "cluster/peer_host.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ranges>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "cluster/machine.h"

namespace brume::cluster {
namespace {

constexpr std::size_t kBroadcastBytes = std::size_t{4} << 20U;  // at a time, so that heartbeats get through

// What a host tells the others of its place.
struct Seat {
  Digest machine;
  Cores cores;
};

// As MPI sends it.
struct Card {
  int port = 0;
  std::array<char, 32> key{};
  std::array<std::array<char, 256>, 8> addresses{};
};

template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

std::string text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void fill_from(const std::string& text, std::span<std::byte> bytes) {
  if (text.size() != bytes.size())
    fail("Another host sent {} bytes where this one expects {}.", text.size(), bytes.size());
  std::memcpy(bytes.data(), text.data(), text.size());
}

}  // namespace

PeerHost::PeerHost(Launch launch, bool uses_mpi, const Limits& limits)
    : launch_(std::move(launch)), limits_(limits) {
  Invitation invitation = uses_mpi ? invitation_through_mpi() : invitation_from_variables();
  if (leads() && !is_loopback(invitation.addresses[0])) invitation.addresses = {"127.0.0.1"};
  member_.emplace(rank(), count(), std::move(invitation), limits);
  meet_neighbours();
}

void PeerHost::serve(Invitation& invitation) {
  coordinator_.emplace(count(), invitation.addresses[0], invitation.port, invitation.key, limits_);
  invitation.port = coordinator_->port();
}

Invitation PeerHost::invitation_from_variables() {
  const std::string secret = environment_variable("BRUME_CLUSTER_SECRET").value_or("");
  Invitation invitation{{launch_.address}, launch_.port, launch_.job + '\n' + secret};
  if (!leads()) return invitation;
  if (secret.empty() && !is_loopback(launch_.address)) {
    log::warn(
        "Until all hosts have joined, whoever can reach port {} can pass for one. To prevent that, give them "
        "all the same BRUME_CLUSTER_SECRET.",
        launch_.port);
  }
  serve(invitation);
  return invitation;
}

Invitation PeerHost::invitation_through_mpi() {
  sums_.emplace(mpi_.emplace(), rank(), count());
  Card card;
  const auto exchange = [&] {
    mpi_->initialize(rank(), count());
    std::vector machines(count(), machine_identity());
    mpi_->all_gather(std::as_writable_bytes(std::span(machines)));
    if (leads()) {
      Invitation own{{launch_.address}, launch_.port, random_nonce()};
      if (launch_.address.empty()) {
        const bool is_one_machine = std::ranges::count(machines, machines[0]) == count();
        own.addresses = is_one_machine ? std::vector<std::string>{"127.0.0.1"} : machine_addresses();
      }
      serve(own);
      card.port = own.port;
      own.key.copy(card.key.data(), card.key.size());
      for (auto&& [address, line] : std::views::zip(own.addresses, card.addresses))
        address.copy(line.data(), line.size() - 1);
    }
    mpi_->broadcast(writable_bytes_of(card));
  };
  call_mpi(
      exchange, limits_.join,
      {1, std::format("Host {} of {} has waited {:g} s (join_timeout_seconds) for MPI to connect the hosts. "
                      "Check that all were started, and can reach each other.",
                      rank(), count(), limits_.join)});
  Invitation invitation{.port = card.port, .key = {card.key.begin(), card.key.end()}};
  for (const auto& line : card.addresses)
    if (line[0] != '\0') invitation.addresses.emplace_back(line.data());
  return invitation;
}

// For the times when no coordinator watches.
void PeerHost::call_mpi(const std::function<void()>& work, double seconds, const Ending& if_late) {
  std::future<void> result = mpi_->submit(work);
  if (result.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::timeout)
    exit_with(if_late);
  result.get();
}

void PeerHost::meet_neighbours() {
  Seat own{machine_identity(), own_cores()};
  const std::vector<std::string> seats = gather(text_of(writable_bytes_of(own)));
  std::vector<Cores> cores;
  for (const auto& [host, text] : std::views::enumerate(seats)) {
    Seat seat;
    fill_from(text, writable_bytes_of(seat));
    if (host == rank()) rank_on_machine_ = std::ssize(cores);
    if (seat.machine == own.machine) cores.push_back(seat.cores);
  }
  count_on_machine_ = std::ssize(cores);
  share_cores(cores);
  if (launch_.launcher == Launch::Launcher::Mpirun && rank_on_machine_ == 0) warn_of_idle_cores(cores);
}

void PeerHost::start_sum(DType dtype, std::span<std::byte> elements) {
  if (!sums_) fail("The hosts were joined without MPI, so they cannot sum.");
  sums_->start(dtype, elements);
}

void PeerHost::finish_sums() {
  if (sums_) member_->while_waiting([&] { sums_->finish(); });
}

void PeerHost::broadcast(std::span<std::byte> bytes) {
  for (std::size_t first = 0; first < bytes.size(); first += kBroadcastBytes) {
    const std::span piece = bytes.subspan(first, std::min(kBroadcastBytes, bytes.size() - first));
    if (mpi_) {
      member_->while_waiting([&] { mpi_->submit([&] { mpi_->broadcast(piece); }).get(); });
    } else {
      fill_from(gather(leads() ? text_of(piece) : "")[0], piece);
    }
  }
}

// After any other ending MPI may have work under way, and the launcher cleans up.
Ending PeerHost::finish(const Ending& own) {
  Ending ending = member_->finish(own);
  if (mpi_ && ending.status == 0) {
    call_mpi(
        [&] { mpi_->finalize(); }, limits_.silence,
        {1, std::format("The job is complete, but MPI has not shut down within {:g} s.", limits_.silence)});
  }
  return ending;
}

}  // namespace brume::cluster
